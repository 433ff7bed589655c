#include <csv.h>

#include <algorithm>
#include <exception>
#include <map>
#include <optional>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "data/formats/cells.h"
#include "data/formats/table_numbers.h"
#include "data/formats/text_lines.h"

namespace burnish::data {
namespace {

/// libcsv, fed a row at a time, so that a stray quote can be kept from swallowing the rows after it.
class CsvParser {
 public:
  enum class Quotes { Strict, Lenient, Literal };

  CsvParser(Cells& cells, Quotes quotes) : cells_(cells) {
    csv_init(&parser_, CSV_REPALL_NL | (quotes == Quotes::Strict ? CSV_STRICT : 0));
    csv_set_delim(&parser_, cells.separator);
    csv_set_blk_size(&parser_, 1 << 20);
    if (quotes == Quotes::Literal) csv_set_quote(&parser_, 0);  // the text has no NUL
  }
  ~CsvParser() { csv_free(&parser_); }
  CsvParser(const CsvParser&) = delete;
  CsvParser& operator=(const CsvParser&) = delete;

  /// Opens a row with the cells at the start of `text`. Returns their bytes, or 0 if the quotes are amiss.
  size_t read_row(std::string_view text) {
    cells_.discard_open_row();
    has_ended_ = false;
    bool is_sound = true;
    std::string_view rest = text;
    if (!rest.empty()) is_sound = feed(take_line(rest));
    // libcsv would gather the rest of the file before it misses the closing quote.
    if (is_sound && !has_ended_ && !rest.empty()) is_sound = contains(rest, "\"");
    while (is_sound && !has_ended_ && !rest.empty()) is_sound = feed(take_line(rest));
    if (is_sound && !has_ended_) is_sound = feed("\n");
    csv_fini(&parser_, nullptr, nullptr, nullptr);
    return is_sound && has_ended_ ? text.size() - rest.size() : 0;
  }

 private:
  bool feed(std::string_view bytes) {
    const auto on_cell = [](void* cell, size_t size, void* parser) {
      auto& self = *static_cast<CsvParser*>(parser);
      try {
        self.cells_.add({static_cast<const char*>(cell), size});
      } catch (...) {
        self.failure_ = std::current_exception();  // it must not pass through C
      }
    };
    const auto on_row = [](int /*terminator*/, void* parser) { static_cast<CsvParser*>(parser)->has_ended_ = true; };
    const size_t parsed = csv_parse(&parser_, bytes.data(), bytes.size(), on_cell, on_row, this);
    if (failure_) std::rethrow_exception(failure_);
    if (csv_error(&parser_) > CSV_EPARSE) throw std::bad_alloc();
    return parsed == bytes.size();
  }

