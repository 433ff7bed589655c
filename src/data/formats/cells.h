// The cells of a CSV, TSV or JSON Lines file, before anything is known of their meaning.
#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <vector>

namespace burnish::data {

/// Without the white space around it, no-break spaces included.
std::string_view trimmed(std::string_view text);

/// For a table of one column. UTF-8 has no such byte.
constexpr char kNoSeparator = '\xff';

/// All texts lie in one string, so a cell costs four bytes beside its own.
class Cells {
 public:
  struct Row {
    size_t first_byte = 0;
    size_t first_cell = 0;
    /// With empty cells at its end.
    uint32_t width = 0;
    /// From 1, as a spreadsheet shows it.
    uint32_t number = 0;
  };

  /// `expected_bytes` spares a large table the copies of a string that grows.
  explicit Cells(size_t expected_bytes = 0);

  /// Empty beyond the row's end.
  std::string_view at(const Row& row, size_t column) const {
    if (column >= row.width) return {};
    const size_t start = column == 0 ? 0 : ends_[row.first_cell + column - 1];
    return {text_.data() + row.first_byte + start, ends_[row.first_cell + column] - start};
  }
  /// Of all its cells.
  size_t bytes(const Row& row) const { return ends_[row.first_cell + row.width - 1]; }
  /// The width without empty cells at the end.
  size_t extent(const Row& row) const;

  /// Adds a cell to the open row.
  void add(std::string_view cell);
  size_t open_width() const { return ends_.size() - open_.first_cell; }
  void discard_open_row();
  /// A row of empty cells is dropped.
  void close_row(uint32_t number);

  std::vector<Row> rows;
  /// The keys of JSON objects. Other files keep their header among the rows.
  std::vector<std::string> keys;
  /// 0 for JSON.
  char separator = 0;

 private:
  size_t most_bytes_;
  std::string text_;
  /// Each from its row's first byte.
  std::deque<uint32_t> ends_;
  Row open_;
};

/// Takes the next line off `text`, with its end: LF, CR LF or CR.
std::string_view take_line(std::string_view& text);

/// Throws Error if only a few of the table's places were written. A small file could otherwise stand for a huge table.
void require_dense(size_t rows, size_t columns, size_t written_cells, const std::string& origin);

/// Whether JSON starts as one.
bool is_list_of_objects(std::string_view text);

/// Both take UTF-8, and name `origin` in their messages. A file that `may_be_lines` of prose is divided only on clear
/// signs. The JSON may also be one list of objects.
Cells parse_csv(std::string_view text, const std::string& origin, bool may_be_lines = false);
Cells parse_json_lines(std::string_view text, const std::string& origin);

}  // namespace burnish::data
