// A table's samples without their targets, for a model to answer.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "burnish/model.h"
#include "burnish/text.h"
#include "data/table/columns.h"

namespace burnish::data {

/// Has photos, texts or arrays, in the order of the table's rows.
struct TableInputs {
  /// What the table calls each sample: a photo's cell as it is written, else its id, else its text or its row's number.
  std::vector<std::string> names;
  /// One that was not found is its cell, taken from the table's folder: opening it fails, and names it. An empty
  /// cell gives "".
  std::vector<std::string> photos;
  /// For each of the model's inputs, in its type, with the samples along the first axis.
  TensorMap arrays;
  std::vector<Text> texts;
  /// By row, why a text cannot be answered.
  std::map<size_t, std::string> errors;
};

/// `columns` are the user's --input-column, if any. Other columns are passed over.
TableInputs read_table_inputs(const std::filesystem::path& path, const Model& model,
                              const std::vector<std::string>& columns, const FileTree& files);

/// What the answers call a text.
std::string name_of_text(const Text& text);

/// The cells of `columns` as the model's inputs. Throws Error for one that is empty, or no number of the input's type.
TensorMap read_row_arrays(const Table& table, const Columns& columns, const Model& model);

}  // namespace burnish::data
