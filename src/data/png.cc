// Through libpng's classic interface: its simplified one takes 16-bit samples for linear light, and brightens them.
#include <png.h>

#include <cstring>

#include "base/error.h"
#include "base/function_ref.h"
#include "data/codecs.h"

namespace burnish::data {
namespace {

class PngReader {
 public:
  explicit PngReader(std::string_view bytes)
      : png(png_create_read_struct(PNG_LIBPNG_VER_STRING, this, on_error, [](png_structp, png_const_charp) {})),
        info(png_create_info_struct(png)),
        unread_(bytes) {
    if (info == nullptr) throw std::bad_alloc();
    png_set_read_fn(png, this, read);
  }
  ~PngReader() { png_destroy_read_struct(&png, &info, nullptr); }
  PngReader(const PngReader&) = delete;
  PngReader& operator=(const PngReader&) = delete;

  /// Turns libpng's errors into exceptions. A jump skips destructors, so `calls` must own nothing.
  void run(FunctionRef<void()> calls) {
    if (setjmp(png_jmpbuf(png)) != 0) fail("{}", cause_);
    calls();
  }

  png_structp png;
  png_infop info;

 private:
  static void on_error(png_structp png, png_const_charp cause) {
    static_cast<PngReader*>(png_get_error_ptr(png))->cause_ = cause;
    png_longjmp(png, 1);
  }

  static void read(png_structp png, png_bytep target, size_t count) {
    std::string_view& unread = static_cast<PngReader*>(png_get_io_ptr(png))->unread_;
    if (count > unread.size()) png_error(png, kCutOff);
    std::memcpy(target, unread.data(), count);
    unread.remove_prefix(count);
  }

  std::string_view unread_;
  std::string cause_;
};

}  // namespace

Decoded decode_png(std::string_view bytes) {
  PngReader reader(bytes);
  int passes = 0;
  reader.run([&] {
    // Compressed text and color profiles are not needed, and could unpack to any size.
    png_set_keep_unknown_chunks(reader.png, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
    png_set_keep_unknown_chunks(reader.png, PNG_HANDLE_CHUNK_AS_DEFAULT, reinterpret_cast<png_const_bytep>("eXIf"), 1);
    png_read_info(reader.png, reader.info);
    png_set_expand(reader.png);
    png_set_scale_16(reader.png);
    passes = png_set_interlace_handling(reader.png);
    png_read_update_info(reader.png, reader.info);
  });
  const Size size{png_get_image_height(reader.png, reader.info), png_get_image_width(reader.png, reader.info)};
  Decoded result{.image = uninitialized_image(size, png_get_channels(reader.png, reader.info)), .stored_size = size};
  reader.run([&] {
    for (int pass = 0; pass < passes; ++pass) {
      for (int64_t y = 0; y < size.height; ++y) png_read_row(reader.png, result.image.row(y), nullptr);
    }
    png_read_end(reader.png, reader.info);
  });
  png_uint_32 exif_size = 0;
  png_bytep exif = nullptr;
  if (png_get_eXIf_1(reader.png, reader.info, &exif_size, &exif) != 0) {
    result.orientation = exif_orientation({reinterpret_cast<const char*>(exif), exif_size});
  }
  return result;
}

}  // namespace burnish::data
