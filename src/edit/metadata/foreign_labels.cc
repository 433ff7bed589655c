#include "edit/metadata/foreign_labels.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <iterator>
#include <sstream>

#include "base/shallow_json.h"
#include "base/text.h"
#include "onnx/config_files.h"

namespace burnish::edit {
namespace {

bool is_one_of_keys(const std::string& key, std::initializer_list<std::string_view> keys) {
  return is_one_of(lower_case(key), keys);
}

/// OpenVINO's Model API has spaces between the names, and _ for those within them.
constexpr std::string_view kModelApiLabels = "model_info labels";

std::vector<std::string> words_between_spaces(const std::string& text) {
  std::istringstream words(text);
  return {std::istream_iterator<std::string>(words), {}};
}

std::string with_spaces_between(std::vector<std::string> names) {
  for (std::string& name : names) std::ranges::replace(name, ' ', '_');
  return fmt::format("{}", fmt::join(names, " "));
}

bool lists_classes(const std::string& key) {
  return is_one_of_keys(key, {"names", "class_names", "classes", "labels", "class_labels", "label_names", "categories",
                              "id2label", "idx_to_class"});
}

std::string_view without_spaces_around(std::string_view text) {
  const size_t first = text.find_first_not_of(" \t\r\n");
  return first == text.npos ? "" : text.substr(first, text.find_last_not_of(" \t\r\n") - first + 1);
}

/// Python's repr of a list or a dictionary, as JSON. It differs in its quotes, its escapes and its bare keys.
std::string python_as_json(std::string_view text) {
  std::string json;
  char quote = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (quote != 0 && c == '\\' && i + 1 < text.size()) {
      const char escaped = text[++i];
      json += escaped == '\'' ? "'" : escaped == 'x' ? "\\u00" : std::string{c, escaped};
    } else if (quote != 0) {
      json += c == quote ? "\"" : c == '"' ? "\\\"" : std::string(1, c);
      if (c == quote) quote = 0;
    } else if (c == '\'' || c == '"') {
      json += '"';
      quote = c;
    } else if (c >= '0' && c <= '9') {
      const size_t end = std::min(text.find_first_not_of("0123456789", i), text.size());
      json += fmt::format("\"{}\"", text.substr(i, end - i));
      i = end - 1;
    } else {
      json += c == '(' ? '[' : c == ')' ? ']' : c;
    }
  }
  return json;
}

/// A list, a dictionary by index, or names between commas or line ends. Empty if the text is none of those.
std::vector<std::string> parse_class_names(std::string_view text) {
  text = without_spaces_around(text);
  std::vector<std::string> names;
  if (text.find_first_of("[{(") != 0) {
    const char separator = text.find('\n') != text.npos ? '\n' : ',';
    for (size_t start = 0, end = 0; end < text.size(); start = end + 1) {
      end = std::min(text.find(separator, start), text.size());
      names.emplace_back(without_spaces_around(text.substr(start, end - start)));
    }
    return names.size() > 1 ? names : std::vector<std::string>();
  }
  const Json json = shallow_json(python_as_json(text));
  for (size_t index = 0; json.is_structured() && index < json.size(); ++index) {
    const auto name = json.is_array() ? json.begin() + index : json.find(std::to_string(index));
    if (name == json.end() || !name->is_string()) return {};
    names.push_back(*name);
  }
  return names;
}

std::string quoted_name(const std::string& name, bool as_python) {
  const std::string json = nlohmann::json(name).dump();
  if (!as_python) return json;
  std::string python = "'";
  for (const char c : std::string_view(json).substr(1, json.size() - 2))
    python += c == '\'' ? "\\'" : std::string(1, c);
  return python + "'";
}

/// `names` in the notation of `old`.
std::string format_class_names(const std::vector<std::string>& names, std::string_view old, bool by_name) {
  old = without_spaces_around(old);
  const char separator = old.find('\n') != old.npos ? '\n' : ',';
  const auto holds_separator = [&](const std::string& name) { return name.find(separator) != name.npos; };
  if (old.find_first_of("[{(") != 0 && std::ranges::none_of(names, holds_separator)) {
    return fmt::format("{}", fmt::join(names, std::string(1, separator)));
  }
  const bool is_dictionary = old.starts_with('{');
  const bool as_python = !nlohmann::json::accept(old);
  std::vector<std::string> entries;
  for (const std::string& name : names) {
    const std::string quoted = quoted_name(name, as_python), index = std::to_string(entries.size());
    entries.push_back(!is_dictionary ? quoted
                      : by_name      ? quoted + ": " + index
                                     : (as_python ? index : quoted_name(index, false)) + ": " + quoted);
  }
  return fmt::format("{}{}{}", is_dictionary ? '{' : '[', fmt::join(entries, ", "), is_dictionary ? '}' : ']');
}

}  // namespace

std::vector<std::string> foreign_labels(const onnx::Model& model) {
  for (const auto& [key, value] : model.metadata) {
    if (key == kModelApiLabels && !without_spaces_around(value).empty()) return words_between_spaces(value);
    if (!lists_classes(key)) continue;
    if (std::vector<std::string> names = parse_class_names(value); !names.empty()) return names;
  }
  return model.config ? model.config->labels : std::vector<std::string>();
}

void update_foreign_labels(onnx::Model& model, const std::vector<std::string>& names) {
  for (auto& [key, value] : model.metadata) {
    const bool is_count = !value.empty() && value.find_first_not_of("0123456789") == value.npos;
    if (is_count && is_one_of_keys(key, {"nc", "num_classes", "n_classes", "num_labels", "classes"})) {
      value = std::to_string(names.size());
    } else if (is_one_of_keys(key, {"label2id", "class_to_idx"}) && without_spaces_around(value).starts_with('{')) {
      value = format_class_names(names, value, true);
    } else if (key == kModelApiLabels) {
      value = with_spaces_between(names);
    } else if (lists_classes(key)) {
      const std::vector<std::string> old = parse_class_names(value);
      if (!old.empty() && old != names) value = format_class_names(names, value, false);
    }
  }
}

}  // namespace burnish::edit
