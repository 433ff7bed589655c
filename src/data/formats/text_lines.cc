#include "data/formats/text_lines.h"

#include <iconv.h>
#include <utf8proc.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "base/error.h"
#include "base/text.h"
#include "data/formats/cells.h"

namespace burnish::data {
namespace {

std::string from_utf16(std::string_view bytes, const std::string& origin) {
  const std::unique_ptr<void, decltype(&iconv_close)> converter(iconv_open("UTF-8", "UTF-16"), iconv_close);
  std::string text(bytes.size() / 2 * 3, '\0');
  char* source = const_cast<char*>(bytes.data());
  char* target = text.data();
  size_t left = bytes.size(), room = text.size();
  iconv(converter.get(), &source, &left, &target, &room);
  require(left == 0, "{} is cut off or no UTF-16 text; save it again, in UTF-8", origin);
  text.resize(text.size() - room);
  return text;
}

}  // namespace

std::string_view text_in(std::string_view bytes, std::string& converted, const std::string& origin) {
  if (bytes.starts_with("\xff\xfe") || bytes.starts_with("\xfe\xff")) bytes = converted = from_utf16(bytes, origin);
  // DOS ends a file with Ctrl-Z.
  if (bytes.ends_with('\x1a')) bytes.remove_suffix(1);
  return without_byte_order_mark(bytes);
}

void require_utf8(std::string_view text, const std::string& origin, std::string_view remedy) {
  const auto* bytes = reinterpret_cast<const utf8proc_uint8_t*>(text.data());
  for (size_t at = 0; at < text.size();) {
    utf8proc_int32_t code = bytes[at];
    const utf8proc_ssize_t length = code < 0x80 ? 1 : utf8proc_iterate(bytes + at, std::ssize(text) - at, &code);
    if (length < 0 || code == 0) {
      size_t line = 0, column = 0;
      for (std::string_view before = text.substr(0, at + 1); !before.empty(); ++line) column = take_line(before).size();
      fail("{}, line {}, byte {}: this is not UTF-8 text; {}", origin, line, column, remedy);
    }
    at += length;
  }
}

std::string read_text(const std::filesystem::path& file, const FileTree& tree, size_t most_megabytes) {
  const size_t most_bytes = most_megabytes << 20;
  std::string bytes = tree.start(file, most_bytes + 1);
  require(bytes.size() <= most_bytes, "{} is over the limit of {} MB for such a file; use a smaller one", file.native(),
          most_megabytes);
  std::string converted;
  return std::string(text_in(bytes, converted, file.string()));
}

std::optional<TextLine> TextLines::next() {
  for (std::string_view rest = std::string_view(text_).substr(taken_bytes_); !rest.empty();) {
    const std::string_view line = trimmed(take_line(rest));
    taken_bytes_ = text_.size() - rest.size();
    if (++taken_lines_ % 4096 == 0) poll_interrupt();
    if (!line.empty()) return TextLine{taken_lines_, line};
  }
  return std::nullopt;
}

std::vector<std::string_view> fields_of(std::string_view text, std::string_view separators) {
  std::vector<std::string_view> fields;
  for (size_t start = 0, end = 0; start < text.size(); start = end + 1) {
    end = std::min(text.find_first_of(separators, start), text.size());
    const std::string_view field = trimmed(text.substr(start, end - start));
    if (!field.empty()) fields.push_back(field);
  }
  return fields;
}

std::optional<double> parse_coordinate(std::string_view text) {
  std::string number(trimmed(text));
  std::ranges::replace(number, ',', '.');
  double value = 0;
  const char* end = number.data() + number.size();
  const auto [stop, error] = std::from_chars(number.data() + (number.starts_with('+') ? 1 : 0), end, value);
  return error == std::errc() && stop == end && std::abs(value) < 1e8 ? std::optional(value) : std::nullopt;
}

}  // namespace burnish::data
