#include "train/parameters.h"

#include <algorithm>
#include <cstdlib>
#include <optional>
#include <unordered_map>

#include "base/error.h"
#include "base/numbers.h"
#include "edit/heads/head.h"
#include "edit/magnitude.h"
#include "edit/metadata/metadata.h"
#include "edit/weights/roles.h"
#include "edit/weights/weights.h"
#include "lower/statistics.h"
#include "onnx/walk.h"
#include "train/globs.h"

namespace burnish::training {
namespace {

DType training_type(DType stored) { return stored == DType::Float16 ? DType::Float32 : stored; }

bool contains(const std::vector<std::string>& names, const std::string& name) {
  return std::find(names.begin(), names.end(), name) != names.end();
}

/// The tensors that these outputs have a gradient for, in the order in which the model first reads them.
std::vector<edit::TensorRole> candidates_of_outputs(onnx::Model model, const std::vector<std::string>& outputs) {
  std::erase_if(model.graph.outputs, [&](const onnx::ValueInfo& other) { return !contains(outputs, other.name); });
  for (const std::string& name : outputs) {
    if (std::ranges::count(model.graph.outputs, name, &onnx::ValueInfo::name) == 0)
      model.graph.outputs.push_back({name});
  }
  std::vector<edit::TensorRole> weights = edit::find_roles(model);
  std::unordered_map<std::string_view, size_t> first_read;
  onnx::for_each_node(model.graph, [&](const onnx::Node& node) {
    for (const std::string& input : node.inputs) first_read.try_emplace(input, first_read.size());
  });
  std::stable_sort(weights.begin(), weights.end(), [&](const edit::TensorRole& a, const edit::TensorRole& b) {
    return first_read.contains(a.name) &&
           (!first_read.contains(b.name) || first_read.at(a.name) < first_read.at(b.name));
  });
  return weights;
}

/// The first element that is not finite, unless `source` has the same one in its place.
std::optional<double> find_new_infinity(const Tensor& tensor, const Tensor& source) {
  if (std::isfinite(edit::largest_magnitude(tensor))) return std::nullopt;
  const Tensor values = tensor.as(DType::Float64);
  const Tensor old_values = source ? source.as(DType::Float64) : Tensor(DType::Float64, tensor.shape());
  for (size_t i = 0; const double value : values.values<double>()) {
    const double old = old_values.values<double>()[i++];
    if (!std::isfinite(value) && value != old && !(std::isnan(value) && std::isnan(old))) return value;
  }
  return std::nullopt;
}

}  // namespace

Parameters::Parameters(onnx::Model model, const std::vector<std::string>& outputs, const TrainerOptions& options,
                       Runtime& runtime)
    : skeleton_(std::move(model)) {
  choose_weights(outputs, options, runtime);
  choose_statistics(options, runtime);
  std::vector<std::string> freezable = known_names_;
  freezable.insert(freezable.end(), statistic_names_.begin(), statistic_names_.end());
  for (const std::string& glob : options.freeze) require_match(glob, freezable, "freeze");
  release_weights();
  training_lowerer_ = std::make_shared<lower::Lowerer>(std::make_shared<onnx::Model>(skeleton_));
}

void Parameters::choose_weights(const std::vector<std::string>& outputs, const TrainerOptions& options,
                                Runtime& runtime) {
  edit::mark_roles(skeleton_);
  const auto is_weight = [&](const edit::TensorRole& found) {
    return found.role == edit::Role::Weight || matches_any(options.unfreeze, found.name);
  };
  std::vector<std::string> fixed;
  for (const edit::TensorRole& found : edit::find_roles(skeleton_)) {
    (found.role == edit::Role::Weight ? known_names_ : fixed).push_back(found.name);
  }
  known_names_.insert(known_names_.end(), fixed.begin(), fixed.end());
  for (const std::string& glob : options.unfreeze) {
    require(std::ranges::any_of(known_names_, [&](const std::string& name) { return matches(glob, name); }),
            "unfreeze names \"{}\", which matches no tensor that could learn; `burnish inspect` lists those that are "
            "held fixed",
            glob);
  }

  const std::vector<std::string> head =
      options.head_only ? edit::find_head(skeleton_, options.output).weights : std::vector<std::string>();
  std::vector<Tensor> initial;
  std::vector<Type> types;
  for (const edit::TensorRole& found : candidates_of_outputs(skeleton_, outputs)) {
    const auto& [name, tensor, role] = found;
    candidates_.push_back(name);
    if (!is_weight(found)) continue;
    if (matches_any(options.freeze, name) || (options.head_only && !contains(head, name))) {
      frozen_names_.push_back(name);
      continue;
    }
    indices_.emplace(name, names_.size());
    names_.push_back(name);
    if (!std::isfinite(edit::largest_magnitude(tensor))) with_infinities_.emplace(name, tensor.clone());
    initial.push_back(tensor);
    types.push_back({training_type(tensor.dtype()), tensor.shape()});
  }
  weights_ = DeviceTensor::in_shared_buffers(runtime, types);
  for (size_t i = 0; i < weights_.size(); ++i) weights_[i].write(initial[i]);
}

void Parameters::choose_statistics(const TrainerOptions& options, Runtime& runtime) {
  TensorMap live;
  const TensorMap stored = edit::stored_tensors(skeleton_);
  for (const auto& [mean, variance, are_stored] : lower::running_statistics(skeleton_)) {
    const bool is_live = options.batch_norm == BatchNormMode::Train && !matches_any(options.freeze, mean) &&
                         !matches_any(options.freeze, variance);
    if (!are_stored) {
      if (is_live)
        warn(fmt::format("\"{}\" is not a tensor that training can update, so its batch norm is frozen", mean));
      continue;
    }
    for (const std::string& name : {mean, variance}) {
      statistic_names_.push_back(name);
      if (is_live) live[name] = stored.at(name);
    }
  }
  statistics_ = RunningStatistics(runtime, live);
}

// Replaces the skeleton's learning weights by shared zeros, so that the trainer does not keep the caller's copy alive.
// A model's tensors may share one block of memory, so the others are copied out too if that frees more than it takes.
void Parameters::release_weights() {
  std::vector<onnx::StoredTensor*> learned;
  std::vector<onnx::StoredTensor*> others;
  size_t largest = 1;
  int64_t saved_bytes = 0;
  const auto sort = [&](onnx::StoredTensor& tensor, bool learns) {
    (learns ? learned : others).push_back(&tensor);
    saved_bytes += (learns ? 1 : -1) * static_cast<int64_t>(tensor.data.bytes());
    if (learns) largest = std::max(largest, tensor.data.bytes());
  };
  onnx::for_each_graph(skeleton_.graph, [&](onnx::Graph& graph) {
    for (onnx::StoredTensor& tensor : graph.initializers) sort(tensor, find(tensor.name) >= 0);
  });
  onnx::for_each_node(skeleton_.graph, [&](onnx::Node& node) {
    for (onnx::Attribute& attribute : node.attributes) {
      for (onnx::StoredTensor& tensor : attribute.tensors) sort(tensor, false);
    }
  });
  const std::shared_ptr<void> zeros(std::calloc(largest, 1), std::free);
  for (onnx::StoredTensor* tensor : learned) tensor->data = Tensor(tensor->data.dtype(), tensor->data.shape(), zeros);
  if (saved_bytes <= 0) return;
  for (onnx::StoredTensor* tensor : others) tensor->data = tensor->data.clone();
}

int64_t Parameters::find(const std::string& name) const {
  const auto found = indices_.find(name);
  return found == indices_.end() ? -1 : found->second;
}

std::vector<bool> Parameters::with_infinities() const {
  std::vector<bool> flags;
  for (const std::string& name : names_) flags.push_back(with_infinities_.contains(name));
  return flags;
}

TensorMap Parameters::learned_weights() const {
  TensorMap tensors;
  for (size_t i = 0; i < names_.size(); ++i) tensors.emplace(names_[i], weights_[i].read());
  return tensors;
}

TensorMap Parameters::changing_tensors() const {
  TensorMap tensors = live_statistics();
  tensors.merge(learned_weights());
  return tensors;
}

TensorMap Parameters::with_stored(TensorMap changing, const std::vector<std::string>& names) const {
  const TensorMap stored = edit::stored_tensors(skeleton_);
  for (const std::string& name : names) {
    if (changing.contains(name)) continue;
    const Tensor& tensor = stored.at(name);
    changing.emplace(name, tensor.as(training_type(tensor.dtype())).clone());
  }
  return changing;
}

TensorMap Parameters::all_weights() const { return with_stored(learned_weights(), frozen_names_); }

TensorMap Parameters::all_statistics() const { return with_stored(live_statistics(), statistic_names_); }

void Parameters::check(const TensorMap& tensors) const {
  const TensorMap stored = edit::stored_tensors(skeleton_);
  for (const auto& [name, tensor] : tensors) {
    require(find(name) >= 0 || contains(known_names_, name) || contains(statistic_names_, name),
            "the model has no weight \"{}\"; `burnish inspect` lists their names", name);
    const Shape& shape = stored.at(name).shape();
    if (!tensor || tensor.shape() != shape) {
      fail("\"{}\" has the shape {}, not {}; give a tensor of that shape", name, to_string(shape),
           to_string(tensor.shape()));
    }
    require(is_float(tensor.dtype()), "the tensor for \"{}\" is {}; convert it to float32", name,
            name_of(tensor.dtype()));
  }
}

void Parameters::check_finite(const TensorMap& tensors, std::string_view remedy) const {
  const TensorMap stored = edit::stored_tensors(skeleton_);
  for (const auto& [name, tensor] : tensors) {
    // The skeleton has zeros for a weight that learns.
    const Tensor& source = with_infinities_.contains(name) ? with_infinities_.at(name) : stored.at(name);
    if (const auto value = find_new_infinity(tensor, source)) {
      fail("\"{}\" holds {}, where the source model is finite; {}", name, std::isnan(*value) ? "NaN" : "infinity",
           remedy);
    }
    if (source.dtype() != tensor.dtype() && find_new_infinity(tensor.as(source.dtype()), source)) {
      fail("\"{}\" holds more than the file's {} can; {}, or start from a model of a wider type", name,
           name_of(source.dtype()), remedy);
    }
  }
}

void Parameters::assign(const TensorMap& tensors) {
  TensorMap constants;
  for (const auto& [name, tensor] : tensors) {
    if (find(name) < 0 && !statistics_.contains(name)) constants.emplace(name, tensor.clone());
  }
  if (!constants.empty()) {
    auto changed = std::make_shared<onnx::Model>(skeleton_);
    edit::replace_tensors(*changed, constants);
    training_lowerer_ = std::make_shared<lower::Lowerer>(changed);
    skeleton_ = *changed;
  }
  for (const auto& [name, tensor] : tensors) {
    if (find(name) >= 0) weights_[find(name)].write(tensor);
  }
  statistics_.write(statistics_.live(), tensors);
  note_new_statistics();
}

void Parameters::set_metadata(const std::string& key, const std::string& value) {
  edit::set_metadata(skeleton_, key, value);
}

std::shared_ptr<const lower::Lowerer> Parameters::inference_lowerer() const {
  if (statistics_.parts().empty()) return training_lowerer_;
  if (inference_lowerer_ == nullptr) {
    auto model = std::make_shared<onnx::Model>(skeleton_);
    edit::replace_tensors(*model, live_statistics());
    inference_lowerer_ = std::make_shared<lower::Lowerer>(model);
  }
  return inference_lowerer_;
}

}  // namespace burnish::training
