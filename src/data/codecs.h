// The image libraries, each behind one function. All throw Error with the cause alone; the caller names the file.
#pragma once

#include <string>
#include <string_view>

#include "data/image.h"

namespace burnish::data {

/// Pixels as the file stores them.
struct Decoded {
  Image image;
  int orientation = kUpright;
  /// The size in the file, which is `reduction` times the image's before rounding up.
  Size stored_size;
  int reduction = 1;
};

/// Decodes at a half, a quarter or an eighth where the upright image is still at least `enough`.
Decoded decode_jpeg(std::string_view bytes, Size enough);
Decoded decode_png(std::string_view bytes);
Decoded decode_webp(std::string_view bytes);
Decoded decode_bmp(std::string_view bytes);

std::string encode_jpeg(const Image& image);

/// The orientation in a block of EXIF data; upright if it has none that makes sense.
int exif_orientation(std::string_view exif);
/// What the block starts with inside a JPEG file, and may in others.
constexpr std::string_view kExifPrefix{"Exif\0\0", 6};

constexpr const char* kCutOff = "the file is cut off";

}  // namespace burnish::data
