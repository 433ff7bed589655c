// A model's inputs, read from the files that the command line names.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "burnish/model.h"
#include "data/input_feeds.h"

namespace burnish::cli {

struct Inputs : data::Inputs {
  /// All that the command line names.
  std::vector<std::filesystem::path> files;
};

/// Each word is NAME=FILE, an .npz file, a .npy or .pb file for a model's only input, a table, a folder, a zip archive,
/// or else an image. A table of numbers comes alone. `columns` may name a table's inputs.
Inputs read_inputs(const Model& model, const std::vector<std::string>& words,
                   const std::vector<std::string>& columns = {});

}  // namespace burnish::cli
