// An image file, as a photo and as a mask.
#include "data/formats/masks.h"
#include "data/image/decode.h"
#include "harness.h"

void burnish::fuzz::try_input(std::string_view bytes) {
  data::decode_image(bytes, {7, 5});
  data::looks_like_mask(data::decode_mask(bytes));
}
