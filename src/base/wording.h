// Parts of messages.
#pragma once

#include <fmt/core.h>
#include <algorithm>
#include <cstdint>
#include <string>
#include <vector>

namespace burnish {

/// "1,234,567"
inline std::string counted(std::int64_t count) {
  return count < 1000 ? std::to_string(count) : fmt::format("{},{:03}", counted(count / 1000), count % 1000);
}

/// "1 image", "2 images"; "2 classes".
inline std::string counted(std::int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", counted(count), noun, count == 1 ? "" : noun.ends_with('s') ? "es" : "s");
}

/// "a, b, c and 4 more"
inline std::string listed(const std::vector<std::string>& items, size_t most = 5, const char* separator = ", ") {
  std::string text;
  for (size_t i = 0; i < std::min(items.size(), most); ++i) text += (i == 0 ? "" : separator) + items[i];
  return items.size() > most ? fmt::format("{} and {} more", text, items.size() - most) : text;
}

}  // namespace burnish
