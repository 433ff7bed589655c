#include "data/formats/table_numbers.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/error.h"
#include "base/parse.h"
#include "base/text.h"

namespace burnish::data {
namespace {

/// Takes out the marks between thousands. False if they do not stand three digits apart.
bool ungroup(std::string& digits, char group_mark, char decimal_mark) {
  const size_t first = digits.find(group_mark);
  if (first == std::string::npos) return true;
  const size_t end = std::min(digits.find(decimal_mark), digits.size());
  if (first == 0 || first > 3 || digits[0] == '0' || digits.rfind(group_mark) > end || (end - first) % 4 != 0) {
    return false;
  }
  for (size_t at = first; at < end; ++at) {
    if ((digits[at] == group_mark) != ((at - first) % 4 == 0)) return false;
  }
  std::erase(digits, group_mark);
  return true;
}

std::optional<double> number_with_mark(std::string_view cell, char decimal_mark) {
  if (decimal_mark == '.' || !contains(cell, ".")) {
    if (const std::optional<double> plain = parse_as<double>(cell)) return plain;
  }
  if (cell.size() > 400) return std::nullopt;
  constexpr std::string_view kMinusSign = "\xe2\x88\x92";
  const bool is_negative = cell.starts_with('-') || cell.starts_with(kMinusSign);
  cell.remove_prefix(cell.starts_with(kMinusSign) ? kMinusSign.size() : is_negative || cell.starts_with('+') ? 1 : 0);
  std::string digits = lower_case(cell);
  if (digits == "true" || digits == "false") return digits == "true" ? 1 : 0;
  const char group_mark = decimal_mark == '.' ? ',' : '.';
  for (const std::string_view other_mark : {"\u00a0", "\u202f", "'"}) {
    for (size_t at = 0; (at = digits.find(other_mark, at)) != std::string::npos;)
      digits.replace(at, other_mark.size(), 1, group_mark);
  }
  if (digits.starts_with('-') || !ungroup(digits, group_mark, decimal_mark)) return std::nullopt;
  std::ranges::replace(digits, decimal_mark, '.');
  const std::optional<double> value = parse_as<double>(digits);
  return value && is_negative ? -*value : value;
}

/// The decimal marks of those cells that can be read in one way only.
struct DecimalMarks {
  void look_at(std::string_view cell) {
    const bool has_comma = contains(cell, ",");
    if (!has_comma && (point || !contains(cell, "."))) return;
    const bool fits_point = number_with_mark(cell, '.').has_value();
    const bool fits_comma = number_with_mark(cell, ',').has_value();
    point |= fits_point && !fits_comma;
    comma |= fits_comma && !fits_point;
    has_commas |= has_comma && (fits_point || fits_comma);
    is_open |= fits_point && fits_comma;
  }

  bool point = false;
  bool comma = false;
  bool has_commas = false;
  bool is_open = false;
};

}  // namespace

bool is_missing_number(std::string_view cell) {
  return cell.size() <= 4 &&
         is_one_of(lower_case(cell), {"", "na", "n/a", "#n/a", "<na>", "nan", "null", "\\n", "none", "?"});
}

bool looks_like_number(std::string_view cell) { return number_with_mark(cell, '.') || number_with_mark(cell, ','); }

NumberColumn::NumberColumn(const Table& table, size_t column) : table_(table), column_(column) {
  DecimalMarks marks;
  for (size_t row = 0; row < table.rows(); ++row) marks.look_at(table.cell(row, column));
  const bool may_have_commas = marks.has_commas || table.separator() == ';';
  if (marks.is_open && !marks.point && !marks.comma && may_have_commas) {
    for (const size_t row : some_rows(table, 100)) {
      for (size_t other = 0; other < std::min<size_t>(table.columns(), 100); ++other) {
        marks.look_at(table.cell(row, other));
      }
    }
  }
  if (marks.point != marks.comma) {
    decimal_mark_ = marks.point ? '.' : ',';
  } else if (marks.has_commas) {
    decimal_mark_ = 0;
  }
}

std::optional<double> NumberColumn::at(size_t row) const {
  const std::string_view cell = table_.cell(row, column_);
  std::optional<double> value = number_with_mark(cell, decimal_mark_ == 0 ? '.' : decimal_mark_);
  if (decimal_mark_ == 0) {
    const std::optional<double> other = number_with_mark(cell, ',');
    if (value && other && *value != *other && std::isfinite(*value)) {
      fail("{}: {} could be {} or {}; write numbers with a decimal point, and no marks between thousands",
           table_.place(row, column_), quoted_cell(cell), *value, *other);
    }
    if (!value) value = other;
  }
  if (value && std::abs(*value) <= std::numeric_limits<float>::max()) return value;
  if (is_missing_number(cell)) return std::nullopt;
  fail("{}: {} is no {}number; write a plain one, such as -1234.5", table_.place(row, column_), quoted_cell(cell),
       value ? "finite " : "");
}

}  // namespace burnish::data
