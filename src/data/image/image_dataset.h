#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "base/function_ref.h"
#include "data/dataset.h"
#include "data/image/input_format.h"
#include "data/image/photo_cache.h"

namespace burnish::data {

/// Images, with class indices as their targets, unless a table gives them rows of float32.
class ImageDataset : public Dataset {
 public:
  ImageDataset() { targets_are_classes = true; }

  Shard batch(Indices samples, const Augmentation& augmentation, ThreadPool& pool) final;
  TensorMap inputs(Indices samples, const Augmentation& augmentation, ThreadPool& pool) final;
  /// What `inputs` stacks: the samples at the format's size. Another of its class, or the one with the nearest
  /// targets, stands in for a lost one.
  std::vector<Image> images(Indices samples, const Augmentation& augmentation, ThreadPool& pool);
  /// One photo in two classes is still one photo.
  uint64_t identity_hash(int64_t sample) const final { return input_hash(sample); }
  const char* noun() const final { return "image"; }

  /// Its normalization, range and channel order may change at any time.
  InputFormat format;

 protected:
  /// The whole image, with enough pixels to cut crops from.
  virtual Image image_for_crops(int64_t sample) = 0;
  /// Whether a sample is so little work that waking a thread would take longer.
  virtual bool is_quick() const { return false; }

 private:
  /// One whose file has gone or changed is empty, and is lost from then on.
  std::vector<Image> remaining_images(Indices samples, const Augmentation& augmentation, ThreadPool& pool);
  Image augmented(int64_t sample, const Augmentation& augmentation);
  Image stand_in(int64_t sample, const Augmentation& augmentation);
};

/// Images of one size in one array, uint8 [N, H, W] or [N, H, W, C].
class PixelDataset final : public ImageDataset {
 public:
  PixelDataset(Tensor pixels, Tensor classes, InputFormat format);

  uint64_t input_hash(int64_t sample) const override { return hash_row(*pixels_, sample); }
  Image image(int64_t sample) override;

 private:
  Image image_for_crops(int64_t sample) override;
  bool is_quick() const override;

  std::shared_ptr<Tensor> pixels_;
};

struct Photo {
  std::string path;
  /// Its first target: its class, or its row in a table.
  int64_t index = 0;
};

/// Image files, decoded when they are needed and kept while the budget lasts.
class PhotoDataset final : public ImageDataset {
 public:
  struct Unreadable {
    std::string path;
    std::string cause;
    int64_t index = 0;
  };

  /// Decodes every file once, and leaves out those that cannot be. `will_crop` says in which form to keep the others.
  PhotoDataset(std::vector<Photo> photos, InputFormat format, bool will_crop, std::shared_ptr<CacheBudget> budget,
               ThreadPool& pool, FunctionRef<void(int64_t done)> on_progress,
               std::shared_ptr<const FileTree> files = std::make_shared<FileTree>());

  const std::vector<Unreadable>& unreadable() const { return unreadable_; }
  /// Of the deep images among them. Before such are used, the format needs a range.
  const Extent& extent() const { return extent_; }
  bool all_are_deep() const { return all_are_deep_; }
  uint64_t input_hash(int64_t sample) const override { return entries_[sample].hash; }
  std::string file(int64_t sample) const override { return entries_[sample].path; }
  Image image(int64_t sample) override { return fetch(entries_[sample], false); }

 private:
  struct Entry {
    std::string path;
    uint64_t hash = 0;
    CachedPhoto cached;
    bool cached_for_crops = false;
  };

  Image image_for_crops(int64_t sample) override { return fetch(entries_[sample], true); }
  /// Returns why the file cannot be read, or "".
  std::string scan(Entry& entry, bool for_crops, Extent& extent);
  /// Empty if the file is no longer what was scanned.
  Image fetch(Entry& entry, bool for_crops);
  Picture decode_and_keep(Entry& entry, std::string_view bytes, bool for_crops);
  Size decoded_size(bool for_crops) const;

  std::vector<Entry> entries_;
  std::vector<Unreadable> unreadable_;
  Extent extent_;
  bool all_are_deep_ = true;
  std::shared_ptr<CacheBudget> budget_;
  std::shared_ptr<const FileTree> files_;
};

}  // namespace burnish::data
