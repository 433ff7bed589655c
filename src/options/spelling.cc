#include "options/spelling.h"

#include <algorithm>
#include <cctype>

#include "base/text.h"
#include "burnish/optimize.h"
#include "burnish/predict.h"
#include "burnish/quantize.h"
#include "burnish/train.h"
#include "options/parsing.h"
#include "options/rows.h"

namespace burnish::options {
namespace {

/// A flag, a number, a name, or a field of a format.
std::string_view first_word(std::string_view text) {
  if (text.starts_with('{')) return text.substr(0, text.find('}') + 1);
  const std::string_view word = text.substr(0, text.find_first_of(" ,;:(){"));
  return word.substr(0, word.size() - word.ends_with('.'));
}

/// The word as Python writes it, or "" if it is no value of this row.
std::string python_value(const Row& row, std::string_view word) {
  if (word.empty()) return "";
  if (word[0] != '{' && std::isdigit(word[0]) == 0 && std::ranges::count(split(row.placeholder, "|"), word) == 0)
    return "";
  std::string value(word);
  if (const size_t times = value.find('x'); row.placeholder == "HxW" && times != value.npos) {
    return "(" + value.replace(times, 1, ", ") + ")";
  }
  const bool is_text = !row.choices.empty() || std::holds_alternative<std::optional<std::string>*>(row.field);
  return is_text ? '"' + value + '"' : value;
}

}  // namespace

std::string with_keywords(std::string_view text) {
  if (!contains(text, "--")) return std::string(text);
  TrainOptions train;
  PredictOptions predict;
  OptimizeOptions optimize;
  QuantizeOptions quantize;
  std::filesystem::path output;
  Table table = table_of(train);
  add_rows(table, predict);
  add_rows(table, optimize);
  add_rows(table, quantize);
  table.add("output", &output, "");

  std::string result;
  for (size_t start = text.find("--"); start != text.npos; start = text.find("--")) {
    result += text.substr(0, start);
    const std::string_view flag = first_word(text.substr(start));
    text.remove_prefix(start + flag.size());
    const auto row =
        std::ranges::find_if(table.rows, [&](const Row& one) { return flag == one.flag || flag == one.off_flag; });
    if (row == table.rows.end()) {
      result += flag;
    } else if (row->is_switch()) {
      result += row->keyword() + (flag == row->flag ? "=True" : "=False");
    } else {
      const std::string_view word = text.starts_with(' ') ? first_word(text.substr(1)) : "";
      const std::string value = python_value(*row, word);
      result += row->keyword() + "=" + value;
      if (!value.empty()) text.remove_prefix(1 + word.size());
    }
  }
  return result.append(text);
}

}  // namespace burnish::options
