// Models to and from files and memory. Reading throws ModelError.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "onnx/model.h"

namespace burnish::onnx {

/// Text if the ending says so, else binary; with its external data.
Model load(const std::filesystem::path& path);
Model from_bytes(std::string_view bytes);
Model from_text(std::string_view text);

/// Replaces the file atomically, as text if its ending says so. Tensors that came from external data, and all large
/// ones of a model over 2 GB, go to one data file beside it.
void save(const Model& model, const std::filesystem::path& path);
/// With every tensor inside. Throws Error past 2 GB.
std::string to_bytes(const Model& model);
std::string to_text(const Model& model);

/// The bytes that the binary form takes, external data included.
uint64_t stored_bytes(const Model& model);

/// Reads a file that holds one TensorProto. Throws Error.
Tensor load_tensor(const std::filesystem::path& path);

}  // namespace burnish::onnx
