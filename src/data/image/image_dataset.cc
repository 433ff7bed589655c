#include "data/image/image_dataset.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/hash.h"
#include "base/numbers.h"
#include "data/image/decode.h"
#include "data/image/resize.h"
#include "data/random.h"

namespace burnish::data {
namespace {

constexpr double kSmallestCropArea = 0.7;
constexpr double kWidestCropAspect = 1.15;

// Half of the samples stay whole, as all will be when the model is used.
Image random_crop(const Image& image, Size size, std::optional<double> least_area, Random& random) {
  if (least_area ? *least_area == 1 : random.coin()) return resized(image, size);
  const double area = random.uniform(least_area.value_or(kSmallestCropArea), 1);
  const double aspect = std::pow(kWidestCropAspect, random.uniform(-1, 1));
  Region region;
  region.height = image.size.height * std::min(1.0, std::sqrt(area / aspect));
  region.width = image.size.width * std::min(1.0, std::sqrt(area * aspect));
  region.top = random.uniform(0, image.size.height - region.height);
  region.left = random.uniform(0, image.size.width - region.width);
  return resized(image, region, size);
}

// A small file is not blown up only to be resampled again.
Enlarge enlargement(bool for_crops) { return for_crops ? Enlarge::No : Enlarge::Yes; }

std::vector<int64_t> nearest_rows_first(const Tensor& rows, int64_t row) {
  const std::span<const float> values = rows.values<float>();
  const int64_t count = rows.shape()[0], width = rows.size() / count;
  std::vector<double> distances(count);
  for (int64_t i = 0; i < rows.size(); ++i)
    distances[i / width] += std::abs(values[i] - values[row * width + i % width]);
  std::vector<int64_t> order = axis_range(0, count);
  std::ranges::stable_sort(order, {}, [&](int64_t other) { return distances[other]; });
  return order;
}

}  // namespace

Image ImageDataset::augmented(int64_t sample, const Augmentation& augmentation) {
  if (is_lost(sample)) return {};
  Image result = augmentation.crop ? image_for_crops(sample) : image(sample);
  if (!result) return {};
  Random random(hash_combine(augmentation.seed, sample));
  if (augmentation.crop) result = random_crop(result, format.size, augmentation.least_area, random);
  return augmentation.flip && random.coin() ? turned_upright(result, kMirrored) : result;
}

std::vector<Image> ImageDataset::remaining_images(Indices samples, const Augmentation& augmentation, ThreadPool& pool) {
  std::vector<Image> result(samples.size());
  const auto load = [&](int64_t i, int /*worker*/) { result[i] = augmented(samples[i], augmentation); };
  if (is_quick()) {
    for (size_t i = 0; i < samples.size(); ++i) load(i, 0);
  } else {
    pool.run(samples.size(), load);
  }
  for (size_t i = 0; i < samples.size(); ++i) {
    if (!result[i]) lose(samples[i]);
  }
  return result;
}

Image ImageDataset::stand_in(int64_t sample, const Augmentation& augmentation) {
  if (is_float(targets.dtype())) {
    // Losing half of them ends the run, so one is found before the list ends.
    for (const int64_t other : nearest_rows_first(targets, sample)) {
      if (Image image = augmented(other, augmentation)) return image;
      lose(other);
    }
    return {};
  }
  const std::span<const int64_t> classes = targets.values<int64_t>();
  for (int64_t other = (sample + 1) % size(); other != sample; other = (other + 1) % size()) {
    if (classes[other] != classes[sample]) continue;
    if (Image image = augmented(other, augmentation)) return image;
    lose(other);
  }
  fail("every image in the class of {} has gone or changed since it was read; put them back, and start again",
       file(sample));
}

std::vector<Image> ImageDataset::images(Indices samples, const Augmentation& augmentation, ThreadPool& pool) {
  std::vector<Image> result = remaining_images(samples, augmentation, pool);
  for (size_t i = 0; i < samples.size(); ++i) {
    if (!result[i]) result[i] = stand_in(samples[i], augmentation);
  }
  return result;
}

Shard ImageDataset::batch(Indices samples, const Augmentation& augmentation, ThreadPool& pool) {
  std::vector<Image> images = remaining_images(samples, augmentation, pool);
  std::erase_if(images, [](const Image& image) { return !image; });
  Shard shard{.inputs = stack_images(images, format), .samples = {samples.begin(), samples.end()}};
  std::erase_if(shard.samples, [&](int64_t sample) { return is_lost(sample); });
  shard.targets[kTargetName] = take_rows(targets, shard.samples);
  return shard;
}

TensorMap ImageDataset::inputs(Indices samples, const Augmentation& augmentation, ThreadPool& pool) {
  return stack_images(images(samples, augmentation, pool), format);
}

PixelDataset::PixelDataset(Tensor pixels, Tensor classes, InputFormat format)
    : pixels_(std::make_shared<Tensor>(std::move(pixels))) {
  targets = std::move(classes);
  this->format = std::move(format);
}

Image PixelDataset::image(int64_t sample) { return resized(image_for_crops(sample), format.size); }

Image PixelDataset::image_for_crops(int64_t sample) {
  const Shape& shape = pixels_->shape();
  Image image{{shape[1], shape[2]}, shape.size() == 4 ? static_cast<int>(shape[3]) : 1};
  image.pixels = {pixels_, static_cast<std::uint8_t*>(pixels_->data()) + sample * image.bytes()};
  return image;
}

bool PixelDataset::is_quick() const { return format.size.height * format.size.width <= 32 * 32; }

PhotoDataset::PhotoDataset(std::vector<Photo> photos, InputFormat format, bool will_crop,
                           std::shared_ptr<CacheBudget> budget, ThreadPool& pool,
                           FunctionRef<void(int64_t done)> on_progress, std::shared_ptr<const FileTree> files)
    : budget_(std::move(budget)), files_(std::move(files)) {
  this->format = std::move(format);
  std::vector<int64_t> classes;
  const size_t group_size = 8 * pool.size();
  for (size_t first = 0; first < photos.size(); first += group_size) {
    std::vector<Entry> group(std::min(group_size, photos.size() - first));
    std::vector<std::string> faults(group.size());
    std::vector<Extent> extents(group.size());
    pool.run(group.size(), [&](int64_t i, int /*worker*/) {
      group[i].path = std::move(photos[first + i].path);
      faults[i] = scan(group[i], will_crop, extents[i]);
    });
    for (size_t i = 0; i < group.size(); ++i) {
      if (faults[i].empty()) {
        entries_.push_back(std::move(group[i]));
        classes.push_back(photos[first + i].index);
        extent_.include(extents[i]);
        all_are_deep_ &= static_cast<bool>(extents[i]);
      } else {
        unreadable_.push_back({group[i].path, faults[i], photos[first + i].index});
      }
    }
    on_progress(first + group.size());
  }
  targets = Tensor({static_cast<int64_t>(classes.size())}, classes);
}

std::string PhotoDataset::scan(Entry& entry, bool for_crops, Extent& extent) {
  std::string bytes;
  try {
    bytes = files_->read_image(entry.path);
  } catch (const Error&) {
    return "it cannot be opened";
  }
  entry.hash = hash_text(bytes);
  try {
    // While the range is open, a deep image is kept in that of its own depth, which is most often the whole set's.
    extent = decode_and_keep(entry, bytes, for_crops).extent;
  } catch (const Error& error) {
    return error.what();
  }
  return "";
}

Image PhotoDataset::fetch(Entry& entry, bool for_crops) {
  const Image cached = entry.cached.in_range(format.range);
  if (cached && entry.cached_for_crops == for_crops) return cached;
  // Another photo under the same name need not be of the same class. The cache's other form is still the right photo.
  const std::optional<std::string> bytes = unchanged_image_bytes(*files_, entry.path, entry.hash);
  if (!bytes) return cached ? resized(cached, decoded_size(for_crops)) : Image();
  return decode_and_keep(entry, *bytes, for_crops).image;
}

Picture PhotoDataset::decode_and_keep(Entry& entry, std::string_view bytes, bool for_crops) {
  const Picture picture = decode_image(bytes, decoded_size(for_crops), format.range, enlargement(for_crops));
  entry.cached.keep(picture, *budget_);
  entry.cached_for_crops = for_crops;
  return picture;
}

Size PhotoDataset::decoded_size(bool for_crops) const {
  const double margin = for_crops ? 1 / std::sqrt(kSmallestCropArea) : 1;
  return {std::lround(format.size.height * margin), std::lround(format.size.width * margin)};
}

}  // namespace burnish::data
