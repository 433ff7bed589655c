// The pieces that the report's page is made of.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "data/image/image.h"

namespace burnish::report {

std::string escaped(std::string_view text);
/// A name from the user. It is isolated, so that a right-to-left script does not reorder the words around it.
std::string user_name(std::string_view text);
std::string percent(std::optional<double> share);
std::string section(std::string_view title, const std::string& body);
/// An <img> that holds its pixels.
std::string picture(const data::Image& image);
/// No side is longer than `longest`.
data::Size shrunk(data::Size size, int64_t longest);
/// A small `picture`.
std::string thumbnail(const data::Image& image);

/// A section with a table of the user's texts, of which very long ones are cut short. "" if there are no rows.
std::string text_table(const char* title, const char* id, const std::vector<std::string>& columns,
                       const std::vector<std::vector<std::string>>& rows);

/// People pass a report on, so it shows only the last folder and the name.
std::string short_path(const std::filesystem::path& file);
/// An entry of a gallery. `picture` and `caption` are HTML.
std::string photo_figure(const std::filesystem::path& file, const std::string& picture, const std::string& caption);
/// A gallery of such entries, each with two pictures.
std::string gallery_of_pairs(const char* id, const std::string& figures);

}  // namespace burnish::report
