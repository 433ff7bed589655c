#include "cli/flags.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>

namespace burnish::cli {
namespace {

[[noreturn]] void refuse(std::string_view text, std::string_view expected) {
  throw UsageError(fmt::format("expected {}, not \"{}\"", expected, text));
}

template <typename T>
void parse_number(std::string_view text, std::string_view expected, T& result) {
  const char* const last = text.data() + text.size();
  const auto [end, problem] = std::from_chars(text.data(), last, result);
  if (problem == std::errc::result_out_of_range) refuse(text, "a number nearer to 1");
  if (problem != std::errc() || end != last) refuse(text, expected);
}

}  // namespace

void parse(std::string_view text, int& result) { parse_number(text, "a whole number", result); }
void parse(std::string_view text, std::int64_t& result) { parse_number(text, "a whole number", result); }
void parse(std::string_view text, std::uint64_t& result) { parse_number(text, "a whole number from 0 up", result); }
void parse(std::string_view text, double& result) { parse_number(text, "a number such as 0.01", result); }
void parse(std::string_view text, std::string& result) { result = text; }

void parse(std::string_view text, std::filesystem::path& result) {
  if (text.empty()) refuse(text, "a path");
  result = text;
}

std::vector<std::string_view> split(std::string_view text, std::string_view separators) {
  std::vector<std::string_view> parts;
  for (size_t start = 0, end = 0; start < text.size(); start = end + 1) {
    end = std::min(text.find_first_of(separators, start), text.size());
    if (end > start) parts.push_back(text.substr(start, end - start));
  }
  return parts;
}

std::pair<std::string_view, std::string_view> split_pair(std::string_view text, char separator, std::string_view form) {
  const size_t place = text.rfind(separator);
  if (place == text.npos) refuse(text, form);
  return {text.substr(0, place), text.substr(place + 1)};
}

Shape parse_shape(std::string_view text) {
  Shape shape;
  for (const std::string_view size : split(text, "xX, ")) {
    if (size.find_first_not_of("0123456789") != size.npos) refuse(text, "sizes joined by x");
    parse(size, shape);
  }
  return shape;
}

Flag& Flags::add(std::string names, std::string value, std::string help, std::function<void(std::string_view)> set) {
  flags_.push_back({std::move(names), std::move(value), std::move(help), std::move(set), group_});
  return flags_.back();
}

void Flags::numbers(std::string names, std::string value, std::vector<double>& target, std::string help) {
  const auto set = [&target](std::string_view text) {
    target.clear();
    for (const std::string_view number : split(text, ", ")) parse(number, target);
    if (target.empty()) refuse(text, "numbers");
  };
  add(std::move(names), std::move(value), std::move(help), set).many = true;
}

void Flags::path(std::string name, std::filesystem::path& target, std::string help) {
  option(std::move(name), "PATH", target, std::move(help)).required = true;
}

int Flags::parse_count(std::string_view text, int least) {
  const int count = parse<int>(text);
  if (count < least) refuse(text, fmt::format("{} or more", least));
  return count;
}

}  // namespace burnish::cli
