#pragma once

#include <charconv>
#include <optional>
#include <string_view>

namespace burnish {

/// Nothing unless all of the text is a number that fits T. An integer may be given its base.
template <typename T>
std::optional<T> parse_as(std::string_view text, auto... base) {
  T value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value, base...);
  return error == std::errc() && end == text.data() + text.size() ? std::optional(value) : std::nullopt;
}

}  // namespace burnish
