// The files that the command reads and writes beside models and data sets.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "burnish/tensor.h"

namespace burnish {

/// Reads NumPy's formats, compressed or not, in either byte order and either axis order. Pickled arrays are refused.
Tensor read_npy(const std::filesystem::path& path);
TensorMap read_npz(const std::filesystem::path& path);

/// Reads a .pb file that holds one ONNX TensorProto, as the test data of ONNX's model zoo does.
Tensor read_tensor_proto(const std::filesystem::path& path);

/// Replaces the file atomically.
void write_npz(const std::filesystem::path& path, const TensorMap& arrays);

/// Class names from a UTF-8 text file, one a line.
std::vector<std::string> read_labels(const std::filesystem::path& path);

}  // namespace burnish
