#pragma once

#include "data/annotated/annotated_dataset.h"
#include "data/annotated/class_map.h"
#include "data/annotated/mask_coding.h"

namespace burnish::data {

/// Photos with a class for each pixel, from mask files or from outlines.
class MaskDataset final : public AnnotatedDataset {
 public:
  /// Mask files follow the `coding`, and outlines lie on the `background`.
  MaskDataset(std::vector<Entry> entries, MaskCoding coding, int background, InputFormat format,
              std::shared_ptr<CacheBudget> budget, std::shared_ptr<const FileTree> files);

  /// The target is int64 [B, H, W] at the input's size, with kVoidClass also for padding.
  Shard batch(Indices samples, const Augmentation& augmentation, ThreadPool& pool) override;
  uint64_t target_hash(int64_t sample) const override;
  void renumber_classes(const std::vector<int64_t>& new_index) override;

  /// int16 [H, W], upright and at its own full size, which need not be the photo's. It is made anew, so any thread may
  /// call it while a batch loads. Empty if its file has gone or changed.
  Tensor mask(int64_t sample) const;
  /// By class, over the masks at the size at which they are kept. Classes past the last that occurs are left off.
  std::vector<int64_t> pixel_counts(Indices samples, ThreadPool& pool);

 private:
  std::optional<Tensor> fetch_map(int64_t sample) override;

  MaskCoding coding_;
  uint64_t coding_hash_;
  int background_;
  std::vector<Tensor> cached_maps_;
};

}  // namespace burnish::data
