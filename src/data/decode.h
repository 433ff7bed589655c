#pragma once

#include <filesystem>
#include <string_view>

#include "data/image.h"

namespace burnish::data {

/// How many of a file's first bytes `looks_like_image` needs.
constexpr size_t kSignatureBytes = 18;

/// Whether a file starts as an image does, be it of a format that cannot be read.
bool looks_like_image(std::string_view start);

enum class Enlarge { Yes, No };

/// A JPEG, PNG, WebP or BMP file's image: upright, on white, gray or RGB, and resized whole.
/// Throws Error with the cause alone; the caller names the file.
Image decode_image(std::string_view bytes, Size size, Enlarge enlarge = Enlarge::Yes);

/// Likewise, and names the file.
Image read_image(const std::filesystem::path& path, Size size, Enlarge enlarge = Enlarge::Yes);

/// The whole of an image file. One that is no image costs only its first bytes.
std::string read_image_bytes(const std::filesystem::path& path);

}  // namespace burnish::data
