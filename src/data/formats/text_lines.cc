#include "data/formats/text_lines.h"

#include <iconv.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "base/error.h"
#include "base/text.h"
#include "data/formats/cells.h"

namespace burnish::data {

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

std::string read_text(const std::filesystem::path& file, const FileTree& tree, size_t most_megabytes) {
  const size_t most_bytes = most_megabytes << 20;
  std::string bytes = tree.start(file, most_bytes + 1);
  require(bytes.size() <= most_bytes, "{} is over the limit of {} MB for such a file; use a smaller one", file.native(),
          most_megabytes);
  if (bytes.starts_with("\xff\xfe") || bytes.starts_with("\xfe\xff")) bytes = from_utf16(bytes, file.string());
  // DOS ends a file with Ctrl-Z.
  if (bytes.ends_with('\x1a')) bytes.pop_back();
  bytes.erase(0, bytes.size() - without_byte_order_mark(bytes).size());
  return bytes;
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
