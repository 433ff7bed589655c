#include "data/input_feeds.h"

#include <algorithm>

#include "base/error.h"
#include "base/files.h"
#include "base/rows.h"
#include "base/wording.h"
#include "data/image/decode.h"
#include "data/image/deep_images.h"
#include "data/table/inputs.h"

namespace burnish::data {
namespace {

/// How many photos are looked at between two reports of progress, or two looks for an interrupt.
constexpr int64_t kPhotosInGroup = 64;

Picture picture_of(const Input& input, const InputFormat& format) {
  const ImageSource source = input.open();
  try {
    return load_picture(source, format);
  } catch (const Error& error) {
    if (!std::holds_alternative<EncodedImage>(source)) throw;
    fail("cannot read {}: {}; use a whole {} file", input.name, error.what(), kReadableFormats);
  }
}

}  // namespace

std::string name_of_image(const ImageSource& source, int64_t number) {
  const auto* path = std::get_if<std::filesystem::path>(&source);
  return path != nullptr ? path->string() : fmt::format("image {}", number);
}

bool may_be_deep_image(const ImageSource& source) {
  if (const auto* pixels = std::get_if<Tensor>(&source)) return pixels->dtype() != DType::UInt8;
  if (const auto* encoded = std::get_if<EncodedImage>(&source)) return may_be_deep(encoded->bytes);
  try {
    return may_be_deep(InputFile(std::get<std::filesystem::path>(source)).start(kSignatureBytes));
  } catch (const Error&) {
    return false;
  }
}

InputFeeds::InputFeeds(const Inputs& inputs, const Preprocessing& preprocessing, RunContext& context)
    : inputs_(inputs), context_(context) {
  if (!inputs.rows.empty()) return;
  require_normalization(preprocessing);
  format_ = preprocessing.format;
  require(!inputs.arrays.contains(format_.name), "\"{}\" is given both as images and as an array; leave one out",
          format_.name);
  if (!format_.range) format_.range = common_range();
}

void Inputs::add_text(Text text) {
  samples.push_back({name_of_text(text)});
  texts.push_back(std::move(text));
}

InputFeeds::InputFeeds(const Inputs& inputs, TextFormat format, bool in_order, RunContext& context)
    : inputs_(inputs), context_(context), text_format_(std::move(format)) {
  const auto text_at = [&](int64_t i) { return TextView{inputs.texts[i].text, inputs.texts[i].pair}; };
  encodings_ = text_format_->encode(std::ssize(inputs.texts), text_at, "the input", context);
  if (in_order) common_length_ = text_format_->padded_length(encodings_.longest(), true);
}

int64_t InputFeeds::batch_size() const {
  constexpr int64_t kSamplesAtOnce = 16;
  return text_format_ && text_format_->minds_padding() ? 1 : kSamplesAtOnce;
}

int64_t InputFeeds::least_chunk_size() const {
  constexpr int64_t kTextsToSort = 1024;
  return text_format_ ? kTextsToSort : context_.pool.size();
}

Chunk InputFeeds::sort_texts(int64_t first, int64_t count, int64_t batch) const {
  Chunk chunk{.first = first, .order = axis_range(first, first + count)};
  const auto tokens_of = [&](int64_t input) { return encodings_.length(input); };
  if (!common_length_) std::ranges::stable_sort(chunk.order, {}, tokens_of);
  for (int64_t i = 0; i < count; ++i) {
    const int64_t longest = tokens_of(chunk.order[std::min(round_up(i + 1, batch), count) - 1]);
    chunk.lengths.push_back(common_length_.value_or(text_format_->padded_length(longest)));
    chunk.tokens.push_back(text_format_->mask_input().empty() ? chunk.lengths[i] : tokens_of(chunk.order[i]));
    chunk.errors.push_back(inputs_.samples[chunk.order[i]].error);
  }
  return chunk;
}

Range InputFeeds::common_range() const {
  const int64_t total = std::ssize(inputs_.samples);
  ProgressMeter meter(context_, "reading images", total);
  Extent whole;
  for (int64_t first = 0; first < total; first += kPhotosInGroup) {
    std::vector<Extent> extents(std::min(kPhotosInGroup, total - first));
    context_.pool.run(std::ssize(extents), [&](int64_t i, int /*worker*/) {
      try {
        const ImageSource source = inputs_.samples[first + i].open();
        if (may_be_deep_image(source)) extents[i] = load_picture(source, format_).extent;
      } catch (const Error&) {
        extents[i] = {};  // it is reported when its turn comes
      }
    });
    for (const Extent& extent : extents) whole.include(extent);
    meter.advance_by(std::ssize(extents));
  }
  return whole ? guess_range(whole, [](const std::string& message) { warn(message); }) : Range();
}

Chunk InputFeeds::decode(int64_t first, int64_t count) const {
  Chunk chunk{first, std::vector<std::string>(count), std::vector<Picture>(count)};
  context_.pool.run(count, [&](int64_t i, int /*worker*/) {
    try {
      chunk.pictures[i] = picture_of(inputs_.samples[first + i], format_);
    } catch (const Error& error) {
      chunk.errors[i] = error.what();
    }
  });
  return chunk;
}

Picture InputFeeds::find_stand_in(const Chunk& first) const {
  const int64_t total = std::ssize(inputs_.samples);
  for (Chunk chunk = first; !chunk.errors.empty();) {
    const auto readable = std::ranges::find(chunk.errors, "");
    if (readable != chunk.errors.end()) return chunk.pictures[readable - chunk.errors.begin()];
    poll_interrupt();
    const int64_t next = chunk.first + std::ssize(chunk.errors);
    chunk = decode(next, std::min(kPhotosInGroup, total - next));
  }
  if (total == 1) throw Error(first.errors[0]);
  fail(
      "none of the {} can be read:\n  {}", counted(total, "image"),
      listed({first.errors.begin(), first.errors.begin() + std::min<int64_t>(3, std::ssize(first.errors))}, 3, "\n  "));
}

Chunk InputFeeds::load(int64_t first, int64_t count, int64_t batch) {
  if (text_format_) return sort_texts(first, count, batch);
  if (!inputs_.rows.empty()) return {first, std::vector<std::string>(count)};
  Chunk chunk = decode(first, count);
  if (!stand_in_.image) stand_in_ = find_stand_in(chunk);
  for (int64_t i = 0; i < count; ++i) {
    Picture& picture = chunk.pictures[i];
    if (picture.range && is_clipped(picture.extent, *picture.range)) {
      chunk.warnings.push_back(range_misfit(inputs_.samples[first + i].name, picture.extent, *picture.range));
    }
    if (!picture.image) picture = stand_in_;
  }
  return chunk;
}

TensorMap InputFeeds::feeds(const Chunk& chunk, int64_t offset, int64_t count) const {
  if (text_format_) {
    std::vector<Encoding> texts;
    for (int64_t i = offset; i < offset + count; ++i) texts.push_back(encodings_.at(chunk.order[i]));
    return text_format_->feeds(texts, count > 0 ? chunk.lengths[offset] : text_format_->padded_length(0));
  }
  if (!inputs_.rows.empty()) {
    const std::vector<int64_t> wanted = axis_range(chunk.first + offset, chunk.first + offset + count);
    TensorMap rows;
    for (const auto& [name, all] : inputs_.rows) rows[name] = take_rows(all, wanted);
    return rows;
  }
  std::vector<Image> images;
  for (int64_t i = offset; i < offset + count; ++i) images.push_back(chunk.pictures[i].image);
  return stack_images(images, format_);
}

Image InputFeeds::whole_photo(int64_t input, Size size) const {
  return picture_of(inputs_.samples[input], {.size = size, .range = format_.range}).image;
}

}  // namespace burnish::data
