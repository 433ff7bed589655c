#include "data/annotated/mask_dataset.h"

#include <algorithm>
#include <utility>

#include "base/hash.h"
#include "base/memory.h"

namespace burnish::data {

MaskDataset::MaskDataset(std::vector<Entry> entries, MaskCoding coding, int background, InputFormat format,
                         std::shared_ptr<CacheBudget> budget, std::shared_ptr<const FileTree> files)
    : AnnotatedDataset(std::move(entries), std::move(format), std::move(budget), std::move(files)),
      coding_(std::move(coding)),
      coding_hash_(coding_.hash()),
      background_(background),
      cached_maps_(entries_.size()) {
  // Padding teaches a segmenter nothing, so photos shrink less than for boxes; and color often tells the class.
  strength = {.mosaic = 0, .scale = 0.25, .hue = 0.01, .saturation = 0.3, .value = 0.2, .final_share = 1};
}

Shard MaskDataset::batch(Indices samples, const Augmentation& augmentation, ThreadPool& pool) {
  Shard shard;
  const std::vector<Scene> scenes = compose(samples, augmentation, pool, shard);
  const auto [height, width] = format.size;
  Tensor& target = shard.targets[kTargetName] = uninitialized_tensor(DType::Int64, {std::ssize(scenes), height, width});
  pool.run(scenes.size(), [&, pixels = height * width](int64_t i, int /*worker*/) {
    paint_classes(scenes[i].collage, scenes[i].maps, format.size, target.values<int64_t>().data() + i * pixels);
  });
  return shard;
}

uint64_t MaskDataset::target_hash(int64_t sample) const {
  return hash_combine(hash_combine(AnnotatedDataset::target_hash(sample), background_), coding_hash_);
}

void MaskDataset::renumber_classes(const std::vector<int64_t>& new_index) {
  const auto renumber = [&](int& index) { index = index < 0 || new_index[index] < 0 ? kVoidClass : new_index[index]; };
  renumber(background_);
  for (auto& [value, index] : coding_.classes) renumber(index);
  coding_hash_ = coding_.hash();
  for (Entry& entry : entries_) {
    for (Object& object : entry.annotated.objects) renumber(object.class_index);
  }
  for (Tensor& map : cached_maps_) {
    if (map) budget_->give_back(std::exchange(map, {}).bytes());
  }
}

Tensor MaskDataset::mask(int64_t sample) const {
  const Entry& entry = entries_[sample];
  const auto& [size, orientation] = entry.frame;
  if (!entry.mask_hash) return turned_upright(drawn_outlines(entry.annotated.objects, size, background_), orientation);
  const std::optional<std::string> bytes =
      unchanged_image_bytes(*files_, entry.annotated.annotation_file, *entry.mask_hash);
  return bytes ? turned_upright(coding_.classes_of(decode_mask(*bytes)), orientation) : Tensor();
}

std::optional<Tensor> MaskDataset::fetch_map(int64_t sample) {
  const Frame& frame = entries_[sample].frame;
  const Size size =
      no_larger_than(placement(photo_size(sample), format).rounded_size(), upright_size(frame.size, frame.orientation));
  Tensor& cached = cached_maps_[sample];
  if (cached && size_of_map(cached) == size) return cached;
  const Tensor full = mask(sample);
  if (!full) return cached ? std::optional(cached) : std::nullopt;
  const Tensor map = resized_map(full, size);
  if (cached) budget_->give_back(cached.bytes());
  cached = budget_->take(map.bytes()) ? map : Tensor();
  return map;
}

std::vector<int64_t> MaskDataset::pixel_counts(Indices samples, ThreadPool& pool) {
  std::vector<std::vector<int64_t>> by_worker(pool.size());
  pool.run(samples.size(), [&](int64_t i, int worker) {
    const std::optional<Tensor> map = fetch_map(samples[i]);
    std::vector<int64_t>& counts = by_worker[worker];
    for (const int16_t index : map ? map->values<int16_t>() : std::span<const int16_t>()) {
      if (index >= std::ssize(counts)) counts.resize(index + 1);
      if (index >= 0) ++counts[index];
    }
  });
  std::vector<int64_t> sums;
  for (const std::vector<int64_t>& counts : by_worker) {
    sums.resize(std::max(sums.size(), counts.size()));
    for (size_t index = 0; index < counts.size(); ++index) sums[index] += counts[index];
  }
  return sums;
}

}  // namespace burnish::data
