#include "data/table/targets.h"

#include <algorithm>
#include <map>
#include <set>
#include <unordered_map>
#include <unordered_set>

#include "api/model_access.h"
#include "base/error.h"
#include "base/numbers.h"
#include "base/parse.h"
#include "base/text.h"
#include "base/wording.h"
#include "data/folded_name.h"
#include "data/formats/table_numbers.h"
#include "data/table/flags.h"
#include "data/table/label_lists.h"
#include "data/table/recorded_columns.h"
#include "edit/metadata/training_record.h"

namespace burnish::data {
namespace {

/// More integers than this are classes only if something else says so.
constexpr size_t kFewClasses = 20;

/// 1.0 is the class 1, as pandas writes it in a column with gaps.
std::string_view without_zero_fraction(std::string_view cell) {
  const size_t mark = cell.find_last_not_of('0');
  const bool has_one = mark != cell.npos && (cell[mark] == '.' || cell[mark] == ',') && cell.size() - mark != 4 &&
                       parse_as<int64_t>(cell.substr(0, mark));
  return has_one ? cell.substr(0, mark) : cell;
}

/// As pandas, R, spreadsheets and databases write a missing value. "none" and "null" may well be classes.
bool is_gap_word(std::string_view cell) { return is_one_of(cell, {"nan", "NaN", "NA", "<NA>", "#N/A", "NULL", "\\N"}); }

/// Whether each column stands for a label, rather than holding names. A stray word does not make them names.
bool are_label_columns(const Table& table, const Columns& columns) {
  const auto is_flag = [&](size_t column) { return holds_flags(table, column); };
  const auto is_filled_flag = [&](size_t column) {
    return is_flag(column) && std::ranges::binary_search(table.filled_columns(), column);
  };
  return columns.size() > 1 && (holds_numbers(table, columns[0]) || std::ranges::any_of(columns, is_filled_flag));
}

/// The length of the column's lists, if all are as long and hold only numbers that `is_wanted`; else 0.
size_t vector_length(const Table& table, size_t column, char separator, bool (*is_wanted)(std::string_view)) {
  size_t length = 0;
  for (size_t row = 0; row < table.rows(); ++row) {
    if (table.cell(row, column).empty() || is_gap_word(table.cell(row, column))) continue;
    const std::vector<std::string_view> entries = split_labels(table.cell(row, column), separator);
    if (entries.size() < 2 || (length > 0 && entries.size() != length)) return 0;
    if (!std::ranges::all_of(entries, is_wanted)) return 0;
    length = entries.size();
  }
  return length;
}

/// "12.5 kg" and "$3.99" are faulty numbers, and not a class each.
bool holds_quantities_with_units(const Table& table, size_t column) {
  const std::vector<size_t> rows = some_rows(table, 500);
  std::set<std::string_view> quantities;
  for (const size_t row : rows) {
    const std::string_view cell = table.cell(row, column);
    const size_t first = cell.find_first_of("0123456789"), last = cell.find_last_of("0123456789");
    if (first == cell.npos) continue;
    const std::string_view digits = cell.substr(first, last - first + 1);
    const bool is_measured = is_named_for_numbers(table, column) || !parse_as<int64_t>(digits);
    if (is_measured && looks_like_number(digits) && !cell.starts_with('[')) quantities.insert(cell);
  }
  return quantities.size() > 2 && 2 * quantities.size() > rows.size();
}

/// "16 0" and "3|7" list labels, but "1 200" may be a number with a space in it. Nothing without several such cells.
std::optional<bool> spaced_digits_are_labels(const Table& table, size_t column) {
  size_t lists = 0, numbers = 0;
  for (size_t row = 0; row < table.rows(); ++row) {
    if (!lists_integers(table.cell(row, column)) || looks_like_number(table.cell(row, column))) continue;
    std::string cell(table.cell(row, column));
    std::ranges::replace(cell, ' ', '\'');
    ++(looks_like_number(cell) ? numbers : lists);
  }
  if (lists + numbers < 2) return std::nullopt;
  return is_named_for_classes(table, column) || (lists > 0 && !is_named_for_numbers(table, column));
}

/// "1,2" beside "1,2,3" lists labels.
bool has_cell_with_commas(const Table& table, size_t column) {
  for (size_t row = 0; row < table.rows(); ++row) {
    if (std::ranges::count(table.cell(row, column), ',') > 1) return true;
  }
  return false;
}

edit::TrainingRecord record_of(const Model& model) { return edit::read_training_record(*ModelAccess::unwrap(model)); }

/// Of the first output that has scores. A label may come before it.
int64_t output_width(const Model& model) {
  for (const TensorInfo& output : model.outputs()) {
    if (is_float(output.dtype)) return row_width(output);
  }
  return -1;
}

}  // namespace

bool holds_classes(const Table& table, const Columns& columns, const Model& model) {
  const auto is_numeric = [&](size_t column) { return holds_numbers(table, column); };
  if (columns.size() == 1) {
    if (const std::optional<bool> lists = spaced_digits_are_labels(table, columns[0])) return *lists;
  }
  if (std::ranges::none_of(columns, is_numeric)) return !holds_quantities_with_units(table, columns[0]);
  const std::string task = record_of(model).task;
  if (columns.size() > 1) return task != "regress" && !find_other_than_flags(table, columns);
  if (task == "regress") return false;

  const size_t column = columns[0];
  std::vector<int64_t> integers;
  std::unordered_set<std::string_view> words;
  for (size_t row = 0; row < table.rows(); ++row) {
    const std::string_view cell = without_zero_fraction(table.cell(row, column));
    if (const std::optional<int64_t> integer = parse_as<int64_t>(cell)) {
      integers.push_back(*integer);
    } else if (!is_missing_number(cell) && words.insert(cell).second && looks_like_number(cell) &&
               !is_one_of(lower_case(cell), {"true", "false"})) {
      return is_named_for_classes(table, column) && has_cell_with_commas(table, column);
    }
  }
  std::ranges::sort(integers);
  integers.erase(std::unique(integers.begin(), integers.end()), integers.end());
  const size_t count = integers.size() + words.size();
  const bool repeat = 2 * count <= table.rows();
  if (integers.empty() || (words.size() > 1 && repeat)) return true;
  const std::vector<std::string> labels = model.labels();
  const std::set<std::string> known(labels.begin(), labels.end());
  if (std::ranges::all_of(integers, [&](int64_t value) { return known.contains(std::to_string(value)); })) return true;
  const bool could_index = integers.front() >= 0 && integers.back() < output_width(model);
  if (could_index && integers.back() <= 1) return true;
  if (is_named_for_numbers(table, column) || (output_width(model) == 1 && count > 2)) return false;
  const bool are_dense = integers.front() >= 0 && integers.back() <= std::ssize(integers);
  if (is_named_for_classes(table, column)) return repeat || are_dense || could_index;
  return (count <= kFewClasses && (repeat || are_dense)) || (are_dense && repeat && integers.front() == 0);
}

/// The classes of each row, as indices into `names`.
struct TargetReader::Labels {
  void end_row() { ends.push_back(indices.size()); }
  std::span<const uint32_t> of_row(size_t row) const {
    const size_t first = row == 0 ? 0 : ends[row - 1];
    return std::span(indices).subspan(first, ends[row] - first);
  }
  /// One that is written twice counts once.
  bool has_several(size_t row) const {
    const std::span<const uint32_t> own = of_row(row);
    return std::ranges::adjacent_find(own, std::not_equal_to()) != own.end();
  }
  /// Class i becomes the one called `new_names[i]`. Those are then sorted, as numbers if all are.
  void rename(const std::vector<std::string>& new_names) {
    names = new_names;
    std::ranges::sort(names);
    names.erase(std::unique(names.begin(), names.end()), names.end());
    if (std::ranges::all_of(names, [](const std::string& name) { return parse_as<int64_t>(name).has_value(); })) {
      std::ranges::stable_sort(names, {}, [](std::string_view name) { return parse_as<int64_t>(name); });
    }
    std::unordered_map<std::string_view, uint32_t> places;
    for (const std::string& name : names) places.emplace(name, places.size());
    std::vector<uint32_t> moved;
    for (const std::string& name : new_names) moved.push_back(places[name]);
    for (uint32_t& index : indices) index = moved[index];
  }

