// RFC 4180, in UTF-8 with the byte order mark without which Excel assumes the system's code page.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/json.h"
#include "base/parse.h"
#include "base/text.h"
#include "cli/answer_writers.h"

namespace burnish::cli {
namespace {

using Cells = std::vector<std::string>;
using AnswerKind = tasks::Answer::Kind;

/// Whether a spreadsheet could compute the cell. A negative number is only itself.
bool may_be_formula(std::string_view cell) {
  const size_t start = cell.find_first_not_of(' ');
  if (start == cell.npos || !contains("=+-@\t\r\n", cell.substr(start, 1))) return false;
  return !std::isfinite(parse_as<double>(cell).value_or(NAN));
}

std::string csv_field(std::string cell) {
  // Bytes that are not UTF-8 become what they become in JSON.
  if (std::ranges::any_of(cell, [](unsigned char byte) { return byte > 127; })) {
    cell = Json::parse(json_line(cell)).get<std::string>();
  }
  if (may_be_formula(cell)) cell.insert(0, 1, '\'');
  // Whichever separator a spreadsheet is set to, it must not start a new cell inside this one.
  if (cell.find_first_of("\",;\t\r\n") == cell.npos) return cell;
  std::string quoted = "\"";
  for (const char c : cell) quoted.append(c == '"' ? 2 : 1, c);
  return quoted + '"';
}

/// The fewest digits that give the model's number back. One that is not finite is an empty cell, as it is null in JSON.
std::string value_cell(double value) {
  if (!std::isfinite(value)) return "";
  const auto narrow = static_cast<float>(value);
  return narrow == value ? fmt::format("{}", narrow) : fmt::format("{}", value);
}

std::string probability_cell(const Prediction& prediction) {
  return value_cell(static_cast<float>(prediction.probability));
}

Cells column_names(const tasks::Answer& example) {
  if (example.kind == AnswerKind::Labels) return {"labels", "probabilities"};
  if (example.kind == AnswerKind::Boxes) return {"label", "probability", "left", "top", "right", "bottom"};
  if (example.kind == AnswerKind::Mask) return {"label", "share"};
  Cells names;
  for (int64_t i = 0; i < example.vector.size(); ++i) names.push_back(fmt::format("embedding_{}", i));
  for (const Prediction& one : example.predictions) {
    const std::string rank = names.empty() ? "" : fmt::format("_{}", names.size() / 2 + 1);
    if (example.kind == AnswerKind::Numbers) {
      names.push_back(one.label);
    } else {
      names.insert(names.end(), {"label" + rank, "probability" + rank});
    }
  }
  return names;
}

Cells answer_cells(const tasks::Answer& answer) {
  if (answer.is_below_threshold) return {};
  Cells cells;
  if (answer.vector) std::ranges::transform(answer.vector.values<float>(), std::back_inserter(cells), value_cell);
  for (const Prediction& one : answer.predictions) {
    if (answer.kind == AnswerKind::Numbers) {
      cells.push_back(value_cell(one.value.value_or(NAN)));
    } else if (answer.kind == AnswerKind::Ranking || cells.empty()) {
      cells.insert(cells.end(), {one.label, probability_cell(one)});
    } else {
      cells[0] += '|' + one.label;
      cells[1] += '|' + probability_cell(one);
    }
  }
  return cells;
}

/// An input without any box keeps an empty row.
std::vector<Cells> answer_rows(const tasks::Answer& answer) {
  const bool has_row_for_each = answer.kind == AnswerKind::Boxes || answer.kind == AnswerKind::Mask;
  if (!has_row_for_each || answer.predictions.empty()) return {answer_cells(answer)};
  std::vector<Cells> rows;
  for (const Prediction& one : answer.predictions) {
    rows.push_back({one.label, probability_cell(one)});
    if (!one.box) continue;
    for (const double edge : *one.box) rows.back().push_back(value_cell(static_cast<float>(edge)));
  }
  return rows;
}

class CsvWriter final : public recipe::Sink {
 public:
  CsvWriter(Write write, char separator) : write_(std::move(write)), separator_(separator) {}

  void start(const tasks::Answer& example) override {
    const Cells names = column_names(example);
    width_ = names.size();
    write_("\xef\xbb\xbf" + row("input", names, "error"));
  }

  void add(std::span<const recipe::Reply> replies) override {
    std::string text;
    for (const recipe::Reply& reply : replies) {
      for (const Cells& cells : answer_rows(reply.answer)) text += row(reply.input, cells, reply.error);
    }
    write_(text);
  }

 private:
  std::string row(const std::string& input, Cells cells, const std::string& error) const {
    cells.resize(width_);
    std::string line = csv_field(input);
    for (std::string& cell : cells) line += separator_ + csv_field(std::move(cell));
    return line + separator_ + csv_field(error) + "\r\n";
  }

  Write write_;
  char separator_;
  size_t width_ = 0;
};

}  // namespace

std::unique_ptr<recipe::Sink> csv_writer(Write write, char separator) {
  return std::make_unique<CsvWriter>(std::move(write), separator);
}

}  // namespace burnish::cli
