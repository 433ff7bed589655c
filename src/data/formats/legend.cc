#include "data/formats/legend.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/parse.h"
#include "base/text.h"
#include "data/formats/annotations.h"
#include "data/formats/table.h"
#include "data/formats/text_lines.h"
#include "data/part_names.h"

namespace burnish::data {
namespace {

constexpr const char* kLegendSeparators = ",;:=|\t";

/// A line taken apart: "Sky,128,128,128", "sky:70,130,180::", "128 128 128 Sky", "3: sky" or "sky #4682b4".
struct LegendRow {
  explicit LegendRow(std::string_view line) : has_separators(line.find_first_of(kLegendSeparators) < line.size()) {
    for (std::string_view field : fields_of(line, has_separators ? kLegendSeparators : " ")) {
      if (add_numbers(field)) continue;
      if (field.size() > 2 && field.front() == field.back() && contains("\"'", field.substr(0, 1))) {
        field = field.substr(1, field.size() - 2);
      }
      if (name.empty() || !has_separators) name.append(name.empty() ? "" : " ").append(field);
    }
  }

  bool add_numbers(std::string_view field) {
    std::vector<uint32_t> found;
    for (const std::string_view word : fields_of(field, " \"'()[]")) {
      const bool is_color = word.size() == 7 && word[0] == '#';
      const std::optional<uint32_t> number =
          is_color ? parse_as<uint32_t>(word.substr(1), 16) : parse_as<uint32_t>(word, 10);
      if (!number) return false;
      if (is_color) found.insert(found.end(), {*number >> 16, *number >> 8 & 255});
      found.push_back(is_color ? *number & 255 : *number);
    }
    numbers.insert(numbers.end(), found.begin(), found.end());
    return true;
  }

  bool has_separators;
  std::string name;
  std::vector<uint32_t> numbers;
};

/// Nothing unless all lines but a header have the same form.
std::optional<std::vector<Legend::Entry>> legend_table(const std::vector<TextLine>& lines, const std::string& file) {
  const size_t count = LegendRow(lines.back().text).numbers.size();
  if (count != 1 && count != 3 && count != 4) return std::nullopt;
  std::vector<Legend::Entry> entries;
  for (const TextLine& line : lines) {
    const LegendRow row(line.text);
    const bool is_header = entries.empty() && row.numbers.empty() && (row.has_separators || count > 1);
    if (is_header) continue;
    if (row.numbers.size() != count || row.name.empty()) return std::nullopt;
    const uint32_t value = count == 3 ? entries.size() : row.numbers[0];
    // "10 cents" and "stage 1" are names.
    if (count == 1 && !row.has_separators && (value != entries.size() || !line.text.ends_with(row.name))) {
      return std::nullopt;
    }
    const uint32_t* rgb = count > 1 ? &row.numbers[count - 3] : nullptr;
    require(value < kMaxAnnotatedClasses && (rgb == nullptr || (rgb[0] | rgb[1] | rgb[2]) < 256),
            "{}, line {}: a number is too large; keep colors up to 255, and classes below {}", file, line.number,
            kMaxAnnotatedClasses);
    entries.push_back({row.name, static_cast<int>(value)});
    if (rgb != nullptr) entries.back().color = rgb[0] << 16 | rgb[1] << 8 | rgb[2];
  }
  return entries;
}

}  // namespace

std::vector<std::string> Legend::names() const {
  std::vector<std::string> result;
  for (const Entry& entry : entries) {
    while (std::ssize(result) <= entry.value) result.push_back(std::to_string(result.size()));
    result[entry.value] = entry.name;
  }
  return result;
}

bool is_legend(const std::filesystem::path& file) {
  const std::string ending = lower_case(file.extension().string());
  if (is_one_of(ending, {".names", ".labels"})) return true;
  if (!is_one_of(ending, {".txt", ".csv", ".tsv"})) return false;
  std::string name;
  for (const std::string& word : words_of(file.stem().string())) name += word;
  // labels.csv would list photos.
  return name.starts_with("classdict") || name.starts_with("labelclassdict") ||
         (name == "labels" && ending == ".txt") ||
         is_one_of(name, {"classes", "classnames", "classlist", "classcolors", "labelmap", "labelnames", "labelcolors",
                          "colormap", "codes"});
}

Legend read_legend(const std::filesystem::path& file, const FileTree& tree) {
  constexpr size_t kMostMegabytes = 16;
  Legend legend{file.string()};
  TextLines source(read_text(file, tree, kMostMegabytes));
  std::vector<TextLine> lines;
  while (const std::optional<TextLine> line = source.next()) {
    if (line->text.starts_with("# ") || fields_of(line->text, ",;\"").empty()) continue;
    require(lines.size() < kMaxAnnotatedClasses, "{} has over {} lines; write one class name a line", legend.file,
            kMaxAnnotatedClasses);
    lines.push_back(*line);
  }
  if (lines.empty()) return legend;
  if (auto table = legend_table(lines, legend.file)) {
    legend.entries = std::move(*table);
  } else {
    // labelme starts its list with a name for what is void.
    const std::string first = lower_case(lines[0].text);
    if (first == "__ignore__" || (is_table(file) && is_one_of(first, {"name", "class", "label"}))) {
      lines.erase(lines.begin());
    }
    for (const TextLine& line : lines)
      legend.entries.push_back({std::string(line.text), static_cast<int>(legend.entries.size())});
  }
  std::set<int> values;
  std::set<uint32_t> colors;
  for (const Legend::Entry& entry : legend.entries) {
    require(values.insert(entry.value).second && (!entry.color || colors.insert(*entry.color).second),
            "{} gives \"{}\" the value or the color of an earlier class; give each its own", legend.file, entry.name);
  }
  return legend;
}

}  // namespace burnish::data
