#pragma once

#include <memory>
#include <string>
#include <vector>

#include "data/annotated/alignment.h"
#include "data/annotated/collage.h"
#include "data/dataset.h"
#include "data/image/photo_cache.h"

namespace burnish::data {

/// Photos whose targets move with them. Photos are decoded when they are needed, and kept while the budget lasts, no
/// larger than they lie in the input.
class AnnotatedDataset : public Dataset {
 public:
  /// A photo that has been read once.
  struct Entry {
    AnnotatedPhoto annotated;
    uint64_t hash = 0;
    /// Of its mask's file, if it has one.
    std::optional<uint64_t> mask_hash;
    Size size;
    Frame frame;
    CachedPhoto cached;
  };

  /// The size at which a photo is kept.
  static Size kept_size(Size photo, const InputFormat& format);

  AnnotatedDataset(std::vector<Entry> entries, InputFormat format, std::shared_ptr<CacheBudget> budget,
                   std::shared_ptr<const FileTree> files);

  int64_t size() const final { return entries_.size(); }
  /// A lost sample is all padding.
  TensorMap inputs(Indices samples, const Augmentation& augmentation, ThreadPool& pool) final;
  uint64_t input_hash(int64_t sample) const final { return entries_[sample].hash; }
  uint64_t target_hash(int64_t sample) const override;
  uint64_t identity_hash(int64_t sample) const final { return input_hash(sample); }
  const char* noun() const final { return "image"; }
  std::string file(int64_t sample) const final { return entries_[sample].annotated.path; }
  /// The whole upright photo without padding, just large enough for any way of resizing it. It is decoded anew, so it
  /// may be called while a batch loads. Empty if its file has gone or changed.
  Image image(int64_t sample) final;
  /// Upright.
  Size photo_size(int64_t sample) const { return entries_[sample].size; }

  /// The samples that a mosaic may add, which must be training samples. Without any, it repeats its own photo.
  void set_mosaic_partners(std::vector<int64_t> samples) { partners_ = std::move(samples); }
  /// Class i becomes new_index[i]. A negative one drops its boxes, or makes its pixels void.
  virtual void renumber_classes(const std::vector<int64_t>& new_index) = 0;

  /// Both may change between batches.
  InputFormat format;
  AugmentationStrength strength;

 protected:
  /// One sample's input. Each tile has a class map if the data set has masks.
  struct Scene {
    Collage collage;
    Image image;
    std::vector<Tensor> maps;
  };

  /// Fills the shard's inputs and samples, and returns a scene for each. Lost samples are left out.
  std::vector<Scene> compose(Indices samples, const Augmentation& augmentation, ThreadPool& pool, Shard& shard);
  /// Nothing if its file has gone or changed, and an empty tensor if the data set has no masks.
  virtual std::optional<Tensor> fetch_map(int64_t /*sample*/) { return Tensor(); }

  std::vector<Entry> entries_;
  std::shared_ptr<CacheBudget> budget_;
  std::shared_ptr<const FileTree> files_;

 private:
  Collage plan(int64_t sample, const Augmentation& augmentation) const;
  std::vector<Scene> scenes_of(Indices samples, const Augmentation& augmentation, ThreadPool& pool);
  Picture decoded(int64_t sample, Size size) const;
  Image fetch_photo(int64_t sample);

  std::vector<int64_t> partners_;
};

}  // namespace burnish::data
