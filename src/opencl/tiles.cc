#include "opencl/tiles.h"

#include <cstdlib>
#include <regex>
#include <sstream>

#include "base/error.h"
#include "opencl/sources.h"

namespace burnish::opencl {
namespace {

std::string settings_of(const Hardware& hardware) {
  if (const char* given = std::getenv("BURNISH_OPENCL_TILES"); given != nullptr && *given != '\0') return given;
  std::istringstream table{std::string(kernel_file("tiles.txt"))};
  for (std::string line; std::getline(table, line);) {
    const size_t space = line.find(' ');
    if (!line.starts_with('#') && (space == line.npos || hardware.description.starts_with(line.substr(space + 1))))
      return line.substr(0, space);
  }
  return {};
}

Tiles parse_tiles(const std::string& settings) {
  const std::regex block_pattern(R"(([1-9]\d{0,2})x([1-9]\d{0,2})x(4|8|16|32)/(4|8|12|16)x(4|8|12|16))");
  const std::regex winograd_pattern(R"(winograd=(\d{1,6}))");
  Tiles tiles;
  std::istringstream list(settings);
  for (std::string item; std::getline(list, item, ',');) {
    std::smatch match;
    const auto number = [&](int index) { return std::stoi(match[index]); };
    if (std::regex_match(item, match, winograd_pattern)) {
      tiles.winograd_channels = number(1);
      continue;
    }
    require(std::regex_match(item, match, block_pattern) && number(1) % number(4) == 0 && number(2) % number(5) == 0,
            "BURNISH_OPENCL_TILES has \"{}\"; unset it, or give a list such as 128x128x8/8x8,winograd=128", item);
    tiles.blocks.push_back({number(1), number(2), number(3), number(4), number(5)});
  }
  return tiles;
}

}  // namespace

Tiles tiles_of(const Hardware& hardware) { return parse_tiles(settings_of(hardware)); }

}  // namespace burnish::opencl
