#pragma once

#include <fmt/core.h>

#include <string>

#include "burnish/error.h"

namespace burnish {

/// Throws an Error. Write the message as "cause; remedy".
template <typename Exception = Error, typename... Args>
[[noreturn]] void fail(fmt::format_string<const Args&...> format, const Args&... args) {
  throw Exception(fmt::vformat(format, fmt::make_format_args(args...)));
}

/// Its arguments are evaluated either way: where they cost something, write `if` and `fail`.
template <typename Exception = Error, typename... Args>
void require(bool condition, fmt::format_string<const Args&...> format, const Args&... args) {
  if (!condition) fail<Exception>(format, args...);
}

void warn(const std::string& message);

/// Whether the user has asked to stop.
bool interrupt_requested();
/// Throws Interrupted if so.
void poll_interrupt();

}  // namespace burnish
