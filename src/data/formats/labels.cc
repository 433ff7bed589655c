#include "data/formats/labels.h"

#include "base/error.h"
#include "base/files.h"
#include "data/formats/cells.h"
#include "data/formats/text_lines.h"

namespace burnish::data {

std::vector<std::string> read_labels(const std::filesystem::path& path) {
  constexpr size_t kMaxBytes = 16 << 20;
  require(InputFile(path).size() <= kMaxBytes, "{} is over 16 MB; pass a text file with one class name a line",
          path.string());
  const std::string text = read_text(path, {});
  require_utf8(text, path.string(), "save it as UTF-8, with one class name a line");
  // Blank lines are passed over. One that stood for a class shifts no name unnoticed: the count must be the model's.
  std::vector<std::string> labels;
  for (std::string_view rest = text; !rest.empty();) {
    if (const std::string_view label = trimmed(take_line(rest)); !label.empty()) labels.emplace_back(label);
  }
  require(!labels.empty(), "{} is empty; write one class name a line", path.string());
  return labels;
}

}  // namespace burnish::data
