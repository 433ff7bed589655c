// A model's inputs: read from the files that the command line names, or made up.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "burnish/model.h"

namespace burnish::cli {

struct Inputs {
  TensorMap arrays;
  std::vector<std::filesystem::path> images;
  /// All that were named, images included.
  std::vector<std::filesystem::path> files;
};

/// Each word is NAME=FILE, an .npz file, a .npy or .pb file for a model's only input, or else an image.
Inputs read_inputs(const Model& model, const std::vector<std::string>& words);

/// Adds seeded values for each input that `feeds` lacks, in its shape from `shapes`, or else its declared one. An open
/// size is what the same name has in another input, or else a usual one. `batch` replaces the first size.
TensorMap fill_feeds(const Model& model, TensorMap feeds = {}, std::map<std::string, Shape> shapes = {},
                     std::optional<std::int64_t> batch = {});

/// Values that any model accepts: floats from 0 to 1, bytes like pixels, and ones for other integers and bool.
Tensor sample_tensor(DType dtype, const Shape& shape);

}  // namespace burnish::cli
