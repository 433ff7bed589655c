#include "data/annotated/annotated_dataset.h"

#include <algorithm>
#include <cmath>

#include "base/hash.h"
#include "data/image/decode.h"
#include "data/random.h"

namespace burnish::data {

Size AnnotatedDataset::kept_size(Size photo, const InputFormat& format) {
  return no_larger_than(placement(photo, format).rounded_size(), photo);
}

AnnotatedDataset::AnnotatedDataset(std::vector<Entry> entries, InputFormat format, std::shared_ptr<CacheBudget> budget,
                                   std::shared_ptr<const FileTree> files)
    : format(std::move(format)), entries_(std::move(entries)), budget_(std::move(budget)), files_(std::move(files)) {}

uint64_t AnnotatedDataset::target_hash(int64_t sample) const {
  uint64_t hash = entries_[sample].mask_hash.value_or(0);
  const auto add = [&](const auto& values) {
    hash = hash_combine(hash, hash_bytes(values.data(), std::span(values).size_bytes()));
  };
  for (const Object& object : entries_[sample].annotated.objects) {
    add(std::array{object.box.left, object.box.top, object.box.right, object.box.bottom});
    add(std::array<int32_t, 3>{object.class_index, object.is_crowd, object.is_difficult});
    if (!object.outline) continue;
    std::ranges::for_each(object.outline->polygons, add);
    add(object.outline->runs);
  }
  return hash;
}

Picture AnnotatedDataset::decoded(int64_t sample, Size size) const {
  const std::optional<std::string> bytes = unchanged_image_bytes(*files_, file(sample), input_hash(sample));
  return bytes ? decode_image(*bytes, size, format.range) : Picture();
}

Image AnnotatedDataset::image(int64_t sample) {
  const auto [height, width] = photo_size(sample);
  const double scale = std::min(1.0, std::max(1.0 * format.size.height / height, 1.0 * format.size.width / width));
  return decoded(sample, {std::llround(scale * height), std::llround(scale * width)}).image;
}

Image AnnotatedDataset::fetch_photo(int64_t sample) {
  Entry& entry = entries_[sample];
  const Size size = kept_size(entry.size, format);
  const Image cached = entry.cached.in_range(format.range);
  if (cached && cached.size == size) return cached;
  const Picture picture = decoded(sample, size);
  // At another size, it is still the right photo.
  if (!picture.image) return cached;
  entry.cached.keep(picture, *budget_);
  return picture.image;
}

Collage AnnotatedDataset::plan(int64_t sample, const Augmentation& augmentation) const {
  Random random(hash_combine(augmentation.seed, sample));
  const double late = std::clamp((augmentation.progress - kMosaicEnd) / (1 - kMosaicEnd), 0.0, 1.0);
  const double share = std::lerp(1.0, strength.final_share, late);
  const auto either_way = [&](double most) { return share * random.uniform(-most, most); };
  const auto place_of = [&](int64_t photo) { return placement(photo_size(photo), format); };
  Collage collage{{{sample, place_of(sample)}}, random.coin() && augmentation.flip, augmentation.crop};
  if (!augmentation.crop) return collage;
  collage.hue_shift = either_way(strength.hue);
  collage.saturation_gain = std::max(0.0, 1 + either_way(strength.saturation));
  collage.value_gain = std::max(0.0, 1 + either_way(strength.value));

  const double height = format.size.height, width = format.size.width;
  if (random.uniform(0, 1) < strength.mosaic && augmentation.progress < kMosaicEnd) {
    // The four photos meet at a point anywhere in the input.
    const double y = random.uniform(0, height), x = random.uniform(0, width);
    const uint64_t first_corner = random.bits() % 4;
    collage.tiles.clear();
    for (uint64_t i = 0; i < 4; ++i) {
      const int64_t photo = i == 0 || partners_.empty() ? sample : partners_[random.bits() % partners_.size()];
      const uint64_t corner = first_corner ^ i;
      Region place = place_of(photo);
      place.top = corner / 2 == 0 ? y - place.height : y;
      place.left = corner % 2 == 0 ? x - place.width : x;
      collage.tiles.push_back({photo, place});
    }
  }

  const double scale = 1 + either_way(strength.scale);
  const double down = either_way(strength.translation), across = either_way(strength.translation);
  const auto row = [&](double y) { return std::round((y - height / 2) * scale + (0.5 + down) * height); };
  const auto column = [&](double x) { return std::round((x - width / 2) * scale + (0.5 + across) * width); };
  for (auto& [photo, place] : collage.tiles) {
    const double top = row(place.top), left = column(place.left);
    place = {top, left, row(place.top + place.height) - top, column(place.left + place.width) - left};
  }
  return collage;
}

std::vector<AnnotatedDataset::Scene> AnnotatedDataset::scenes_of(Indices samples, const Augmentation& augmentation,
                                                                 ThreadPool& pool) {
  // Scenes share photos, so each photo is fetched first, by one thread.
  std::vector<Scene> scenes;
  std::vector<int64_t> needed;
  for (const int64_t sample : samples) {
    scenes.push_back({plan(sample, augmentation)});
    for (const Tile& tile : scenes.back().collage.tiles) needed.push_back(tile.sample);
  }
  std::ranges::sort(needed);
  needed.erase(std::unique(needed.begin(), needed.end()), needed.end());
  std::vector<Image> photos(needed.size());
  std::vector<Tensor> maps(needed.size());
  pool.run(needed.size(), [&](int64_t i, int /*worker*/) {
    const std::optional<Tensor> map = is_lost(needed[i]) ? std::nullopt : fetch_map(needed[i]);
    if (map) photos[i] = fetch_photo(needed[i]);
    if (map && photos[i]) maps[i] = *map;
  });
  for (size_t i = 0; i < needed.size(); ++i) {
    if (!photos[i]) lose(needed[i]);
  }
  pool.run(scenes.size(), [&](int64_t i, int /*worker*/) {
    Scene& scene = scenes[i];
    std::vector<Image> own;
    for (const Tile& tile : scene.collage.tiles) {
      const size_t slot = std::ranges::lower_bound(needed, tile.sample) - needed.begin();
      own.push_back(photos[slot]);
      scene.maps.push_back(maps[slot]);
    }
    scene.image = painted(scene.collage, own, format);
  });
  return scenes;
}

TensorMap AnnotatedDataset::inputs(Indices samples, const Augmentation& augmentation, ThreadPool& pool) {
  std::vector<Image> images;
  for (const Scene& scene : scenes_of(samples, augmentation, pool)) images.push_back(scene.image);
  return stack_images(images, format);
}

std::vector<AnnotatedDataset::Scene> AnnotatedDataset::compose(Indices samples, const Augmentation& augmentation,
                                                               ThreadPool& pool, Shard& shard) {
  std::vector<Scene> scenes = scenes_of(samples, augmentation, pool);
  std::erase_if(scenes, [&](const Scene& scene) { return is_lost(scene.collage.tiles[0].sample); });
  std::vector<Image> images;
  for (const Scene& scene : scenes) {
    shard.samples.push_back(scene.collage.tiles[0].sample);
    images.push_back(scene.image);
  }
  shard.inputs = stack_images(images, format);
  return scenes;
}

}  // namespace burnish::data
