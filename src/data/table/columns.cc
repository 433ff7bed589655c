#include "data/table/columns.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "api/boundary.h"
#include "api/model_access.h"
#include "base/error.h"
#include "base/function_ref.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "base/text.h"
#include "base/wording.h"
#include "data/formats/table_numbers.h"
#include "data/image/preprocessing.h"
#include "data/part_names.h"
#include "data/table/flags.h"

namespace burnish::data {
namespace {

constexpr size_t kRowsToJudgeBy = 500;

/// "Class ID", "classId" and "class_id" are all "classid".
std::string plain_name(const Table& table, size_t column) {
  std::string name;
  for (const std::string& word : words_of(table.name(column))) name += word;
  return name;
}

Columns those(Columns columns, FunctionRef<bool(size_t)> is_wanted) {
  std::erase_if(columns, [&](size_t column) { return !is_wanted(column); });
  return columns;
}

Columns without(const Columns& columns, const Columns& others) {
  const std::set<size_t> unwanted(others.begin(), others.end());
  return those(columns, [&](size_t column) { return !unwanted.contains(column); });
}

bool counts_rows(const Table& table, size_t column) {
  const size_t first = table.cell(0, column) == "0" ? 0 : 1;
  return table.rows() > 2 && std::ranges::all_of(some_rows(table, kRowsToJudgeBy), [&](size_t row) {
           return table.cell(row, column) == std::to_string(first + row);
         });
}

bool holds_remarks(const Table& table, size_t column) {
  return is_one_of(plain_name(table, column), {"remark", "remarks", "note", "notes", "comment", "comments"}) &&
         !holds_numbers(table, column);
}

std::set<std::string_view> some_values(const Table& table, size_t column) {
  std::set<std::string_view> values;
  for (const size_t row : some_rows(table, kRowsToJudgeBy)) values.insert(table.cell(row, column));
  values.erase("");
  return values;
}

bool holds_mostly_flags(const Table& table, size_t column) {
  const std::vector<size_t> rows = some_rows(table, kRowsToJudgeBy);
  const auto flags =
      std::ranges::count_if(rows, [&](size_t row) { return as_flag(table.cell(row, column)).has_value(); });
  return 4 * flags >= 3 * std::ssize(rows);
}

bool holds_few_integers(const Table& table, size_t column) {
  const std::set<std::string_view> values = some_values(table, column);
  const auto is_integer = [](std::string_view cell) { return cell.find_first_not_of("-0123456789") == cell.npos; };
  return values.size() <= 20 && 2 * values.size() <= table.rows() && std::ranges::all_of(values, is_integer);
}

/// The plainest names count first, so that "label" wins over "category". Of a class's name and its number, the name.
Columns named_as_targets(const Table& table, const Columns& columns) {
  Columns named = those(columns, [&](size_t column) {
    return is_one_of(plain_name(table, column), {"label", "labels", "target", "targets"});
  });
  if (named.empty()) named = those(columns, [&](size_t column) { return is_named_for_classes(table, column); });
  if (named.size() == 2 && holds_numbers(table, named[0]) != holds_numbers(table, named[1]) &&
      some_values(table, named[0]).size() == some_values(table, named[1]).size()) {
    return {named[holds_numbers(table, named[0]) ? 1 : 0]};
  }
  return named;
}

/// `spare` of the columns are not for the model's inputs.
Columns guess_row_targets(const Table& table, const Model& model, const Columns& columns, size_t spare) {
  if (const Columns named = named_as_targets(table, columns); named.size() == 1) return named;
  const Columns texts = those(columns, [&](size_t column) { return !holds_numbers(table, column); });
  if (spare == 1 && texts.size() == 1) return texts;
  const Columns quantities = those(columns, [&](size_t column) { return plain_name(table, column) == "y"; });
  if (spare == 1 && quantities.size() == 1 && !table.find_column("x")) return quantities;
  const Columns results = those(columns, [&](size_t column) {
    return is_one_of(plain_name(table, column), {"price", "outcome", "output", "result", "response", "quality"});
  });
  if (spare == 1 && !results.empty() && results.back() != columns.back())
    fail_to_choose_target(table, {results.back(), columns.back()});
  // Classes come first as often as last.
  const bool may_be_first = spare == 1 && holds_few_integers(table, columns.front()) &&
                            !holds_few_integers(table, columns.back()) && !is_named_for_numbers(table, columns.back());
  if (may_be_first) fail_to_choose_target(table, {columns.front(), columns.back()});
  const Columns last(columns.end() - static_cast<ptrdiff_t>(spare), columns.end());
  const bool are_flags = std::ranges::all_of(last, [&](size_t column) { return holds_flags(table, column); });
  const bool fit_output = !model.outputs().empty() && row_width(model.outputs()[0]) == static_cast<int64_t>(spare);
  const bool has_texts = !(are_flags ? without(texts, last) : texts).empty();
  if (spare > 1 && (has_texts || !(fit_output || are_flags))) fail_to_choose_target(table, columns);
  return last;
}

/// -1 if it is open.
int64_t total_row_width(const Model& model) {
  int64_t total = 0;
  for (const TensorInfo& input : model.inputs()) {
    if (row_width(input) < 0) return -1;
    total += row_width(input);
  }
  return total;
}

/// Nothing unless each input is one number, and has a column of its name; or is a map, with a column for each key.
Columns named_as_inputs(const Table& table, const Model& model) {
  const Boundary boundary(model);
  Columns columns;
  for (const TensorInfo& input : model.inputs()) {
    if (const auto map = boundary.maps.find(input.name); map != boundary.maps.end()) {
      for (const std::string& key : map->second.keys.names) {
        const std::optional<size_t> column = table.find_column(key);
        if (!column) return {};
        columns.push_back(*column);
      }
      continue;
    }
    const std::optional<size_t> column = table.find_column(input.name);
    if (!column || row_width(input) != 1) return {};
    columns.push_back(*column);
  }
  return columns;
}

void require_apart(const Table& table, const Columns& inputs, const Columns& targets) {
  const Columns both = without(targets, without(targets, inputs));
  if (both.empty()) return;
  fail("{}: column {} is both an input and a target; choose others with --input-column and --target-column",
       table.path().string(), table.describe(both[0]));
}

}  // namespace

void fail_to_choose_target(const Table& table, const Columns& candidates) {
  fail("{}: the target could be in any of the columns {}; choose with --target-column", table.path().string(),
       table.describe(candidates));
}

void require_room(const Table& table, size_t width, size_t bytes, const char* noun) {
  const size_t total = table.rows() * width * bytes;
  require(total <= memory_limit() / 4,
          "{} has {} of {}, which take {} MB, over a quarter of the memory that this process may use; use fewer",
          table.path().string(), counted(table.rows(), "row"), counted(width, noun), total >> 20);
}

int64_t row_width(const TensorInfo& input) {
  int64_t width = input.has_shape ? 1 : -1;
  for (size_t axis = 1; axis < input.shape.size(); ++axis) {
    if (input.shape[axis] <= 0 || input.shape[axis] > INT32_MAX / width) return -1;
    width *= input.shape[axis];
  }
  // One row without a batch axis.
  return input.shape.size() == 1 && input.shape[0] > 1 ? input.shape[0] : width;
}

bool is_index_column(const Table& table, size_t column) {
  const std::string name = plain_name(table, column);
  return is_one_of(name, {"unnamed0", "index", "idx", "row"}) ||
         (column == 0 && name.empty() && table.has_header() && holds_numbers(table, column));
}

bool is_identifier(const Table& table, size_t column) {
  const std::vector<std::string> words = words_of(table.name(column));
  return is_index_column(table, column) ||
         (!words.empty() && words.back() == "id" && !is_named_for_classes(table, column));
}

bool is_named_for_classes(const Table& table, size_t column) {
  std::string name = plain_name(table, column);
  for (const std::string_view ending : {"id", "ids", "name", "names", "index", "idx"}) {
    if (name.ends_with(ending)) name.erase(name.size() - ending.size());
  }
  return is_one_of(name, {"label", "labels", "class", "classes", "category", "categories", "tag", "tags", "species",
                          "breed", "diagnosis", "truelabel", "classlabel"});
}

bool is_named_for_numbers(const Table& table, size_t column) {
  const std::vector<std::string> words = words_of(table.name(column));
  return std::ranges::any_of(words, [](const std::string& word) {
    return is_one_of(word, {"age", "price", "count", "value", "score", "weight", "angle", "amount", "cost"});
  });
}

bool is_named_for_parts(const Table& table, size_t column) {
  return is_one_of(plain_name(table, column), {"split", "set", "subset", "dataset", "usage", "partition", "fold"});
}

bool is_named_for_targets(const Table& table, size_t column) { return !named_as_targets(table, {column}).empty(); }

bool holds_numbers(const Table& table, size_t column) {
  size_t numbers = 0, texts = 0;
  for (const size_t row : some_rows(table, 100)) {
    const std::string_view cell = table.cell(row, column);
    if (!is_missing_number(cell)) ++(looks_like_number(cell) ? numbers : texts);
  }
  return numbers > texts;
}

bool holds_flags(const Table& table, size_t column) {
  return std::ranges::all_of(some_values(table, column),
                             [](std::string_view cell) { return as_flag(cell) || is_missing_number(cell); });
}

bool takes_rows(const Model& model, const Table& table) {
  const std::vector<TensorInfo> inputs = model.inputs();
  const int64_t width = total_row_width(model);
  if (inputs.size() != 1 || onnx::imports_ml(*ModelAccess::outline(model))) return true;
  const size_t rank = inputs[0].has_shape ? inputs[0].shape.size() : 4;
  if (rank > 3 || model.metadata().contains(kPreprocessKey)) return false;
  if (width < 0) return rank <= 2;
  // A flattened square of 8 by 8 or more may be an image.
  const int64_t side = std::llround(std::sqrt(width));
  const bool may_be_image = rank == 3 || (side >= 8 && side * side == width);
  return !may_be_image || 2 * std::ssize(table.filled_columns()) > width;
}

RowColumns choose_row_columns(const Table& table, const Model& model, const ColumnOptions& given, bool needs_targets) {
  RowColumns chosen{table.columns(given.input), table.columns(given.target)};
  if (chosen.inputs.empty()) chosen.inputs = named_as_inputs(table, model);
  const int64_t width = total_row_width(model);
  require(width >= 0 || model.inputs().size() == 1,
          "the model has several inputs of open sizes, which a table cannot fill; pass an .npz file");
  if (chosen.inputs.empty()) {
    Columns rest = those(without(table.filled_columns(), chosen.targets), [&](size_t column) {
      return !is_identifier(table, column) && !holds_remarks(table, column) &&
             (!is_named_for_parts(table, column) || holds_numbers(table, column));
    });
    const bool lacks_targets = needs_targets && chosen.targets.empty();
    const auto spare = [&] { return width < 0 ? (lacks_targets ? 1 : 0) : std::ssize(rest) - width; };
    if (spare() > (lacks_targets ? 1 : 0) && counts_rows(table, rest[0])) rest.erase(rest.begin());
    if (chosen.targets.empty() && spare() > 0 && !rest.empty()) {
      chosen.targets = guess_row_targets(table, model, rest, spare());
    } else if (chosen.targets.empty()) {
      chosen.targets = named_as_targets(table, rest);
    }
    chosen.inputs = without(rest, chosen.targets);
    // Names and notes beside the right count of numbers are no inputs.
    const Columns numbers = those(chosen.inputs, [&](size_t column) { return holds_numbers(table, column); });
    if (std::ssize(numbers) == width) chosen.inputs = numbers;
  }
  if (chosen.inputs.empty() || (width >= 0 && std::ssize(chosen.inputs) != width)) {
    fail("the model takes {} a sample, but {} has {} for that{}{}; choose them with --input-column",
         width < 0 ? "a row of numbers" : counted(width, "number"), table.path().string(),
         counted(chosen.inputs.size(), "column"), chosen.inputs.empty() ? "" : ": ", table.describe(chosen.inputs));
  }
  if (needs_targets && chosen.targets.empty()) chosen.targets = choose_target_columns(table, chosen.inputs, given);
  require_apart(table, chosen.inputs, chosen.targets);
  return chosen;
}

Columns spare_columns(const Table& table, const Columns& taken, bool with_remarks) {
  Columns rest = those(without(table.filled_columns(), taken), [&](size_t column) {
    const bool names_files =
        has_image_ending(table.cell(0, column)) && !(with_remarks && contains(table.cell(0, column), " "));
    return !is_index_column(table, column) && plain_name(table, column) != "id" && !is_named_for_parts(table, column) &&
           !names_files && (with_remarks || !holds_remarks(table, column));
  });
  if (rest.size() > 1 && counts_rows(table, rest[0]) && rest[0] == 0) rest.erase(rest.begin());
  return rest;
}

Columns choose_target_columns(const Table& table, const Columns& inputs, const ColumnOptions& given) {
  if (const Columns targets = table.columns(given.target); !targets.empty()) {
    require_apart(table, inputs, targets);
    return targets;
  }
  Columns rest = spare_columns(table, inputs, false);
  if (rest.empty()) {
    fail("{} has no column of targets, only {}; add one with each sample's class or number", table.path().string(),
         table.describe(table.filled_columns()));
  }
  if (const Columns named = named_as_targets(table, rest); named.size() == 1) return named;
  const Columns unnumbered = those(rest, [&](size_t column) { return !is_identifier(table, column); });
  if (!unnumbered.empty()) rest = unnumbered;
  if (std::ranges::all_of(rest, [&](size_t column) { return is_named_for_numbers(table, column); })) return rest;
  const auto is_flag = [&](size_t column) { return holds_flags(table, column); };
  const auto is_quantity = [&](size_t column) {
    return holds_numbers(table, column) && !is_flag(column) && !is_named_for_classes(table, column) &&
           !is_identifier(table, column) && !is_one_of(plain_name(table, column), {"width", "height", "size"});
  };
  if (rest.size() == 1 || std::ranges::all_of(rest, is_flag) || std::ranges::all_of(rest, is_quantity)) return rest;
  if (std::ranges::all_of(rest, [&](size_t column) { return holds_mostly_flags(table, column); }))
    require_flags(table, rest);
  fail_to_choose_target(table, rest);
}

}  // namespace burnish::data
