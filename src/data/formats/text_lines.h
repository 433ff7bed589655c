// Small text files, as editors on any system save them.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "data/formats/listing.h"

namespace burnish::data {

/// A file's bytes without a byte order mark. UTF-16 is `converted`, and the result then lies there.
std::string_view text_in(std::string_view bytes, std::string& converted, const std::string& origin);

/// Throws Error, which names the line and ends in the `remedy`. A NUL is no text.
void require_utf8(std::string_view text, const std::string& origin, std::string_view remedy);

/// Without a byte order mark, and converted if it is UTF-16. Throws Error for a larger file.
std::string read_text(const std::filesystem::path& file, const FileTree& tree, size_t most_megabytes = 256);

struct TextLine {
  /// From 1.
  int64_t number = 0;
  std::string_view text;
};

/// Gives a text's lines one at a time: trimmed, and without those that are empty. They last as long as it does.
class TextLines {
 public:
  explicit TextLines(std::string text) : text_(std::move(text)) {}

  std::optional<TextLine> next();

 private:
  std::string text_;
  size_t taken_bytes_ = 0;
  int64_t taken_lines_ = 0;
};

/// The trimmed pieces between any of the separators, without empty ones.
std::vector<std::string_view> fields_of(std::string_view text, std::string_view separators);

/// With a decimal point or a decimal comma. Nothing for other text, and for what no coordinate can be.
std::optional<double> parse_coordinate(std::string_view text);

}  // namespace burnish::data
