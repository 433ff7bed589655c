#include "data/formats/table_header.h"

#include <algorithm>
#include <map>

#include "base/text.h"
#include "data/formats/table_numbers.h"

namespace burnish::data {
namespace {

using CellRows = std::span<const Cells::Row>;

constexpr size_t kMostTitleRows = 30;

enum class CellKind { Empty, Number, FileName, Text };

CellKind kind_of_cell(std::string_view cell) {
  if (is_missing_number(cell)) return CellKind::Empty;
  if (looks_like_number(cell)) return CellKind::Number;
  return has_image_ending(cell) ? CellKind::FileName : CellKind::Text;
}

/// What the rows are like well below any title.
class TableBody {
 public:
  TableBody(const Cells& cells, CellRows rows) : cells_(cells) {
    rows = rows.first(std::min<size_t>(rows.size(), 200));
    rows = rows.subspan(rows.size() / 2);
    std::map<size_t, int> widths;
    for (const Cells::Row& row : rows) ++widths[row.width];
    width = std::max_element(widths.rbegin(), widths.rend(), [](auto a, auto b) { return a.second < b.second; })->first;
    for (size_t column = 0; column < width; ++column) {
      std::map<CellKind, size_t> counts;
      for (const Cells::Row& row : rows) ++counts[kind_of_cell(cells.at(row, column))];
      const size_t filled = rows.size() - counts[CellKind::Empty];
      const auto is_mostly = [&](CellKind kind) { return 4 * counts[kind] >= 3 * filled; };
      kinds_.push_back(filled == 0                     ? CellKind::Empty
                       : is_mostly(CellKind::Number)   ? CellKind::Number
                       : is_mostly(CellKind::FileName) ? CellKind::FileName
                                                       : CellKind::Text);
    }
  }

  bool has_only_texts() const { return count(CellKind::Number) + count(CellKind::FileName) == 0; }

  size_t filled_cells(const Cells::Row& row) const {
    size_t filled = 0;
    for (size_t column = 0; column < row.width; ++column) filled += cells_.at(row, column).empty() ? 0 : 1;
    return filled;
  }

  /// Too short for a header, and no sample that lacks some cells.
  bool is_title(const Cells::Row& row) const {
    const size_t used = width - count(CellKind::Empty), filled = filled_cells(row);
    if (cells_.extent(row) > width) return !is_like_samples(row) && filled_cells(row) < row.width - 1;
    const bool is_short = 2 * filled <= used && cells_.extent(row) < width;
    return is_short && !is_like_samples(row);
  }

  /// Whether it has numbers and names of files where the samples have.
  bool is_like_samples(const Cells::Row& row) const {
    size_t alike = 0, unlike = 0;
    for (size_t column = 0; column < std::min<size_t>(width, row.width); ++column) {
      const CellKind kind = kind_of_cell(cells_.at(row, column));
      if (kinds_[column] == CellKind::FileName && kind != CellKind::Empty) return kind == CellKind::FileName;
      if (kinds_[column] == CellKind::Number && kind != CellKind::Empty) ++(kind == CellKind::Number ? alike : unlike);
    }
    return alike > unlike;
  }

  size_t width = 0;

 private:
  size_t count(CellKind kind) const { return std::ranges::count(kinds_, kind); }

  const Cells& cells_;
  std::vector<CellKind> kinds_;
};

/// pandas names columns 0, 1, 2 where nobody else has.
bool counts_columns(const Cells& cells, const Cells::Row& row) {
  const size_t first = cells.at(row, 0).empty() ? 1 : 0;
  size_t count = 0;
  while (cells.at(row, first + count) == std::to_string(count)) ++count;
  const std::string_view next = cells.at(row, first + count);
  return count + first >= 3 && !looks_like_number(next);
}

/// Among texts, a sample shows by a class that other rows have too.
bool shares_a_class(const Cells& cells, CellRows rows) {
  const Cells::Row& first = rows[0];
  for (size_t column = 0; column < first.width; ++column) {
    const std::string name = lower_case(cells.at(first, column));
    if (is_one_of(name, {"label", "labels", "class", "category", "target", "text", "id", "image"})) return false;
  }
  for (const Cells::Row& row : rows.subspan(1)) {
    if (are_equal_rows(cells, row, first)) continue;
    for (size_t column = 0; column < std::min(first.width, row.width); ++column) {
      const std::string_view cell = cells.at(row, column);
      if (!cell.empty() && cell == cells.at(first, column)) return true;
    }
  }
  return false;
}

}  // namespace

bool are_equal_rows(const Cells& cells, const Cells::Row& a, const Cells::Row& b) {
  // With as many bytes, the wider one can have only empty cells beyond the other.
  if (cells.bytes(a) != cells.bytes(b)) return false;
  for (size_t column = 0; column < std::min(a.width, b.width); ++column) {
    if (cells.at(a, column) != cells.at(b, column)) return false;
  }
  return true;
}

bool is_total_row(const Cells& cells, const Cells::Row& last, const Cells::Row& before) {
  const std::string name = lower_case(cells.at(last, 0));
  if (!is_one_of(name, {"total", "total:", "totals", "grand total", "sum"})) return false;
  // Beside one number, the word may be a text with its class.
  int numbers = 0;
  for (size_t column = 1; column < last.width; ++column) numbers += looks_like_number(cells.at(last, column)) ? 1 : 0;
  return kind_of_cell(cells.at(before, 0)) != CellKind::Text ||
         (numbers > 1 && lower_case(cells.at(before, 0)) != name);
}

TableStart find_table_start(const Cells& cells, CellRows rows) {
  const TableBody body(cells, rows);
  const size_t last = std::min(kMostTitleRows, rows.size() - 1);
  TableStart start{.width = body.width};
  while (start.row < last && body.is_title(rows[start.row])) ++start.row;
  if (body.has_only_texts()) {
    start.has_header = !shares_a_class(cells, rows.subspan(start.row));
    return start;
  }
  // A title may be as wide as the table. Of the rows above the samples, the header is the fullest.
  for (size_t row = start.row; row <= last; ++row) {
    if (body.is_like_samples(rows[row]) && (start.has_header || !counts_columns(cells, rows[row]))) break;
    const auto names = [&](size_t index) {
      return std::min(body.width, body.filled_cells(rows[index]) + (cells.at(rows[index], 0).empty() ? 1 : 0));
    };
    const bool follows_gap = row > 0 && rows[row].number > rows[row - 1].number + 1;
    const bool is_misfit = rows[start.row].width != body.width && rows[row].width == body.width;
    if (names(row) > names(start.row) || (names(row) == names(start.row) && (follows_gap || is_misfit)))
      start.row = row;
    start.has_header = true;
  }
  start.lacks_name_of_index = start.has_header && start.row + 1 < rows.size() &&
                              rows[start.row].width + 1 == cells.extent(rows[start.row + 1]) &&
                              cells.at(rows[start.row + 1], 0) == "1" &&
                              cells.at(rows.back(), 0) == std::to_string(rows.size() - start.row - 1);
  return start;
}

}  // namespace burnish::data
