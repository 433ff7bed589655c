#pragma once

#include <filesystem>

#include "burnish/tensor.h"

namespace burnish {

/// Reads a .pb file that holds one ONNX TensorProto, as the test data of ONNX's model zoo does.
Tensor load_tensor_proto(const std::filesystem::path& path);

}  // namespace burnish
