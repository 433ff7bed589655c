// Which of a table's columns are a model's inputs, and which its targets.
#pragma once

#include <vector>

#include "burnish/columns.h"
#include "burnish/model.h"
#include "data/formats/table.h"

namespace burnish::data {

using Columns = std::vector<size_t>;

/// Whether the model takes the table's own numbers, and not photos that it lists. It must not be one that takes texts.
bool takes_rows(const Model& model, const Table& table);

struct RowColumns {
  /// For the model's inputs, one after another.
  Columns inputs;
  Columns targets;
};

/// Throws Error where the table leaves a doubt.
RowColumns choose_row_columns(const Table& table, const Model& model, const ColumnOptions& given, bool needs_targets);
/// Likewise, beside a column of photos or texts.
Columns choose_target_columns(const Table& table, const Columns& inputs, const ColumnOptions& given);
[[noreturn]] void fail_to_choose_target(const Table& table, const Columns& candidates);

/// The filled columns but for the `taken` ones, and those that number the rows, name parts or files, or hold remarks.
Columns spare_columns(const Table& table, const Columns& taken, bool with_remarks);

/// Throws Error if an array with `width` `noun`s of so many `bytes` for each row would be past the limit.
void require_room(const Table& table, size_t width, size_t bytes, const char* noun);

/// The numbers in one sample of this input, or -1 if the model leaves that open.
int64_t row_width(const TensorInfo& input);

/// Whether it only numbers the rows, as pandas and R do under no name.
bool is_index_column(const Table& table, size_t column);
/// Those, and "id", "user_id" and the like.
bool is_identifier(const Table& table, size_t column);
/// "label", "class_id" and the like.
bool is_named_for_classes(const Table& table, size_t column);
/// "age", "price" and the like.
bool is_named_for_numbers(const Table& table, size_t column);
/// "split" and the like.
bool is_named_for_parts(const Table& table, size_t column);
bool is_named_for_targets(const Table& table, size_t column);
/// Both are judged by some of its rows.
bool holds_numbers(const Table& table, size_t column);
bool holds_flags(const Table& table, size_t column);

}  // namespace burnish::data
