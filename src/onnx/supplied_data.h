// Reads a model whose external data the caller holds.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <string_view>

#include "base/function_ref.h"
#include "onnx/model.h"

namespace burnish::onnx {

/// Gets an initializer without its elements, and its entries "location", "offset" and "length". Returns the elements as
/// a uint8 vector, or an absent tensor to have them read from beside the model's file.
using SupplyData = FunctionRef<Tensor(const StoredTensor& tensor, const std::map<std::string, std::string>& entries)>;

/// `file` is where the bytes came from, or empty. Throws ModelError.
Model from_bytes_and_data(std::string_view bytes, const std::filesystem::path& file, SupplyData supply);

}  // namespace burnish::onnx
