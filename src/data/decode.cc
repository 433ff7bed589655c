#include "data/decode.h"

#include <algorithm>

#include "base/error.h"
#include "base/files.h"
#include "data/codecs.h"
#include "data/resize.h"

namespace burnish::data {
namespace {

using namespace std::string_view_literals;

bool has_at(std::string_view bytes, size_t offset, std::string_view text) {
  return bytes.size() >= offset && bytes.substr(offset).starts_with(text);
}

/// "" for what is no image.
std::string_view format_of(std::string_view bytes) {
  if (bytes.starts_with("\xff\xd8\xff")) return "JPEG";
  if (bytes.starts_with("\x89PNG")) return "PNG";
  if (bytes.starts_with("RIFF") && has_at(bytes, 8, "WEBP")) return "WebP";
  // Text may start with "BM" too, but a BMP goes on to give the size of a short header.
  if (bytes.starts_with("BM") && has_at(bytes, 15, "\0\0\0"sv)) return "BMP";
  if (bytes.starts_with("GIF87a") || bytes.starts_with("GIF89a")) return "GIF";
  if (bytes.starts_with("II*\0"sv) || bytes.starts_with("MM\0*"sv)) return "TIFF";
  if (has_at(bytes, 4, "ftyphei") || has_at(bytes, 4, "ftypmif1")) return "HEIC";
  if (has_at(bytes, 4, "ftypavi")) return "AVIF";
  return "";
}

Decoded decode(std::string_view bytes, Size size) {
  const std::string_view format = format_of(bytes);
  // From twice the wanted size, the filter hides how the JPEG was reduced; from 128 pixels, that the last is partial.
  const auto enough = [](int64_t side) { return std::max<int64_t>(2 * side, 128); };
  if (format == "JPEG") return decode_jpeg(bytes, {enough(size.height), enough(size.width)});
  if (format == "PNG") return decode_png(bytes);
  if (format == "WebP") return decode_webp(bytes);
  if (format == "BMP") return decode_bmp(bytes);
  require(!bytes.empty(), "the file is empty");
  require(format.empty(), "{} images are not supported", format);
  fail("it is no image");
}

}  // namespace

bool looks_like_image(std::string_view start) { return !format_of(start).empty(); }

Image decode_image(std::string_view bytes, Size size, Enlarge enlarge) {
  const Decoded decoded = decode(bytes, size);
  const Size stored = decoded.stored_size;
  // Resizing comes first, so that only the small image is turned.
  if (swaps_axes(decoded.orientation)) std::swap(size.height, size.width);
  if (enlarge == Enlarge::No) size = {std::min(size.height, stored.height), std::min(size.width, stored.width)};
  const Image opaque = blended_onto_white(decoded.image);
  const double reduction = decoded.reduction;
  const Region whole{0, 0, stored.height / reduction, stored.width / reduction};
  return turned_upright(stored == size ? opaque : resized(opaque, whole, size), decoded.orientation);
}

std::string read_image_bytes(const std::filesystem::path& path) {
  // What the largest image takes as an uncompressed RGBA file, and then some.
  constexpr size_t kMaxFileBytes = 5 * kMaxPixels;
  const InputFile file(path);
  std::string start = file.start(kSignatureBytes);
  return looks_like_image(start) ? file.start(kMaxFileBytes) : start;
}

Image read_image(const std::filesystem::path& path, Size size, Enlarge enlarge) {
  const std::string bytes = read_image_bytes(path);
  try {
    return decode_image(bytes, size, enlarge);
  } catch (const Error& error) {
    fail("cannot read {}: {}; use a whole JPEG, PNG, WebP or BMP file", path.string(), error.what());
  }
}

}  // namespace burnish::data
