#include "data/table/table_reader.h"

#include <algorithm>

#include "base/error.h"
#include "base/shape.h"
#include "base/wording.h"
#include "data/array_dataset.h"
#include "data/table/inputs.h"
#include "data/table/recorded_columns.h"
#include "data/text/text_dataset.h"

namespace burnish::data {
namespace {

/// Counts all, and spells out only as many as a warning shows.
class SkippedRows {
 public:
  void add(FunctionRef<std::string()> describe) {
    if (++count_ <= kMostShown) lines_ += "\n  " + describe();
  }
  void warn(const char* why, const RunContext& context) const {
    const std::string rest = count_ > kMostShown ? fmt::format(" and {} more", count_ - kMostShown) : "";
    if (count_ > 0) context.warn(fmt::format("skipped {} {}:{}{}", counted(count_, "row"), why, lines_, rest));
  }

 private:
  static constexpr int64_t kMostShown = 20;
  int64_t count_ = 0;
  std::string lines_;
};

/// Empty unless each has one.
std::vector<std::string> names_of(const Table& table, const Columns& columns) {
  std::vector<std::string> names;
  for (const size_t column : columns) names.push_back(table.name(column));
  return std::ranges::count(names, "") == 0 ? names : std::vector<std::string>();
}

/// `rows` ascend, so that all of them need no copy.
Table only_rows(const Table& table, Indices rows) {
  return rows.size() == table.rows() ? table : table.with_rows({rows.begin(), rows.end()});
}

Tensor only_rows(const Tensor& values, Indices rows) {
  return std::ssize(rows) == values.shape()[0] ? values : take_rows(values, rows);
}

/// `rows` are the table's, one for each sample. Where each has one class, one that none has is no class.
void set_targets(Samples& samples, const Table& table, const TableTargets& targets, Indices rows) {
  Dataset& dataset = *samples.dataset;
  dataset.targets = only_rows(targets.values, rows);
  dataset.targets_are_classes = dataset.targets.dtype() == DType::Int64;
  samples.class_names = targets.class_names;
  samples.skipped = table.rows() - rows.size();
  if (!dataset.targets_are_classes) return;
  std::vector<bool> is_used(targets.class_names.size());
  for (const int64_t index : dataset.targets.values<int64_t>()) is_used[index] = true;
  std::vector<int64_t> new_index;
  std::vector<std::string> names;
  for (size_t i = 0; i < is_used.size(); ++i) {
    new_index.push_back(std::ssize(names));
    if (is_used[i]) names.push_back(targets.class_names[i]);
  }
  renumber_classes(samples, new_index, std::move(names));
}

/// The user's choice, else the model's record, else a guess.
Columns choose_photo_targets(const PhotoColumn& photos, const Model& model, ColumnOptions given) {
  given.target = with_recorded_columns(given, model, photos.table).target;
  return choose_target_columns(photos.table, {photos.column}, given);
}

}  // namespace

bool table_holds_classes(const Part& part, const Model& model, const ColumnOptions& columns) {
  if (takes_texts(model)) {
    const TextColumns chosen = choose_text_columns(*part.table, model, columns, TextUse::Targets);
    return holds_classes(chosen.table, chosen.targets, model);
  }
  if (takes_rows(model, *part.table)) {
    const ColumnOptions known = with_recorded_columns(columns, model, *part.table);
    return holds_classes(*part.table, choose_row_columns(*part.table, model, known, true).targets, model);
  }
  const PhotoColumn photos = find_photo_column(*part.table, columns.input, *part.files);
  return holds_classes(photos.table, choose_photo_targets(photos, model, columns), model);
}

TableReader::TableReader(const Model& model, ColumnOptions columns, std::optional<bool> wants_classes,
                         const RunContext& context, const std::vector<std::string>& given_labels)
    : model_(model),
      given_(std::move(columns)),
      wants_classes_(wants_classes),
      context_(context),
      target_reader_(model, context, given_labels) {}

ColumnOptions TableReader::columns_for(const Table& table) const {
  const auto are_there = [&](const std::vector<std::string>& names) {
    return !names.empty() &&
           std::ranges::all_of(names, [&](const std::string& name) { return table.find_column(name).has_value(); });
  };
  ColumnOptions columns = given_;
  if (first_names_ && are_there(first_names_->input)) columns.input = first_names_->input;
  if (first_names_ && are_there(first_names_->target)) columns.target = first_names_->target;
  return columns;
}

TableTargets TableReader::read_targets(const Table& table, const Columns& inputs, const Columns& targets,
                                       bool is_training) {
  if (!wants_classes_) wants_classes_ = holds_classes(table, targets, model_);
  TableTargets result = *wants_classes_ ? target_reader_.read_classes(table, targets, is_training)
                                        : TargetReader::read_numbers(table, targets);
  if (!first_names_) {
    first_names_ = {names_of(table, inputs), names_of(table, targets)};
    is_multilabel_ = *wants_classes_ && is_float(result.values.dtype());
    const char* kind = is_multilabel_ ? "several labels a sample" : *wants_classes_ ? "classes" : "numbers";
    context_.note(fmt::format("Columns of {}: inputs from {}; {} from {}", table.path().string(),
                              table.describe(inputs), kind, table.describe(targets)));
  }
  return result;
}

std::vector<int64_t> TableReader::rows_with_targets(const Table& table, const TableTargets& targets) const {
  std::vector<int64_t> rows;
  rows.reserve(table.rows());
  SkippedRows skipped;
  for (size_t row = 0; row < table.rows(); ++row) {
    const std::optional<uint32_t> gap = targets.gaps[row];
    if (gap) skipped.add([&] { return table.place(row, *gap); });
    if (!gap) rows.push_back(static_cast<int64_t>(row));
  }
  if (rows.empty()) {
    fail("{} has no target, nor has any other row; pass a table with targets",
         table.place(0, targets.gaps[0].value_or(0)));
  }
  skipped.warn("without a target", context_);
  return rows;
}

Samples TableReader::read_rows(const Part& part, const std::string& output, bool is_training) {
  const Table& table = *part.table;
  const RowColumns columns =
      choose_row_columns(table, model_, with_recorded_columns(columns_for(table), model_, table), true);
  has_read_cells_ = true;
  const TableTargets targets = read_targets(table, columns.inputs, columns.targets, is_training);
  const std::vector<int64_t> rows = rows_with_targets(table, targets);
  TensorMap arrays = read_row_arrays(only_rows(table, rows), columns.inputs, model_);
  arrays[kTargetName] = only_rows(targets.values, rows);
  Samples samples = all_of(array_dataset(arrays, model_, output, part.origin()), part.origin());
  set_targets(samples, table, targets, rows);
  return samples;
}

void TableReader::keep_rows_with_texts(const TextColumns& columns, std::vector<int64_t>& rows) const {
  const Table& table = columns.table;
  SkippedRows skipped;
  std::erase_if(rows, [&](int64_t row) {
    const auto gap =
        std::ranges::find_if(columns.texts, [&](size_t column) { return table.cell(row, column).empty(); });
    if (gap != columns.texts.end()) skipped.add([&] { return table.place(row, *gap); });
    return gap != columns.texts.end();
  });
  require(!rows.empty(), "each row of {} lacks a text or its target; fill them in", table.path().string());
  skipped.warn("without a text", context_);
}

Samples TableReader::read_texts(const Part& part, const TextFormat& format, bool is_training, RunContext& context) {
  const std::optional<bool> pairs = recorded_text(model_).takes_pairs;
  if (texts_in_sample_ == 0 && !is_training && pairs) texts_in_sample_ = *pairs ? 2 : 1;
  const TextColumns columns =
      choose_text_columns(*part.table, model_, columns_for(*part.table), TextUse::Targets, texts_in_sample_);
  const Table& table = columns.table;
  has_read_cells_ = true;
  texts_in_sample_ = columns.texts.size();
  const std::string doubt = doubt_about_header(table, columns.texts, model_, columns_for(table).input);
  if (!doubt.empty()) context_.warn(doubt);
  const TableTargets targets = read_targets(table, columns.texts, columns.targets, is_training);
  std::vector<int64_t> rows = rows_with_targets(table, targets);
  keep_rows_with_texts(columns, rows);
  Samples samples{std::make_shared<TextDataset>(only_rows(table, rows), columns.texts, false, format, context),
                  axis_range(0, std::ssize(rows)),
                  {},
                  part.origin()};
  set_targets(samples, table, targets, rows);
  return samples;
}

Samples TableReader::read_similar_texts(const Part& part, const TextFormat& format, RunContext& context) {
  const TextColumns columns = choose_text_columns(*part.table, model_, columns_for(*part.table), TextUse::Similarity);
  const Table& table = columns.table;
  require(columns.targets.size() <= 1, "{}: the scores could be in any of the columns {}; choose with --target-column",
          table.path().string(), table.describe(columns.targets));
  has_read_cells_ = true;
  std::vector<int64_t> rows = axis_range(0, static_cast<int64_t>(table.rows()));
  TableTargets scores;
  if (!columns.targets.empty()) {
    scores = read_targets(table, columns.texts, columns.targets, false);
    rows = rows_with_targets(table, scores);
  } else if (!first_names_) {
    first_names_ = {names_of(table, columns.texts)};
    context_.note(fmt::format("Columns of {}: pairs from {}", table.path().string(), table.describe(columns.texts)));
  }
  keep_rows_with_texts(columns, rows);
  const auto pairs = std::make_shared<TextDataset>(only_rows(table, rows), columns.texts, true, format, context);
  if (scores.values) {
    pairs->targets = only_rows(scores.values, rows);
    const auto [least, most] = std::ranges::minmax(pairs->targets.values<float>());
    require(least < most || most > 0, "all pairs in {} have the score {}; add some that belong together", part.origin(),
            most);
    if (least == most) pairs->targets = {};
  }
  if (!pairs->targets) {
    pairs->targets = Tensor(DType::Int64, {std::ssize(rows), 2});
    // A metric's state holds them as doubles.
    for (int64_t i = 0; int64_t & key : pairs->targets.values<int64_t>()) {
      key = static_cast<int64_t>(pairs->text_key(i / 2, i % 2) >> 11);
      ++i;
    }
  }
  Samples samples = all_of(pairs, part.origin());
  samples.skipped = static_cast<int64_t>(table.rows() - rows.size());
  return samples;
}

void TableReader::record(onnx::Model& model) const {
  if (first_names_ && has_read_cells_) {
    record_columns(model, {*first_names_, is_multilabel_});
  } else if (first_names_ && (is_multilabel_ || wants_classes_ == false)) {
    record_columns(model, {{.target = first_names_->target}, is_multilabel_});
  } else if (recorded_columns(model_).names.input.empty()) {
    forget_columns(model);  // the targets of an earlier round
  }
}

Samples TableReader::read_photos(const Part& part, ImageReader& images, bool is_training, bool will_crop) {
  const ColumnOptions columns = columns_for(*part.table);
  PhotoColumn listed = find_photos(*part.table, columns.input, *part.files);
  const Table& table = listed.table;
  // A further round may bring columns for new labels, which the record would hide.
  const Columns target_columns = is_training && recorded_columns(model_).is_multilabel
                                     ? choose_target_columns(table, {listed.column}, columns)
                                     : choose_photo_targets(listed, model_, columns);
  const TableTargets targets = read_targets(table, {listed.column}, target_columns, is_training);
  std::vector<Photo> photos;
  SkippedRows missing;
  for (const int64_t row : rows_with_targets(table, targets)) {
    if (listed.paths[row].empty()) {
      missing.add([&] { return table.place(row, listed.column) + ": " + quoted_cell(table.cell(row, listed.column)); });
    } else {
      photos.push_back({std::move(listed.paths[row]), row});
    }
  }
  missing.warn("whose image cannot be found", context_);
  require(!photos.empty(), "no row of {} has both an image and a target; fill them in", part.origin());
  Samples samples = images.read_listed(part, std::move(photos), is_training, will_crop,
                                       [&](int64_t row) { return fmt::format("row {}", table.row_number(row)); });
  const Tensor rows = samples.dataset->targets;
  set_targets(samples, table, targets, rows.values<int64_t>());
  return samples;
}

}  // namespace burnish::data
