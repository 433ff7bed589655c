// A table's target columns, as a class, labels or numbers for each row.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "api/run_context.h"
#include "data/table/columns.h"

namespace burnish::data {

/// Whether the columns are better taken for classes than for numbers.
bool holds_classes(const Table& table, const Columns& columns, const Model& model);

struct TableTargets {
  /// A row for each of the table's: an int64 class, a float 0 or 1 for each class, or float numbers.
  Tensor values;
  /// Empty for numbers.
  std::vector<std::string> class_names;
  /// For each row, the column that lacks a value, if one does.
  std::vector<std::optional<uint32_t>> gaps;
};

/// Reads the parts of one run alike: the first settles what the others' cells mean.
class TargetReader {
 public:
  /// `given_labels` are the user's names for the classes.
  TargetReader(const Model& model, const RunContext& context, const std::vector<std::string>& given_labels = {});

  static TableTargets read_numbers(const Table& table, const Columns& columns);
  /// Gives a column for each class if a row of the first table has several labels, or says that it has none.
  TableTargets read_classes(const Table& table, const Columns& columns, bool is_training);

 private:
  struct Labels;

  /// Empty where it has a word for a missing value, unless the model has a class of that name.
  std::string_view names_at(const Table& table, size_t row, size_t column) const;
  static Labels read_flags(const Table& table, const Columns& columns);
  static Labels read_flag_lists(const Table& table, size_t column, char separator, size_t length);
  Labels read_names(const Table& table, const Columns& columns, bool is_training);
  bool takes_several(const Labels& labels, bool is_training) const;
  char choose_separator(const Table& table, const Columns& columns);
  void merge_spellings(Labels& labels, const std::string& origin) const;
  void point_out_new_classes(const Table& table, size_t column, const Labels& labels) const;
  void name_indices(Labels& labels, const std::string& origin, bool is_training);

  Model model_;
  const RunContext& context_;
  std::vector<std::string> model_labels_;
  /// Those, and the training table's.
  std::vector<std::string> known_names_;
  /// Those of the model's that look like missing values.
  std::vector<std::string> known_gap_words_;
  /// Between the labels of one cell; 0 for none.
  std::optional<char> separator_;
  std::optional<bool> indexes_model_;
  std::optional<bool> is_multilabel_;
};

}  // namespace burnish::data
