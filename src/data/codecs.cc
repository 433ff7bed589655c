// The formats whose libraries need little around them.
#include "data/codecs.h"

#include <libexif/exif-data.h>
#include <stb/stb_image.h>
#include <webp/decode.h>
#include <webp/demux.h>

#include <algorithm>

#include "base/error.h"

namespace burnish::data {
namespace {

const std::uint8_t* unsigned_bytes(std::string_view bytes) {
  return reinterpret_cast<const std::uint8_t*>(bytes.data());
}

/// stb reads zeros past the end of a file, and says nothing: this notices.
struct WatchedStream {
  std::string_view unread;
  bool overrun = false;

  static WatchedStream& of(void* self) { return *static_cast<WatchedStream*>(self); }
  static int read(void* self, char* target, int count) {
    const size_t given = of(self).unread.copy(target, count);
    of(self).unread.remove_prefix(given);
    of(self).overrun |= given == 0;
    return static_cast<int>(given);
  }
  static void skip(void* self, int count) {
    of(self).unread.remove_prefix(std::min<size_t>(count, of(self).unread.size()));
  }
  static int at_end(void* self) { return of(self).unread.empty() ? 1 : 0; }
};

}  // namespace

int exif_orientation(std::string_view exif) {
  const std::string block = std::string(exif.starts_with(kExifPrefix) ? "" : kExifPrefix).append(exif);
  const std::unique_ptr<ExifData, void (*)(ExifData*)> data(
      exif_data_new_from_data(unsigned_bytes(block), block.size()), exif_data_unref);
  if (data == nullptr) return kUpright;
  const ExifEntry* entry = exif_content_get_entry(data->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
  if (entry == nullptr || entry->format != EXIF_FORMAT_SHORT || entry->size < 2) return kUpright;
  const int orientation = exif_get_short(entry->data, exif_data_get_byte_order(data.get()));
  return orientation >= 1 && orientation <= 8 ? orientation : kUpright;
}

Decoded decode_webp(std::string_view bytes) {
  constexpr const char* kDamaged = "the WebP data is cut off or damaged";
  const WebPData file{unsigned_bytes(bytes), bytes.size()};
  const std::unique_ptr<WebPDemuxer, void (*)(WebPDemuxer*)> chunks(WebPDemux(&file), WebPDemuxDelete);
  WebPIterator frame;  // of an animation, the first
  require(chunks != nullptr && WebPDemuxGetFrame(chunks.get(), 1, &frame) != 0, kDamaged);
  const Size size{frame.height, frame.width};
  Decoded result{.image = uninitialized_image(size, frame.has_alpha != 0 ? 4 : 3), .stored_size = size};
  const Image& image = result.image;
  const auto decode = frame.has_alpha != 0 ? WebPDecodeRGBAInto : WebPDecodeRGBInto;
  const int stride = frame.width * image.channels;
  require(decode(frame.fragment.bytes, frame.fragment.size, image.row(0), image.bytes(), stride) != nullptr, kDamaged);
  WebPChunkIterator exif;
  if (WebPDemuxGetChunk(chunks.get(), "EXIF", 1, &exif) != 0) {
    result.orientation = exif_orientation({reinterpret_cast<const char*>(exif.chunk.bytes), exif.chunk.size});
  }
  return result;
}

Decoded decode_bmp(std::string_view bytes) {
  constexpr const char* kUnreadable = "the BMP is damaged or compressed";
  constexpr stbi_io_callbacks kCallbacks{WatchedStream::read, WatchedStream::skip, WatchedStream::at_end};
  int width = 0;
  int height = 0;
  int channels = 0;
  WatchedStream header{bytes};
  require(stbi_info_from_callbacks(&kCallbacks, &header, &width, &height, &channels) != 0, kUnreadable);
  const Size size{std::abs(int64_t{height}), width};  // negative where the top row comes first
  check_size(size);
  require(size.height * size.width / 8 <= static_cast<int64_t>(bytes.size()), kCutOff);
  WatchedStream stream{bytes};
  const std::shared_ptr<std::uint8_t> pixels(
      stbi_load_from_callbacks(&kCallbacks, &stream, &width, &height, &channels, 0), stbi_image_free);
  require(pixels != nullptr, kUnreadable);
  require(!stream.overrun, kCutOff);
  return {.image = {size, channels, pixels}, .stored_size = size};
}

}  // namespace burnish::data
