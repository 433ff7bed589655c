#include "data/formats/table.h"

#include <algorithm>
#include <charconv>

#include "base/error.h"
#include "base/memory.h"
#include "base/text.h"
#include "base/wording.h"
#include "data/folded_name.h"
#include "data/formats/table_header.h"
#include "data/formats/text_lines.h"

namespace burnish::data {
namespace {

bool ends_in(const std::filesystem::path& file, std::initializer_list<std::string_view> endings) {
  return is_one_of(lower_case(file.extension().string()), endings);
}

/// A .json file that is one value, but no list of objects, has been read as one row. It may be a list of texts, pandas'
/// object of columns, or rows that are wrapped in an object.
void require_records(const Cells& cells, std::string_view text, const std::string& origin) {
  if (cells.rows.size() != 1 || is_list_of_objects(text)) return;
  bool is_flat_object = !cells.keys.empty();
  for (size_t column = 0; column < cells.keys.size(); ++column)
    is_flat_object &= !cells.at(cells.rows[0], column).starts_with('[');
  require(is_flat_object,
          "{} holds no list of objects; write one object for each sample, as pandas does with orient=\"records\"",
          origin);
}

}  // namespace

bool is_table(const std::filesystem::path& file) {
  return ends_in(file, {".csv", ".tsv", ".tab", ".psv", ".jsonl", ".ndjson"});
}

bool may_be_table(const std::filesystem::path& file) { return is_table(file) || ends_in(file, {".txt", ".json"}); }

Table Table::read(const std::filesystem::path& path, const FileTree& files) { return parse(*files.read(path), path); }

Table Table::parse(std::string_view bytes, const std::filesystem::path& path) {
  const std::string& origin = path.native();
  require(bytes.size() <= memory_limit() / 2,
          "{} has {} MB, over half of the memory that this process may use; use fewer rows", origin,
          bytes.size() >> 20);
  std::string converted;
  bytes = text_in(bytes, converted, origin);
  require_utf8(bytes, origin, "save the table as CSV in UTF-8");
  const bool may_be_lines = ends_in(path, {".txt"});
  Cells cells = ends_in(path, {".jsonl", ".ndjson", ".json"}) ? parse_json_lines(bytes, origin)
                                                              : parse_csv(bytes, origin, may_be_lines);
  if (ends_in(path, {".json"})) require_records(cells, bytes, origin);

  Table table;
  Rows rows = std::move(cells.rows);
  table.path_ = path;
  table.names_ = std::move(cells.keys);
  table.has_header_ = !table.names_.empty();
  table.cells_ = std::make_shared<Cells>(std::move(cells));
  if (may_be_lines && table.separator() == kNoSeparator) table.names_.resize(1);
  if (table.names_.empty() && !rows.empty()) table.take_header(rows);
  if (rows.size() > 1 && is_total_row(*table.cells_, rows.back(), rows[rows.size() - 2])) rows.pop_back();
  require(!rows.empty(), "{} has no rows of data; write one for each sample", origin);
  size_t written = 0;
  for (const Cells::Row& row : rows) written += row.width;
  table.set_rows(std::move(rows));
  require_dense(table.rows(), table.filled_columns_.size(), written, origin);
  table.index_names();
  return table;
}

void Table::take_header(Rows& rows) {
  const TableStart start = find_table_start(*cells_, rows);
  has_header_ = start.has_header;
  rows.erase(rows.begin(), rows.begin() + static_cast<ptrdiff_t>(start.row));
  if (!has_header_) return names_.resize(start.width);

  const Cells::Row header = rows[0];
  if (start.lacks_name_of_index) names_.emplace_back();
  for (size_t column = 0; column < header.width; ++column) names_.emplace_back(cells_->at(header, column));
  if (names_[0].starts_with("# ")) names_[0].erase(0, 2);  // as NumPy writes it
  // Tables that were joined keep their headers.
  const auto is_header = [&](const Cells::Row& row) { return are_equal_rows(*cells_, row, header); };
  std::ranges::copy_if(rows, std::back_inserter(headers_), is_header);
  std::erase_if(rows, is_header);
}

void Table::set_rows(Rows rows) {
  rows_ = std::make_shared<Rows>(std::move(rows));
  std::vector<bool> is_filled(columns());
  for (const Cells::Row& row : *rows_) {
    const size_t extent = cells_->extent(row);
    if (extent > columns()) {
      fail("{}, row {}, column {}: the table has only {}; put quotes around a cell that holds the separator",
           path_.string(), row.number, extent, counted(columns(), "column"));
    }
    for (size_t column = 0; column < extent; ++column) {
      if (!is_filled[column] && !cells_->at(row, column).empty()) is_filled[column] = true;
    }
  }
  filled_columns_.clear();
  for (size_t column = 0; column < columns(); ++column) {
    if (is_filled[column]) filled_columns_.push_back(column);
  }
}

void Table::index_names() {
  std::vector<std::pair<std::string, size_t>> folded;
  for (size_t column = 0; column < columns(); ++column) {
    if (!names_[column].empty()) folded.emplace_back(folded_name(names_[column]), column);
  }
  std::ranges::sort(folded);
  folded_names_ = std::make_shared<decltype(folded)>(std::move(folded));
}

std::optional<size_t> Table::find_column(const std::string& name) const {
  std::vector<size_t> exact, alike;
  const std::string folded = folded_name(std::string(trimmed(name)));
  for (const auto& [key, column] :
       std::ranges::equal_range(*folded_names_, folded, {}, &std::pair<std::string, size_t>::first)) {
    if (names_[column] == name) exact.push_back(column);
    alike.push_back(column);
  }
  const std::vector<size_t>& found = exact.empty() ? alike : exact;
  if (found.size() > 1) fail("{} has the columns {}; choose one by its number", path_.string(), describe(found));
  return found.empty() ? std::nullopt : std::optional(found[0]);
}

size_t Table::column(const std::string& name_or_number) const {
  if (const std::optional<size_t> named = find_column(name_or_number)) return *named;
  size_t number = 0;
  const char* end = name_or_number.data() + name_or_number.size();
  if (std::from_chars(name_or_number.data(), end, number).ptr == end && number >= 1 && number <= columns()) {
    return number - 1;
  }
  fail("{} has no column \"{}\"; give a name, or a number from 1, of the columns {}", path_.string(), name_or_number,
       describe(filled_columns_));
}

std::vector<size_t> Table::columns(const std::vector<std::string>& names_or_numbers) const {
  std::vector<size_t> found;
  for (const std::string& name : names_or_numbers) found.push_back(column(name));
  return found;
}

std::string Table::describe(size_t column) const {
  if (names_[column].empty()) return std::to_string(column + 1);
  return fmt::format("{} ({})", column + 1, quoted_cell(names_[column]));
}

std::string Table::describe(const std::vector<size_t>& columns) const {
  std::vector<std::string> each;
  for (const size_t column : columns) each.push_back(describe(column));
  return listed(each, 12);
}

std::string Table::place(size_t row, size_t column) const {
  return fmt::format("{}, row {}, column {}", path_.string(), row_number(row), describe(column));
}

Table Table::with_rows(const std::vector<size_t>& rows) const {
  Rows kept;
  kept.reserve(rows.size());
  for (const size_t row : rows) kept.push_back((*rows_)[row]);
  Table table = *this;
  table.set_rows(std::move(kept));
  return table;
}

Table Table::without_header() const {
  Table table = *this;
  if (headers_.empty()) return table;
  Rows all(rows() + headers_.size());
  std::ranges::merge(headers_, *rows_, all.begin(), {}, &Cells::Row::number, &Cells::Row::number);
  table.headers_.clear();
  table.has_header_ = false;
  std::ranges::fill(table.names_, "");
  table.index_names();
  table.set_rows(std::move(all));
  return table;
}

std::string quoted_cell(std::string_view cell) {
  size_t end = std::min<size_t>(cell.size(), 80);
  while (end < cell.size() && (cell[end] & 0xc0) == 0x80) ++end;  // not within a character
  return fmt::format("\"{}{}\"", cell.substr(0, end), end < cell.size() ? "..." : "");
}

std::vector<size_t> some_rows(const Table& table, size_t count) {
  std::vector<size_t> rows(std::min(count, table.rows()));
  for (size_t i = 0; i < rows.size(); ++i) rows[i] = i * table.rows() / rows.size();
  return rows;
}

}  // namespace burnish::data
