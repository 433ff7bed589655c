#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "burnish/model.h"
#include "data/dataset.h"

namespace burnish::data {

/// Arrays whose first axis counts the samples. A scalar, such as a sample rate, goes with every batch.
/// They may lie in a mapped file, at any alignment, so they are only ever copied from.
class ArrayDataset final : public Dataset {
 public:
  /// An array is kept in its own type, and converted batch by batch to the one given here.
  struct Input {
    std::string name;
    Tensor array;
    DType dtype;
    /// Whether the model takes the samples along the second axis.
    bool is_time_major = false;
  };

  ArrayDataset(std::vector<Input> inputs, Tensor targets, bool target_is_time_major = false);

  Shard batch(Indices samples, const Augmentation& augmentation, ThreadPool& pool) override;
  TensorMap inputs(Indices samples, const Augmentation& augmentation, ThreadPool& pool) override;
  uint64_t input_hash(int64_t sample) const override;

  /// If set, called before the arrays are read. Throws Error if their file has changed.
  std::function<void()> check_source;

 private:
  std::vector<Input> inputs_;
  bool target_is_time_major_;
};

/// Checks the arrays against the model's inputs. The targets are for `output`, and `origin` names them in messages.
std::shared_ptr<ArrayDataset> array_dataset(const TensorMap& arrays, const Model& model, const std::string& output,
                                            const std::string& origin);

/// The same from an .npz file, whose other arrays are not read. Targets that are strings become indices into
/// `class_names`.
std::shared_ptr<ArrayDataset> read_array_dataset(const std::filesystem::path& path, const Model& model,
                                                 const std::string& output, std::vector<std::string>& class_names);

}  // namespace burnish::data
