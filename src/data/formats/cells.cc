#include "data/formats/cells.h"

#include <algorithm>

#include "base/error.h"
#include "base/memory.h"
#include "base/wording.h"

namespace burnish::data {

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view kNoBreakSpace = "\xc2\xa0";
  const auto is_space = [](char c) { return c == ' ' || (c >= '\t' && c <= '\r'); };
  for (size_t before = 0; before != text.size();) {
    before = text.size();
    while (!text.empty() && is_space(text.front())) text.remove_prefix(1);
    while (!text.empty() && is_space(text.back())) text.remove_suffix(1);
    if (text.starts_with(kNoBreakSpace)) text.remove_prefix(kNoBreakSpace.size());
    if (text.ends_with(kNoBreakSpace)) text.remove_suffix(kNoBreakSpace.size());
  }
  return text;
}

std::string_view take_line(std::string_view& text) {
  size_t end = std::ranges::find_if(text, [](char c) { return c == '\n' || c == '\r'; }) - text.begin();
  if (end < text.size()) end += text.substr(end, 2) == "\r\n" ? 2 : 1;
  const std::string_view line = text.substr(0, end);
  text.remove_prefix(end);
  return line;
}

Cells::Cells(size_t expected_bytes) : most_bytes_(memory_limit() / 4) {
  text_.reserve(std::min(expected_bytes, most_bytes_));
}

size_t Cells::extent(const Row& row) const {
  size_t width = row.width;
  while (width > 0 && at(row, width - 1).empty()) --width;
  return width;
}

void Cells::add(std::string_view cell) {
  cell = trimmed(cell);
  const size_t end = text_.size() + cell.size();
  if (end + sizeof(uint32_t) * ends_.size() + sizeof(Row) * rows.size() > most_bytes_) {
    fail("the table's cells take over {} MB, a quarter of the memory that this process may use; use fewer rows",
         most_bytes_ >> 20);
  }
  if (end - open_.first_byte + open_width() >= UINT32_MAX) fail("a row of the table is over 4 GB; shorten it");
  text_ += cell;
  ends_.push_back(end - open_.first_byte);
}

void Cells::discard_open_row() {
  ends_.resize(open_.first_cell);
  text_.resize(open_.first_byte);
}

void Cells::close_row(uint32_t number) {
  if (number % 4096 == 0) poll_interrupt();
  if (open_.first_byte == text_.size()) return discard_open_row();
  rows.push_back({open_.first_byte, open_.first_cell, static_cast<uint32_t>(open_width()), number});
  open_ = {text_.size(), ends_.size()};
}

void require_dense(size_t rows, size_t columns, size_t written_cells, const std::string& origin) {
  constexpr size_t kMostPlacesForCell = 256, kSmallTable = 1 << 20;
  if (rows * columns <= kMostPlacesForCell * written_cells + kSmallTable) return;
  fail("{} has {}, but its rows give fewer than 1 in {} of them, which is the limit; give each row the same columns",
       origin, counted(columns, "column"), kMostPlacesForCell);
}

}  // namespace burnish::data
