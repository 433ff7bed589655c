#include "data/table/flags.h"

#include "base/error.h"
#include "base/parse.h"
#include "base/text.h"
#include "data/formats/table_numbers.h"

namespace burnish::data {

namespace {

/// 1, 0 or -1, however the number is written: "+1", "1,0", or as NumPy does, "1.000e+00".
std::optional<double> flag_value(std::string_view cell) {
  std::string word = lower_case(cell.substr(cell.starts_with('+') ? 1 : 0));
  if (is_one_of(word, {"true", "yes", "y", "x"})) return 1;
  if (is_one_of(word, {"false", "no", "n"})) return 0;
  if (word.starts_with("\u2212")) word.replace(0, 3, "-");
  std::ranges::replace(word, ',', '.');
  const std::optional<double> value = parse_as<double>(word);
  return value == 1 || value == 0 || value == -1 ? value : std::nullopt;
}

}  // namespace

std::optional<bool> as_flag(std::string_view cell) {
  const std::optional<double> value = flag_value(cell);
  return value ? std::optional(value == 1) : std::nullopt;
}

std::optional<CellPlace> find_other_than_flags(const Table& table, const Columns& columns) {
  std::optional<CellPlace> negative;
  bool has_zero = false;
  for (size_t row = 0; row < table.rows(); ++row) {
    for (const size_t column : columns) {
      const std::string_view cell = table.cell(row, column);
      const std::optional<double> flag = flag_value(cell);
      if (!flag && !is_missing_number(cell)) return CellPlace{row, column};
      has_zero |= flag == 0;
      if (flag == -1 && !negative) negative = {row, column};
    }
  }
  return has_zero ? negative : std::nullopt;
}

void require_flags(const Table& table, const Columns& columns) {
  const std::optional<CellPlace> other = find_other_than_flags(table, columns);
  if (!other) return;
  fail(
      "{} holds {}, but columns of labels hold only 0 and 1; correct it, or choose the columns with --target-column, "
      "and for numbers give --task regress",
      table.place(other->row, other->column), quoted_cell(table.cell(other->row, other->column)));
}

}  // namespace burnish::data
