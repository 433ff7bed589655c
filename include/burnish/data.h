#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <variant>

#include "burnish/tensor.h"

namespace burnish {

struct Batch {
  TensorMap feeds;
  Tensor target;
  /// In place of `target`, for a loss that takes several. For one that takes none, leave both out.
  TensorMap targets = {};
};

/// Gives the next batch, or nothing at the end of an epoch. The call after that starts the next epoch.
using BatchSource = std::function<std::optional<Batch>()>;

/// - A path, as the commands take it: a folder per class of images, photos with boxes or masks, a table, a zip archive
///   of those, a folder of IDX files, or an .npz file.
/// - Arrays as in an .npz file: one under the name of each of the model's inputs, and "target".
/// - Ready batches, for `fit` and `evaluate` but not `train`.
using Data = std::variant<std::filesystem::path, TensorMap, BatchSource>;

}  // namespace burnish
