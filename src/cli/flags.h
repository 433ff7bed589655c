// How a command declares its arguments. parser.cc alone knows the library that parses them.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "burnish/tensor.h"

namespace burnish::cli {

/// A command line that makes no sense, whatever the files hold.
class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Each throws UsageError unless the whole text is such a value.
void parse(std::string_view text, int& result);
void parse(std::string_view text, std::int64_t& result);
void parse(std::string_view text, std::uint64_t& result);
void parse(std::string_view text, double& result);
void parse(std::string_view text, std::string& result);
void parse(std::string_view text, std::filesystem::path& result);

template <typename T>
T parse(std::string_view text);

template <typename T>
void parse(std::string_view text, std::optional<T>& result) {
  result = parse<T>(text);
}

/// Each use of the flag adds one.
template <typename T>
void parse(std::string_view text, std::vector<T>& result) {
  result.push_back(parse<T>(text));
}

template <typename T>
T parse(std::string_view text) {
  T result{};
  parse(text, result);
  return result;
}

/// The parts between any of the separators.
std::vector<std::string_view> split(std::string_view text, std::string_view separators);
/// The text before and after the last `separator`; `form` shows what is expected.
std::pair<std::string_view, std::string_view> split_pair(std::string_view text, char separator, std::string_view form);
/// "1x3x224x224"
Shape parse_shape(std::string_view text);

struct Flag {
  /// "-o,--output"; or the name of a positional argument, such as "MODEL".
  std::string names;
  /// What the value is called in the help; "" for a switch. "a|b|c" also limits it to those words.
  std::string value;
  std::string help;
  /// Called for each value, or once for a switch.
  std::function<void(std::string_view)> set;
  std::string group;
  bool required = false;
  /// A positional argument that takes all that remain; or an option whose numbers may come as separate words.
  bool many = false;
};

class Flags {
 public:
  /// The heading of the options that follow.
  void group(std::string title) { group_ = std::move(title); }

  Flag& add(std::string names, std::string value, std::string help, std::function<void(std::string_view)> set);

  template <typename T>
  Flag& option(std::string names, std::string value, T& target, std::string help) {
    return add(names, value, help, [&target](std::string_view text) { parse(text, target); });
  }

  /// An integer of at least `least`.
  template <typename T>
  Flag& count(std::string names, int least, T& target, std::string help) {
    return add(names, "N", help, [&target, least](std::string_view text) { target = parse_count(text, least); });
  }

  template <typename T>
  Flag& toggle(std::string names, T& target, std::string help, bool value = true) {
    return add(names, "", help, [&target, value](std::string_view) { target = value; });
  }

  /// Numbers separated by commas or spaces.
  void numbers(std::string names, std::string value, std::vector<double>& target, std::string help);
  void path(std::string name, std::filesystem::path& target, std::string help);

  const std::vector<Flag>& all() const { return flags_; }

 private:
  static int parse_count(std::string_view text, int least);

  std::string group_ = "Options";
  std::vector<Flag> flags_;
};

}  // namespace burnish::cli