  Cells& cells_;
  csv_parser parser_{};
  bool has_ended_ = false;
  std::exception_ptr failure_;
};

/// Whether what passes for one row with a quoted line break is several rows, each with all of its tabs.
bool joins_whole_rows(std::string_view row) {
  const auto tabs = std::ranges::count(take_line(row), '\t');
  if (row.empty() || tabs == 0) return false;
  while (!row.empty()) {
    const std::string_view line = take_line(row);
    if (!trimmed(line).empty() && std::ranges::count(line, '\t') != tabs) return false;
  }
  return true;
}

/// How often each width comes up in the first rows, and how many rows of one cell come before all others.
struct RowWidths {
  std::map<size_t, int> counts;
  int titles = 0;
};

RowWidths first_row_widths(std::string_view text, char separator) {
  Cells cells;
  cells.separator = separator;
  CsvParser strict(cells, CsvParser::Quotes::Strict);
  CsvParser lenient(cells, CsvParser::Quotes::Lenient);
  RowWidths widths;
  for (int row = 0; row < 200 && !text.empty(); ++row) {
    std::string_view rest = text;
    const std::string_view line = take_line(rest);
    const size_t bytes = strict.read_row(text);
    if (bytes == 0) lenient.read_row(line);
    const size_t width = bytes == 0 && separator == '\t' ? std::ranges::count(line, '\t') + 1 : cells.open_width();
    text.remove_prefix(bytes > 0 ? bytes : line.size());
    if (trimmed(line).empty()) continue;
    ++(width <= 1 && widths.counts.empty() ? widths.titles : widths.counts[width]);
  }
  return widths;
}

/// The commonest count of tabs between the cells of the first rows.
int64_t usual_tabs(std::string_view text) {
  const std::map<size_t, int> counts = first_row_widths(text, '\t').counts;
  const auto usual = std::ranges::max_element(counts, {}, [](const auto& entry) { return entry.second; });
  return usual == counts.end() ? 0 : static_cast<int64_t>(usual->first) - 1;
}

/// Whether prose would not have this mark there: it has a space after it, or digits around it as in 1,200.
bool has_bare_mark(std::string_view line, char mark) {
  const auto is_digit = [&](size_t at) { return line[at] >= '0' && line[at] <= '9'; };
  for (size_t at = 1; at + 1 < line.size(); ++at) {
    if (line[at] == mark && line[at + 1] != ' ' && !(is_digit(at - 1) && is_digit(at + 1))) return true;
  }
  return false;
}

/// Lines of prose have commas too, and a stray tab. Only a table has as many in each line, and nearly always bare.
bool is_punctuation(std::string_view text, char mark, const RowWidths& widths) {
  int rows = 0, alike = 0;
  for (const auto& [width, count] : widths.counts) rows += count, alike = std::max(alike, count);
  if (mark == '\t') return 2 * alike <= rows;
  if (alike < rows || widths.titles > 0) return true;
  const auto is_tabular = [](std::string_view cell) {
    return looks_like_number(cell) || is_one_of(lower_case(cell), {"text", "label", "class", "target"});
  };
  int bare = 0;
  for (int row = 0; row < rows && !text.empty();) {
    const std::string_view line = trimmed(take_line(text));
    if (line.empty()) continue;
    if (++row == 1 && std::ranges::all_of(fields_of(line, {&mark, 1}), is_tabular)) return false;
    bare += has_bare_mark(line, mark) ? 1 : 0;
  }
  return 2 * bare <= rows;
}

/// The one that gives the most rows one width. The comma loses a tie, since it is also a decimal mark.
char find_separator(std::string_view text, bool may_be_lines) {
  char best = kNoSeparator;
  int most = 0;
  for (const char separator : {'\t', ';', '|', ','}) {
    const RowWidths widths = first_row_widths(text, separator);
    if (may_be_lines && is_punctuation(text, separator, widths)) continue;
    int alike = 0, divided = 0, whole = 0;
    for (const auto& [width, count] : widths.counts) {
      (width > 1 ? divided : whole) += count;
      if (width > 1) alike = std::max(alike, count);
    }
    whole += divided > 1 ? std::max(0, widths.titles - 10) : widths.titles;
    if (divided > whole && alike > most) best = separator, most = alike;
  }
  return best;
}

}  // namespace

Cells parse_csv(std::string_view text, const std::string& origin, bool may_be_lines) {
  Cells cells(text.size());
  uint32_t number = 1;
  std::string_view rest = text;
  std::string first = lower_case(take_line(rest).substr(0, 16));
  std::erase_if(first, [](char c) { return c == '"' || c == '\r' || c == '\n'; });
  if (first.size() == 5 && first.starts_with("sep=")) {
    cells.separator = first[4];
    text = rest;
    ++number;
  } else {
    cells.separator = find_separator(text, may_be_lines);
  }

  CsvParser strict(cells, CsvParser::Quotes::Strict);
  CsvParser lenient(cells, CsvParser::Quotes::Lenient);
  CsvParser literal(cells, CsvParser::Quotes::Literal);
  const bool may_be_unquoted = cells.separator == '\t' || cells.separator == kNoSeparator;
  const bool is_lines = may_be_lines && cells.separator == kNoSeparator;
  const int64_t tabs = cells.separator == '\t' ? usual_tabs(text) : 0;
  // A quote that opens one text and another that closes the next would make one cell of both.
  const auto joins_cells = [&](std::string_view row) {
    return std::cmp_less_equal(cells.open_width(), tabs) && std::ranges::count(take_line(row), '\t') == tabs;
  };
  for (; !text.empty(); ++number) {
    size_t bytes = is_lines ? 0 : strict.read_row(text);
    if (bytes == 0 || (cells.separator == '\t' && (joins_whole_rows(text.substr(0, bytes)) || joins_cells(text)))) {
      rest = text;
      bytes = (may_be_unquoted ? literal : lenient).read_row(take_line(rest));
    }
    require(bytes > 0, "{}, row {}, column {}: a quote is not closed; close it, and double each quote within the cell",
            origin, number, cells.open_width() + 1);
    cells.close_row(number);
    text.remove_prefix(bytes);
  }
  return cells;
}

}  // namespace burnish::data
