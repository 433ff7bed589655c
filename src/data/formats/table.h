// A CSV, TSV or JSON file, as people and spreadsheets save it. It knows nothing of what its cells stand for.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "data/formats/cells.h"
#include "data/formats/listing.h"

namespace burnish::data {

/// By its ending.
bool is_table(const std::filesystem::path& file);
/// Also .txt and .json. Most such files are something else, so they count only where the user names them.
bool may_be_table(const std::filesystem::path& file);

/// Rows and columns count from 0, without the header, titles and empty rows. Copies share their cells and rows.
class Table {
 public:
  /// Throws Error, with the row and the column where there are such. A table has at least one row.
  static Table read(const std::filesystem::path& path, const FileTree& files = {});
  static Table parse(std::string_view bytes, const std::filesystem::path& path);

  const std::filesystem::path& path() const { return path_; }
  size_t rows() const { return rows_->size(); }
  size_t columns() const { return names_.size(); }
  /// Trimmed UTF-8.
  std::string_view cell(size_t row, size_t column) const { return cells_->at((*rows_)[row], column); }
  /// 0 for JSON.
  char separator() const { return cells_->separator; }

  bool has_header() const { return has_header_; }
  /// Whether the names come from a row, and not from the keys of JSON objects.
  bool has_header_row() const { return !headers_.empty(); }
  /// "" where it has none.
  const std::string& name(size_t column) const { return names_[column]; }
  /// The columns that have a cell that is not empty.
  const std::vector<size_t>& filled_columns() const { return filled_columns_; }
  /// By name in any letter case. Throws Error if several have it.
  std::optional<size_t> find_column(const std::string& name) const;
  /// By name, else by number from 1. Throws Error, which lists the columns.
  size_t column(const std::string& name_or_number) const;
  std::vector<size_t> columns(const std::vector<std::string>& names_or_numbers) const;

  /// From 1, as a spreadsheet shows it.
  size_t row_number(size_t row) const { return (*rows_)[row].number; }
  /// For messages: `2 ("label")`; a list of those; and `train.csv, row 7, column 2 ("label")`.
  std::string describe(size_t column) const;
  std::string describe(const std::vector<size_t>& columns) const;
  std::string place(size_t row, size_t column) const;

  Table with_rows(const std::vector<size_t>& rows) const;
  /// Among texts a header can only be guessed. This is for a reader who finds that it was a sample.
  Table without_header() const;

 private:
  using Rows = std::vector<Cells::Row>;

  void take_header(Rows& rows);
  void set_rows(Rows rows);
  void index_names();

  std::filesystem::path path_;
  std::shared_ptr<const Cells> cells_;
  std::shared_ptr<const Rows> rows_;
  /// The header, and the rows that repeat it.
  Rows headers_;
  bool has_header_ = false;
  std::vector<std::string> names_;
  /// Each column behind its folded name, sorted.
  std::shared_ptr<const std::vector<std::pair<std::string, size_t>>> folded_names_;
  std::vector<size_t> filled_columns_;
};

/// A cell for a message: in quotes, and cut short.
std::string quoted_cell(std::string_view cell);

/// Up to `count` rows, spread evenly.
std::vector<size_t> some_rows(const Table& table, size_t count);

}  // namespace burnish::data
