// A model's outline is the model with its large initializers and Constant nodes as deferred tensors (base/deferred.h).
// It can be lowered, run and inspected. Editing and writing need `with_elements`.
#pragma once

#include <filesystem>

#include "onnx/model.h"

namespace burnish::onnx {

enum class Purpose {
  /// A small model is read whole. Of a large one, external data stays unread, and each tensor inside the file has a
  /// copy.
  Running,
  /// No large tensor is read, and they need not fit into the memory.
  Inspecting,
};

/// As `load`.
Model load_outline(const std::filesystem::path& path, Purpose purpose);

/// 0 for a model that is all in memory.
uint64_t deferred_bytes(const Model& outline);
/// Reads all that is deferred.
Model with_elements(Model outline);

/// Throws Error if weights of this size cannot be in memory.
void check_weights_fit(uint64_t bytes);

}  // namespace burnish::onnx
