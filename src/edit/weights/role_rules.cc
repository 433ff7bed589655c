#include "edit/weights/role_rules.h"

#include <algorithm>
#include <cmath>

#include "base/numbers.h"
#include "edit/nodes.h"
#include "edit/ranks.h"
#include "edit/weights/designed_layers.h"
#include "edit/weights/value_patterns.h"
#include "onnx/properties.h"
#include "onnx/walk.h"

namespace burnish::edit {
namespace {

bool belongs_to_layer(const Tensor& tensor, const TensorUse& use) {
  return use.has(kLayerWeight) || (use.has(kLayerBias) && is_vector(tensor.shape()));
}

/// Whether it holds what a scale or a shift starts training with: nobody writes x·1, x·0 or x + 0 for another reason.
bool looks_fresh(const Tensor& tensor, const TensorUse& use) {
  const std::optional<double> value = uniform_value(tensor);
  if (!value || *value == 0) return value.has_value();
  const double exponent = std::log10(*value);  // layer scales start at 1, 0.1, 1e-5 and the like
  return use.has(kFactor) && exponent < 0.5 && std::abs(exponent - std::round(exponent)) < 1e-2;
}

bool is_bins(const Tensor& tensor, const TensorUse& use) {
  // A shorter list of random numbers is too often monotonic by chance.
  constexpr int64_t kMinUnevenBins = 8;
  return use.has(kAveraged) && tensor.size() > 2 && is_vector(tensor.shape()) && is_monotonic(tensor) &&
         (tensor.size() >= kMinUnevenBins || counts_in_halves(tensor) || holds_literals(tensor) || is_regular(tensor));
}

bool is_statistic(const Tensor& tensor, const TensorUse& use) {
  if (use.has(kLayerWeight) && !use.has(kVariance)) return false;
  if (use.has(kInputStatistic)) return true;
  if (!is_vector(tensor.shape())) return false;
  return (use.has(kStandardizes | kVariance) && tensor.size() > 1) ||
         (use.has(kOnInput | kOutputStatistic) && !looks_fresh(tensor, use));
}

/// skl2onnx names the tensors of a network after its attributes. All others are those of the steps before it.
bool is_scikit_learn_weight(std::string_view name) {
  return name.starts_with("coefficient") || name.starts_with("intercepts");
}

/// A mask that hid nothing when it was exported. A fresh bias by position has an axis for the heads.
bool is_empty_mask(const Tensor& tensor, const TensorUse& use) {
  const Shape& shape = tensor.shape();
  return use.has(kOnScores) && (shape.size() < 3 || shape[shape.size() - 3] == 1) && uniform_value(tensor);
}

bool is_pattern(const Tensor& tensor, const TensorUse& use) {
  if (const std::optional<double> value = uniform_value(tensor))
    return std::abs(*value) > 1 && counts_in_halves(tensor);
  // A learned bias by relative position repeats its values too, and so does a scale in 16 bits that has barely moved.
  const bool may_repeat = is_vector(tensor.shape()) || use.has(kOnScores);
  const bool repeats = has_few_values(tensor) && (!may_repeat || holds_literals(tensor));
  return repeats || counts_in_halves(tensor) || is_sinusoid_table(tensor) || is_regular(tensor);
}

}  // namespace

RoleRules::RoleRules(const onnx::Model& model, const lower::ResolvedModel& resolved,
                     std::unordered_set<std::string> lifted)
    : resolved_(resolved),
      uses_(find_uses(resolved)),
      designed_(find_designed_operands(resolved, uses_)),
      record_(model),
      in_nodes_(std::move(lifted)) {
  survey_storage(model);
  survey_batch(model);
}

void RoleRules::survey_storage(const onnx::Model& model) {
  onnx::for_each_node(model.graph, [&](const onnx::Node& node) {
    if (is(node, "Constant")) in_nodes_.insert(node.outputs[0]);
  });
  is_from_pytorch_ = onnx::producer_name(model) == "pytorch";
  is_scikit_learn_network_ =
      onnx::producer_name(model) == "skl2onnx" &&
      std::ranges::any_of(model.graph.initializers, is_scikit_learn_weight, &onnx::StoredTensor::name);
  int64_t layers_in_nodes = 0;
  int64_t initializers = 0;
  bool has_float_nodes = false;
  bool has_integer_initializers = false;
  int64_t fresh_scales = 0;
  int64_t moved_scales = 0;
  for (size_t i = 0; i < resolved_.slots.size(); ++i) {
    const lower::Slot& slot = resolved_.slots[i];
    const TensorUse& use = uses_.of_slot[i];
    if (slot.addressable && !is_float(slot.stored.dtype()) && !in_nodes_.contains(slot.name)) {
      has_integer_initializers = true;
    }
    if (!can_learn(slot)) continue;
    if (is_in_node(slot.name)) {
      has_float_nodes |= in_nodes_.contains(slot.name);
      // Such filters as a blur's are written by hand.
      const bool is_designed =
          is_bins(slot.stored, use) || (uniform_value(slot.stored) != 0 && has_few_values(slot.stored));
      if (use.has(kLayerWeight | kLookedUp) && !is_designed) ++layers_in_nodes;
    } else {
      ++initializers;
      has_scalar_initializers_ |= slot.stored.shape().empty();
      if (use.has(kFactor) && slot.stored.size() > 1 && is_attribute_path(slot.name)) {
        ++(uniform_value(slot.stored) ? fresh_scales : moved_scales);
      }
    }
  }
  // PyTorch stores parameters in nodes only for a frozen module, and then all of them.
  keeps_weights_apart_ = initializers > 0 && layers_in_nodes <= (is_from_pytorch_ ? initializers : 0);
  const bool is_as_traced =
      is_from_pytorch_ && !record_.is_present() && (!in_nodes_.empty() || !has_integer_initializers);
  keeps_constants_apart_ = keeps_weights_apart_ && (has_float_nodes || is_as_traced);
  is_trained_ = moved_scales > 0 && fresh_scales == 0;
}

void RoleRules::survey_batch(const onnx::Model& model) {
  if (resolved_.main.inputs.empty()) return;
  const auto input =
      std::ranges::find(model.graph.inputs, resolved_.slots[resolved_.main.inputs[0]].name, &onnx::ValueInfo::name);
  if (!input->shape || input->shape->size() < 2 || input->shape->front().size < 2) return;
  batch_ = input->shape->front().size;
  onnx::Model copy = model;
  const Scope scope(copy);
  const Ranks ranks(scope, nullptr);
  for (const TensorUse& use : uses_.of_slot) {
    for (const std::string& partner : use.partners) {
      if (const auto rank = ranks.of(partner)) ranks_.emplace(partner, *rank);
    }
  }
}

bool RoleRules::is_in_node(const std::string& name) const {
  return in_nodes_.contains(name) || is_named_for_constant_node(name);
}

// A first axis as long as the batch may also count positions, if the data has another axis in front of it.
bool RoleRules::is_per_sample(const Tensor& tensor, const TensorUse& use) const {
  const Shape& shape = tensor.shape();
  if (shape.size() < 2 || shape[0] != batch_ || use.has(kLayerWeight | kLookedUp)) return false;
  const auto has_same_rank = [&](const std::string& partner) {
    return ranks_.contains(partner) && ranks_.at(partner) == std::ssize(shape);
  };
  return use.is_concatenated || std::ranges::any_of(use.partners, has_same_rank) ||
         (has_equal_rows(tensor) && !uniform_value(tensor));
}

Role RoleRules::role_of(size_t slot) const {
  const Tensor& tensor = resolved_.slots[slot].stored;
  const TensorUse& use = uses_.of_slot[slot];
  if (is_mask(tensor)) return Role::Mask;
  // PyTorch's detectors keep their bins as a parameter that takes no gradient.
  if (is_bins(tensor, use)) return Role::Bins;
  if (const std::optional<Role> role = role_by_storage(resolved_.slots[slot], use)) return *role;
  if (tensor.size() == 1) return role_of_number(resolved_.slots[slot], use);
  if (!uses_.has_layers) {
    // Such a model has nothing else that could learn.
    return !use.has(kLayerWeight) && has_huge_value(tensor) ? Role::Mask : Role::Weight;
  }
  if (use.has(kRotates) || (use.has(kAngles) && is_regular(tensor))) return Role::Pattern;
  if (is_statistic(tensor, use)) return Role::Statistic;
  if (use.has(kScalesWeights) && holds_zeros_and_ones(tensor)) return Role::Mask;
  if (designed_.contains(slot)) return designed_.at(slot);
  if (belongs_to_layer(tensor, use)) return Role::Weight;
  if (use.has(kLookedUp)) return is_sinusoid_table(tensor) ? Role::Pattern : Role::Weight;
  return is_per_sample(tensor, use) ? Role::PerSample : role_by_values(resolved_.slots[slot], use);
}

std::optional<Role> RoleRules::role_by_storage(const lower::Slot& slot, const TensorUse& use) const {
  if (is_scikit_learn_network_)
    return is_scikit_learn_weight(slot.name) ? Role::Weight : slot.stored.size() == 1 ? Role::Number : Role::Statistic;
  switch (record_.provenance(slot.name)) {
    case Provenance::Parameter: return Role::Weight;
    case Provenance::NoParameter: return slot.stored.size() == 1 ? Role::Number : Role::Buffer;
    case Provenance::FromParameter:
      if (!is_per_sample(slot.stored, use) || !has_equal_rows(slot.stored)) return Role::Weight;
      return Role::WeightCopies;
    case Provenance::Unknown: break;
  }
  if (!keeps_weights_apart_ || !is_in_node(slot.name) || is_paddle_parameter(slot.name)) return std::nullopt;
  return slot.stored.size() == 1 ? Role::Number : Role::Constant;
}

// A single number has no pattern to judge it by, and most single numbers are constants of a formula.
Role RoleRules::role_of_number(const lower::Slot& slot, const TensorUse& use) const {
  const Tensor& tensor = slot.stored;
  const bool is_scalar = tensor.shape().empty();
  if (use.has(kLayerWeight) && !is_scalar) return Role::Weight;
  if (use.has(kFills) || (has_huge_value(tensor) && !use.has(kLayerBias))) return Role::Mask;
  if (is_paddle_parameter(slot.name)) return Role::Weight;
  if (uses_.has_layers && is_statistic(tensor, use)) return is_scalar ? Role::Number : Role::Statistic;
  const bool is_named = !is_in_node(slot.name) && is_attribute_path(slot.name);
  const double value = uniform_value(tensor).value_or(NAN);
  const bool is_epsilon = use.has(kInFormula) && use.has(kAddend);
  const bool is_stride = use.has(kDecodes) && value > 1 && counts_in_halves(tensor);
  if (is_named && keeps_constants_apart_ && !is_epsilon && !is_stride) return Role::Weight;
  if (is_scalar || use.has(kInFormula)) return Role::Number;
  if (!uses_.has_layers || use.has(kLayerBias)) return Role::Weight;
  if (is_in_node(slot.name) || slot.name.starts_with('/')) return Role::Number;
  if (looks_fresh(tensor, use) || (is_named && is_from_pytorch_ && !record_.is_present() && !is_stride))
    return Role::Weight;
  const bool is_whole = std::abs(value) > 1 && counts_in_halves(tensor);
  const bool may_be_literal = has_scalar_initializers_ || is_from_pytorch_ || use.has(kOnScores);
  return is_whole || (may_be_literal && is_literal(value)) ? Role::Number : Role::Weight;
}

Role RoleRules::role_by_values(const lower::Slot& slot, const TensorUse& use) const {
  const Tensor& tensor = slot.stored;
  const std::optional<double> value = uniform_value(tensor);
  if (has_huge_value(tensor) || is_empty_mask(tensor, use)) return Role::Mask;
  if (use.has(kInitialState) && value) return Role::State;
  if (use.has(kInFormula) && value) return Role::Constant;
  if (is_pattern(tensor, use)) return Role::Pattern;
  if (use.has(kDecodes) && !looks_fresh(tensor, use)) return Role::Decoding;
  // In a trained model, a folded parameter would no longer hold one value throughout. A small uniform value may still
  // be a new layer scale that was added afterwards.
  constexpr double kLargestFreshGate = 0.1F;
  if (is_trained_ && value > kLargestFreshGate && is_named_for_node(slot.name)) return Role::Pattern;
  return Role::Weight;
}

}  // namespace burnish::edit
