#include "report/html.h"

#include <fmt/core.h>
#include <algorithm>

#include "base/base64.h"
#include "data/image/codecs/codecs.h"
#include "data/image/resize.h"

namespace burnish::report {
namespace {

constexpr int64_t kThumbnailSide = 160;

}  // namespace

std::string escaped(std::string_view text) {
  std::string html;
  for (const char c : text) {
    html +=
        std::string_view("<>&\"'").find(c) == std::string_view::npos ? std::string(1, c) : fmt::format("&#{};", int{c});
  }
  return html;
}

std::string user_name(std::string_view text) { return fmt::format(R"(<bdi title="{0}">{0}</bdi>)", escaped(text)); }

std::string percent(std::optional<double> share) { return share ? fmt::format("{:.1f}%", 100 * *share) : "–"; }

std::string section(std::string_view title, const std::string& body) {
  return fmt::format("<section><h2>{}</h2>{}</section>\n", title, body);
}

std::string picture(const data::Image& image) {
  return fmt::format(R"(<img alt="" src="data:image/jpeg;base64,{}">)", to_base64(data::encode_jpeg(image)));
}

data::Size shrunk(data::Size size, int64_t longest) {
  const int64_t side = std::max({size.height, size.width, longest});
  return {ceil_div(size.height * longest, side), ceil_div(size.width * longest, side)};
}

std::string thumbnail(const data::Image& image) {
  return picture(data::resized(image, shrunk(image.size, kThumbnailSide)));
}

std::string text_table(const char* title, const char* id, const std::vector<std::string>& columns,
                       const std::vector<std::vector<std::string>>& rows) {
  constexpr size_t kMostBytes = 600;
  if (rows.empty()) return "";
  std::string html = fmt::format(R"(<table class="texts" id="{}"><tr>)", id);
  for (const std::string& column : columns) html += "<th>" + escaped(column) + "</th>";
  for (const std::vector<std::string>& row : rows) {
    html += "</tr>\n<tr>";
    for (const std::string_view cell : row) {
      size_t end = std::min(cell.size(), kMostBytes);
      while (end < cell.size() && (cell[end] & 0xc0) == 0x80) ++end;  // not within a character
      html += fmt::format(R"(<td dir="auto">{}{}</td>)", escaped(cell.substr(0, end)), end < cell.size() ? "…" : "");
    }
  }
  return section(title, html + "</tr></table>");
}

std::string short_path(const std::filesystem::path& file) { return file.parent_path().filename() / file.filename(); }

std::string photo_figure(const std::filesystem::path& file, const std::string& picture, const std::string& caption) {
  return fmt::format(R"(<figure title="{}">{}<figcaption>{}<br><small><bdi>{}</bdi></small></figcaption></figure>)"
                     "\n",
                     escaped(short_path(file)), picture, caption, escaped(file.filename().native()));
}

std::string gallery_of_pairs(const char* id, const std::string& figures) {
  return fmt::format(R"(<div class="pairs" id="{}">{}</div>)", id, figures);
}

}  // namespace burnish::report
