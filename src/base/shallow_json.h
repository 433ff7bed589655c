// JSON from strangers. The library copies, compares and prints by recursion, so the depth needs a limit. Its callback
// could set one, but with that a list of objects takes quadratic time.
#pragma once

#include <algorithm>
#include <string_view>

#include "base/json.h"

namespace burnish {

constexpr int kMaxJsonDepth = 16;

/// Whether no more than kMaxJsonDepth lists and objects lie inside each other.
inline bool is_shallow_json(std::string_view text) {
  int64_t depth = 0;
  bool is_in_string = false;
  for (size_t i = 0; i < text.size() && depth <= kMaxJsonDepth; ++i) {
    const char c = text[i];
    if (c == '\\') ++i;
    if (c == '"') is_in_string = !is_in_string;
    if (!is_in_string) depth += c == '[' || c == '{' ? 1 : c == ']' || c == '}' ? -1 : 0;
  }
  return depth <= kMaxJsonDepth;
}

/// Null if the text is no JSON, or too deep.
inline Json shallow_json(std::string_view text) {
  Json json = is_shallow_json(text) ? Json::parse(text, nullptr, false) : Json();
  if (json.is_discarded()) json = nullptr;
  return json;
}

/// The library's own conversion is undefined for a number such as 1e46.
inline int64_t json_integer(const Json& number) {
  return static_cast<int64_t>(std::clamp<double>(number.get<double>(), INT32_MIN, INT32_MAX));
}

}  // namespace burnish
