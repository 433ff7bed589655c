#include "data/array_dataset.h"

#include <algorithm>
#include <cmath>

#include "api/model_access.h"
#include "base/error.h"
#include "base/hash.h"
#include "base/numbers.h"
#include "base/rows.h"
#include "base/wording.h"
#include "data/array_statistics.h"
#include "data/formats/arrays.h"
#include "data/string_arrays.h"
#include "edit/heads/estimators.h"
#include "edit/nodes.h"
#include "edit/sample_axis.h"
#include "train/batching.h"

namespace burnish::data {
namespace {

std::vector<std::string> wanted_names(const Model& model) {
  std::vector<std::string> names;
  for (const TensorInfo& input : model.inputs()) names.push_back(input.name);
  names.emplace_back(kTargetName);
  return names;
}

void require_names(const std::vector<std::string>& present, const Model& model, const std::string& origin) {
  const std::vector<std::string> wanted = wanted_names(model);
  for (const std::string& name : wanted) {
    if (std::find(present.begin(), present.end(), name) != present.end()) continue;
    fail("{} has no array \"{}\" (it has: {}); name the arrays {}", origin, name, listed(present, 10),
         listed(wanted, 10));
  }
}

enum class Floats { Finite, NoNan, Any };

/// Refuses other floats than those allowed, and what converting to `dtype` would change by more than rounding.
void check_values(const Tensor& array, DType dtype, Floats allowed, const std::string& what) {
  if (!is_float(array.dtype()) && (is_float(dtype) || array.dtype() == dtype)) return;
  if (is_float(dtype) && allowed == Floats::Any) return;
  const bool may_be_infinite = allowed == Floats::NoNan;
  std::vector<double> narrow, converted;  // the first has room for any type
  visit_blocks(array, [&](std::span<const double> block, int64_t first) {
    if (!is_float(dtype)) {
      narrow.resize(block.size());
      converted.resize(block.size());
      convert_elements(block.data(), DType::Float64, narrow.data(), dtype, block.size());
      convert_elements(narrow.data(), dtype, converted.data(), DType::Float64, block.size());
    }
    for (size_t i = 0; i < block.size(); ++i) {
      const double value = block[i];
      if (is_float(dtype) ? std::isfinite(value) || (may_be_infinite && !std::isnan(value)) : converted[i] == value) {
        continue;
      }
      const int64_t sample = (first + i) / (array.shape().empty() ? 1 : array.size() / array.shape()[0]);
      require(!std::isfinite(value), "{} holds {} in sample {}, but the model takes {}; convert the array", what, value,
              sample, name_of(dtype));
      fail("{} holds {} in sample {}; remove that sample, or fill in the value", what, value, sample);
    }
  });
}

void check_shape(const Tensor& array, const TensorInfo& input, int64_t samples, size_t sample_axis,
                 const std::string& what) {
  Shape wanted = input.has_shape ? input.shape : array.shape();
  if (training::lacks_batch_axis(input, array.shape().size())) wanted.insert(wanted.begin(), samples);
  if (!wanted.empty()) wanted[sample_axis] = samples;
  const auto fits = [](int64_t size, int64_t declared) { return declared < 0 || size == declared; };
  if (std::equal(array.shape().begin(), array.shape().end(), wanted.begin(), wanted.end(), fits)) return;
  fail("{} has the shape {}; for {} the model needs {}{}", what, to_string(array.shape()), counted(samples, "target"),
       to_string(wanted), std::count(wanted.begin(), wanted.end(), -1) > 0 ? ", where -1 is any size" : "");
}

/// Arrays for a model that takes [time, batch, ...] may be laid out so too, or have the samples first as all others.
/// The sizes tell which, and where they allow both, the model's own layout holds.
bool has_models_layout(const Shape& array, const Shape& declared, const Shape& targets, bool output_is_time_major) {
  if (array.size() < 2 || array[0] == array[1]) return true;
  if (declared[0] > 0) return array[1] != declared[0];
  return targets[0] != array[0] || (output_is_time_major && targets.size() > 1 && targets[1] == array[1]);
}

Tensor class_indices(const std::vector<std::string>& targets, std::vector<std::string>& class_names) {
  const std::set<std::string> names(targets.begin(), targets.end());
  class_names.assign(names.begin(), names.end());
  Tensor indices(DType::Int64, {std::ssize(targets)});
  std::ranges::transform(targets, indices.values<int64_t>().begin(), [&](const std::string& name) {
    return std::ranges::lower_bound(class_names, name) - class_names.begin();
  });
  return indices;
}

}  // namespace

ArrayDataset::ArrayDataset(std::vector<Input> inputs, Tensor targets, bool target_is_time_major)
    : inputs_(std::move(inputs)), target_is_time_major_(target_is_time_major) {
  this->targets = std::move(targets);
}

Shard ArrayDataset::batch(Indices samples, const Augmentation& augmentation, ThreadPool& pool) {
  Shard shard = Dataset::batch(samples, augmentation, pool);
  if (target_is_time_major_) shard.targets[kTargetName] = swap_leading_axes(shard.targets[kTargetName]);
  return shard;
}

TensorMap ArrayDataset::inputs(Indices samples, const Augmentation& /*augmentation*/, ThreadPool& /*pool*/) {
  if (check_source) check_source();
  TensorMap feeds;
  for (const auto& [name, array, dtype, is_time_major] : inputs_) {
    const Tensor rows = (array.shape().empty() ? array : take_rows(array, samples)).as(dtype);
    feeds[name] = is_time_major ? swap_leading_axes(rows) : rows;
  }
  return feeds;
}

uint64_t ArrayDataset::input_hash(int64_t sample) const {
  uint64_t hash = 0;
  for (const Input& input : inputs_) {
    const Tensor& array = input.array;
    hash =
        hash_combine(hash, array.shape().empty() ? hash_bytes(array.data(), array.bytes()) : hash_row(array, sample));
  }
  return hash;
}

std::shared_ptr<ArrayDataset> array_dataset(const TensorMap& arrays, const Model& model, const std::string& output,
                                            const std::string& origin) {
  std::vector<std::string> present;
  for (const auto& [name, array] : arrays) {
    if (array) present.push_back(name);
  }
  require_names(present, model, origin);
  const auto describe = [&](const std::string& name) { return fmt::format("\"{}\" in {}", name, origin); };
  Tensor targets = arrays.at(kTargetName);
  require(!targets.shape().empty() && targets.size() > 0, "{} has the shape {}; give a target for each sample",
          describe(kTargetName), to_string(targets.shape()));

  const std::set<std::string> time_major = edit::time_major_values(*ModelAccess::unwrap(model));
  const std::vector<TensorInfo> declared = model.inputs();
  const auto sequence =
      std::ranges::find_if(declared, [&](const auto& input) { return time_major.contains(input.name); });
  const bool output_is_time_major = time_major.contains(output);
  bool samples_are_second = false;
  if (sequence != declared.end()) {
    const Shape& fed = arrays.at(sequence->name).shape();
    samples_are_second = has_models_layout(fed, sequence->shape, targets.shape(), output_is_time_major);
    const Shape& given = targets.shape();
    if (samples_are_second && fed.size() > 1 && given.size() > 1 && given[1] == fed[1] &&
        (given[0] != fed[1] || output_is_time_major)) {
      targets = swap_leading_axes(targets);
    }
  }
  check_values(targets, DType::Float32, Floats::Finite, describe(kTargetName));

  // An attention mask may hold -inf.
  const Floats allowed = edit::takes_missing_values(*ModelAccess::unwrap(model)) ? Floats::Any : Floats::NoNan;
  std::vector<ArrayDataset::Input> inputs;
  for (TensorInfo input : declared) {
    const bool is_time_major = time_major.contains(input.name);
    const bool must_swap = is_time_major && samples_are_second;
    if (is_time_major && !must_swap) std::swap(input.shape[0], input.shape[1]);
    Tensor array = arrays.at(input.name);
    check_shape(array, input, targets.shape()[0], must_swap ? 1 : 0, describe(input.name));
    if (must_swap) array = swap_leading_axes(array);
    check_values(array, input.dtype, allowed, describe(input.name));
    inputs.push_back({input.name, array, input.dtype, is_time_major});
  }
  // A target may leave out the output's axis of one step.
  const auto& output_shape = edit::find_output(*ModelAccess::unwrap(model), output).shape;
  const bool has_steps =
      output_is_time_major && targets.shape().size() > 1 && !(output_shape && output_shape->at(0).size == 1);
  return std::make_shared<ArrayDataset>(std::move(inputs), targets, has_steps);
}

std::shared_ptr<ArrayDataset> read_array_dataset(const std::filesystem::path& path, const Model& model,
                                                 const std::string& output, std::vector<std::string>& class_names) {
  const std::vector<std::string> wanted = wanted_names(model);
  std::vector<std::string> present;
  const auto is_wanted = [&](const std::string& name) {
    present.push_back(name);
    return std::ranges::count(wanted, name) > 0;
  };
  StringReaders strings = string_input_readers(model);
  strings[kTargetName].encode = [&](const std::vector<std::string>& names) {
    return class_indices(names, class_names);
  };
  MappedArrays file = map_npz(path, is_wanted, strings);
  require_names(present, model, path.string());
  if (Tensor& targets = file.arrays.at(kTargetName); !class_names.empty()) {
    require(!targets.shape().empty() && targets.shape()[0] == targets.size(),
            "the names in \"{}\" of {} have the shape {}; give one for each sample", kTargetName, path.string(),
            to_string(targets.shape()));
    targets = targets.reshaped({targets.size()});
  }
  const std::shared_ptr<ArrayDataset> dataset = array_dataset(file.arrays, model, output, path.string());
  dataset->targets_are_classes = !class_names.empty();
  dataset->check_source = file.check_unchanged;
  return dataset;
}

}  // namespace burnish::data
