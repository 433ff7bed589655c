#pragma once

#include <fmt/core.h>

#include <string>

#include "burnish/error.h"

namespace burnish {

std::string vformat_message(fmt::string_view format, fmt::format_args args);

/// fmt::format for an error, a warning or a note. Name options in `format` by their flags: they come out as the caller
/// spells them, such as `lr=` in Python. The arguments stay as they are, so no file's name is taken for a flag.
template <typename... Args>
std::string format_message(fmt::format_string<const Args&...> format, const Args&... args) {
#if FMT_VERSION >= 100000
  return vformat_message(format.get(), fmt::make_format_args(args...));
#else
  return vformat_message(format, fmt::make_format_args(args...));
#endif
}

/// Throws an Error. Write the message as "cause; remedy".
template <typename Exception = Error, typename... Args>
[[noreturn]] void fail(fmt::format_string<const Args&...> format, const Args&... args) {
  throw Exception(format_message(format, args...));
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