  std::vector<std::string> names;
  std::vector<uint32_t> indices;
  /// Where each row's indices end.
  std::vector<size_t> ends;
  std::vector<std::optional<uint32_t>> gaps;
  /// Whether some row says that it has no label, by zeros or an empty list. An empty cell may only be unknown.
  bool has_explicit_none = false;
};

TargetReader::TargetReader(const Model& model, const RunContext& context, const std::vector<std::string>& given_labels)
    : model_(model), context_(context), model_labels_(model.labels()), known_names_(model_labels_) {
  std::ranges::copy_if(model_labels_, std::back_inserter(known_gap_words_), is_gap_word);
  std::ranges::copy_if(given_labels, std::back_inserter(known_gap_words_), is_gap_word);
}

std::string_view TargetReader::names_at(const Table& table, size_t row, size_t column) const {
  const std::string_view cell = table.cell(row, column);
  return is_gap_word(cell) && std::ranges::count(known_gap_words_, cell) == 0 ? std::string_view() : cell;
}

TableTargets TargetReader::read_numbers(const Table& table, const Columns& columns) {
  require_room(table, columns.size(), sizeof(float), "number");
  TableTargets targets{Tensor(DType::Float32, {static_cast<int64_t>(table.rows()), std::ssize(columns)})};
  targets.gaps.resize(table.rows());
  const std::span<float> values = targets.values.values<float>();
  for (size_t i = 0; i < columns.size(); ++i) {
    poll_interrupt();
    const NumberColumn numbers(table, columns[i]);
    for (size_t row = 0; row < table.rows(); ++row) {
      const std::optional<double> value = numbers.at(row);
      if (!value) targets.gaps[row] = columns[i];
      values[row * columns.size() + i] = static_cast<float>(value.value_or(0));
    }
  }
  return targets;
}

TargetReader::Labels TargetReader::read_flags(const Table& table, const Columns& columns) {
  require_flags(table, columns);
  Labels labels;
  for (const size_t column : columns) {
    const std::string& name = table.name(column);
    labels.names.push_back(name.empty() ? std::to_string(labels.names.size()) : name);
    if (!name.empty()) table.find_column(name);  // refuses two of one name
  }
  labels.gaps.resize(table.rows());
  bool has_zeros = false;
  for (size_t row = 0; row < table.rows(); ++row) {
    for (size_t i = 0; i < columns.size(); ++i) {
      const std::optional<bool> flag = as_flag(table.cell(row, columns[i]));
      if (flag == true) labels.indices.push_back(i);
      if (!flag) labels.gaps[row] = columns[i];
      has_zeros |= flag == false;
    }
    labels.end_row();
    labels.has_explicit_none |= !labels.gaps[row] && labels.of_row(row).empty();
  }
  // Where only the ones are written, an empty cell is a zero.
  if (!has_zeros) std::ranges::fill(labels.gaps, std::nullopt);
  return labels;
}

/// Lists such as [0, 1, 1], whose positions are the classes.
TargetReader::Labels TargetReader::read_flag_lists(const Table& table, size_t column, char separator, size_t length) {
  Labels labels;
  for (size_t i = 0; i < length; ++i) labels.names.push_back(std::to_string(i));
  labels.gaps.resize(table.rows());
  for (size_t row = 0; row < table.rows(); ++row) {
    const std::string_view cell = table.cell(row, column);
    const std::vector<std::string_view> flags = split_labels(is_gap_word(cell) ? "" : cell, separator);
    for (size_t i = 0; i < flags.size(); ++i) {
      if (as_flag(flags[i]) == true) labels.indices.push_back(i);
    }
    labels.end_row();
    if (flags.empty()) labels.gaps[row] = column;
    labels.has_explicit_none |= !flags.empty() && labels.of_row(row).empty();
  }
  return labels;
}

char TargetReader::choose_separator(const Table& table, const Columns& columns) {
  // After lists in brackets, which need none, a later table may still have one.
  if (separator_ && (*separator_ != 0 || is_multilabel_ != true)) return *separator_;
  std::set<std::string_view> cells;
  for (const size_t column : columns) {
    for (size_t row = 0; row < table.rows(); ++row) cells.insert(without_zero_fraction(names_at(table, row, column)));
  }
  const char separator = *(separator_ = find_label_separator(cells, known_names_));
  if (separator != 0) {
    const auto example = std::ranges::find_if(cells, [&](auto cell) { return cell.find(separator) != cell.npos; });
    context_.note(fmt::format("Taking {} in {} for several labels; if it is one name, join its words with _",
                              quoted_cell(*example), table.path().string()));
  }
  return separator;
}

TargetReader::Labels TargetReader::read_names(const Table& table, const Columns& columns, bool is_training) {
  const char separator = choose_separator(table, columns);
  const auto is_flag = [](std::string_view entry) { return as_flag(entry) && looks_like_number(entry); };
  if (const size_t length = columns.size() == 1 ? vector_length(table, columns[0], separator, is_flag) : 0) {
    Labels labels = read_flag_lists(table, columns[0], separator, length);
    name_indices(labels, table.path().string(), is_training);
    return labels;
  }
  const bool are_numbers = holds_numbers(table, columns[0]);
  const bool are_vectors = vector_length(table, columns[0], separator, looks_like_number) > 0;
  Labels labels;
  std::unordered_map<std::string_view, uint32_t> indices;
  std::string_view gap_word;
  for (size_t row = 0; row < table.rows(); ++row) {
    for (const size_t column : columns) {
      const std::string_view cell = names_at(table, row, column);
      if (are_numbers && is_missing_number(cell)) continue;
      if (cell.empty() && gap_word.empty()) gap_word = table.cell(row, column);
      const std::vector<std::string_view> names = split_labels(cell, separator);
      labels.has_explicit_none |= names.empty() && !cell.empty();
      for (std::string_view name : names) {
        if (are_numbers) name = without_zero_fraction(name);
        if (are_vectors && !parse_as<int64_t>(name)) {
          fail("{} lists numbers, which are no labels; give each number a column of its own", table.place(row, column));
        }
        const auto [entry, is_new] = indices.try_emplace(name, indices.size());
        if (is_new) labels.names.emplace_back(name);
        labels.indices.push_back(entry->second);
      }
    }
    labels.end_row();
  }
  if (!gap_word.empty()) {
    context_.warn(
        format_message("in {}, taking {} for an empty cell; if it is a class, rename it or name it in --labels",
                       table.path().string(), quoted_cell(gap_word)));
  }
  labels.gaps.resize(table.rows());
  merge_spellings(labels, table.path().string());
  name_indices(labels, table.path().string(), is_training);
  return labels;
}

/// "Cat" is "cat", and the commoner spelling stands for both. Single letters are classes of their own, as in
/// handwriting, and so is whatever the model tells apart.
void TargetReader::merge_spellings(Labels& labels, const std::string& origin) const {
  std::vector<size_t> counts(labels.names.size());
  for (const uint32_t index : labels.indices) ++counts[index];
  std::map<std::string, std::vector<size_t>> spellings;
  for (size_t i = 0; i < labels.names.size(); ++i) spellings[folded_name(labels.names[i])].push_back(i);
  const std::set<std::string> known(model_labels_.begin(), model_labels_.end());
  std::vector<std::string> names = labels.names, merged;
  for (const auto& [folded, alike] : spellings) {
    const auto letters = std::ranges::count_if(folded, [](char byte) { return (byte & 0xc0) != 0x80; });
    const auto is_known = [&](size_t i) { return known.contains(labels.names[i]); };
    if (alike.size() == 1 || letters == 1 || std::ranges::count_if(alike, is_known) > 1) continue;
    const size_t usual = *std::ranges::max_element(alike, {}, [&](size_t i) { return counts[i]; });
    for (const size_t i : alike) {
      if (i != usual) merged.push_back(fmt::format("{} for {}", quoted_cell(names[i]), quoted_cell(names[usual])));
      names[i] = labels.names[usual];
    }
  }
  if (!merged.empty()) {
    context_.warn(fmt::format("in {}, taking {}; if they are different classes, rename one", origin, listed(merged)));
  }
  labels.rename(names);
}

/// Integers are the names of classes, unless they fit a model whose classes have other names.
void TargetReader::name_indices(Labels& labels, const std::string& origin, bool is_training) {
  const auto is_index = [&](const std::string& name) {
    return parse_as<int64_t>(name).value_or(-1) >= 0 && parse_as<int64_t>(name) < std::ssize(model_labels_);
  };
  const auto is_integer = [](const std::string& name) { return parse_as<int64_t>(name).has_value(); };
  const bool fit = !labels.names.empty() && std::ranges::all_of(labels.names, is_index) &&
                   std::ranges::none_of(model_labels_, is_integer);
  if (!indexes_model_) {
    indexes_model_ = fit && (!is_training || labels.names.size() == model_labels_.size());
    if (*indexes_model_) {
      context_.note(
          fmt::format("Taking the classes in {} for the model's, counted from 0: {}", origin, listed(model_labels_)));
    }
  }
  if (!fit || !*indexes_model_) return;
  for (std::string& name : labels.names) name = model_labels_[parse_as<int64_t>(name).value_or(0)];
}

/// The task will refuse them, but cannot know where they are.
void TargetReader::point_out_new_classes(const Table& table, size_t column, const Labels& labels) const {
  std::set<std::string> known;
  for (const std::string& name : known_names_) known.insert(folded_name(name));
  std::vector<std::string> places;
  std::vector<bool> is_seen(labels.names.size());
  for (size_t i = 0, row = 0; i < labels.indices.size() && !known.empty(); ++i) {
    while (labels.ends[row] <= i) ++row;
    const uint32_t index = labels.indices[i];
    if (!is_seen[index] && !known.contains(folded_name(labels.names[index]))) {
      places.push_back(table.place(row, column) + ": " + quoted_cell(labels.names[index]));
    }
    is_seen[index] = true;
  }
  if (!places.empty()) context_.warn("these are none of the model's classes:\n  " + listed(places, 5, "\n  "));
}

bool TargetReader::takes_several(const Labels& labels, bool is_training) const {
  if (labels.has_explicit_none) return true;
  for (size_t row = 0; row < labels.ends.size(); ++row) {
    if (!labels.gaps[row] && labels.has_several(row)) return true;
  }
  // A few samples for a model of several labels may happen to have one each.
  const std::set<std::string> known(model_labels_.begin(), model_labels_.end());
  const auto is_known = [&](const std::string& name) { return known.contains(name); };
  return recorded_columns(model_).is_multilabel && (!is_training || std::ranges::all_of(labels.names, is_known));
}

TableTargets TargetReader::read_classes(const Table& table, const Columns& columns, bool is_training) {
  const bool has_flags = are_label_columns(table, columns);
  const Labels labels = has_flags ? read_flags(table, columns) : read_names(table, columns, is_training);
  if (is_training) known_names_.insert(known_names_.end(), labels.names.begin(), labels.names.end());
  if (!is_training && !has_flags) point_out_new_classes(table, columns[0], labels);
  if (!is_multilabel_) is_multilabel_ = takes_several(labels, is_training);
  const int64_t rows = table.rows(), classes = labels.names.size();
  if (*is_multilabel_) {
    require(classes > 0, "{} is empty of labels, as are all other rows; pass a table with labels",
            table.place(0, columns[0]));
    require_room(table, classes, sizeof(float), "possible label");
  }
  TableTargets targets{*is_multilabel_ ? Tensor(DType::Float32, {rows, classes}) : Tensor(DType::Int64, {rows}),
                       labels.names, labels.gaps};
  for (int64_t row = 0; row < rows; ++row) {
    const std::span<const uint32_t> own = labels.of_row(row);
    if (targets.gaps[row]) continue;
    if (*is_multilabel_) {
      for (const uint32_t index : own) targets.values.values<float>()[row * classes + index] = 1;
    } else if (labels.has_several(row)) {
      fail("{}: this sample has several labels, but each training sample has one; keep one of them",
           table.place(row, has_flags ? columns[own[1]] : columns[0]));
    } else if (own.empty()) {
      targets.gaps[row] = columns[0];
    } else {
      targets.values.values<int64_t>()[row] = own[0];
    }
  }
  return targets;
}

}  // namespace burnish::data
