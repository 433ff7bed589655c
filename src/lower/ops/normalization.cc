#include <algorithm>

#include "lower/arrays.h"
#include "lower/spatial.h"
#include "lower/walker.h"

namespace burnish::lower {
namespace {

float epsilon(const Context& node) { return node.real("epsilon", 1e-5F); }

/// An input in the type of the first: statistics and scales may be stored more precisely than the data.
Value parameter(const Context& node, size_t index) { return cast(node.input(index), node.input(0).dtype()); }

Value channel_vector(const Context& node, size_t index, Dim channels) {
  const Value vector = parameter(node, index);
  require(vector.size() == channels, "input {} must have one number for each of {} channels", index, channels);
  return flatten(vector);
}

/// Over all axes but the last: the result, the mean and the biased variance.
Values normalize_batch(Value x, Value scale, Value bias, float epsilon) {
  if (x.dtype() == DType::Float32) return batch_norm(x, scale, bias, epsilon);
  const Axes axes = axis_range(0, x.rank() - 1);
  const Value center = mean(x, axes);
  const Value variance = mean((x - center) * (x - center), axes);
  return {(x - center) / sqrt(variance + epsilon) * scale + bias, flatten(center), flatten(variance)};
}

Values lower_batch_normalization(const Context& node) {
  const Value given = node.input(0);
  // Under spatial = 0, each position of each channel has statistics of its own.
  const bool as_matrix = given.rank() == 1 || (!node.flag("spatial", true) && node.input(1).rank() > 1);
  const Value x = as_matrix ? merge_axes(given, 1, given.rank()) : given;
  const auto vector = [&](size_t index) { return channel_vector(node, index, x.dim(1)); };
  const Value running_mean = vector(3);
  const Value running_variance = vector(4);

  const std::vector<int>& slots = node.call().inputs;
  const std::vector<int>& outputs = node.call().outputs;
  const bool in_training_mode = node.opset() >= 14
                                    ? node.flag("training_mode")
                                    : outputs.size() > 1 && outputs[1] != kNoSlot && !node.flag("is_test");
  if (!node.walker().uses_batch_statistics(slots[3], slots[4]).value_or(in_training_mode)) {
    const Value scale = vector(1) / sqrt(running_variance + epsilon(node));
    const Value shift = vector(2) - running_mean * scale;
    const Value y = x * along_axis(scale, 1, x.rank()) + along_axis(shift, 1, x.rank());
    return {reshape(y, given.shape()), node.input(3), node.input(4), node.input(3), node.input(4)};
  }

  const Values batch = normalize_batch(channels_last(x), vector(1), vector(2), epsilon(node));
  const float momentum = node.real("momentum", 0.9F);
  node.walker().report_statistics(slots[3], slots[4], batch[1], batch[2], momentum);
  const auto updated = [&](size_t output, Value running) {
    if (!node.wants(output)) return Value();
    const Value stored = node.input(output + 2);
    return reshape(cast(running * momentum + batch[output] * (1.0 - momentum), stored.dtype()), stored.shape());
  };
  return {reshape(channels_first(batch[0]), given.shape()), updated(1, running_mean), updated(2, running_variance),
          batch[1], batch[2]};
}

ElementType batch_normalization_types(const NodeInfo& node, size_t output) {
  return node.input_type(output == 0 ? 0 : 3);
}

bool stashes_float64(const Context& node) {
  return type_attribute(node, "stash_type", ElementType::Float32) == ElementType::Float64;
}

/// layer_norm, in float64 where stash_type asks for that. A type that is narrower than the data's is not followed.
Value normalize_rows(const Context& node, Value rows, Value scale, Value bias, bool centered) {
  const bool widens = stashes_float64(node);
  const auto stashed = [&](Value x) { return x && widens ? cast(x, DType::Float64) : x; };
  return cast(layer_norm(stashed(rows), stashed(scale), stashed(bias), epsilon(node), centered), rows.dtype());
}

/// An entry for each channel, from one for each of as many or fewer parts. Absent if all are `neutral`.
Value per_channel(Value vector, Dim channels, float neutral) {
  const Tensor* known = vector.dtype() == DType::Float32 ? vector.tensor() : nullptr;
  if (known != nullptr && std::ranges::count(known->values<float>(), neutral) == known->size()) return {};
  return repeat_each(vector, 0, channels / std::max<int64_t>(vector.size(), 1));
}

/// Scale and bias are given for each channel, or for each group.
Value normalize_groups(const Context& node, int64_t groups) {
  constexpr int64_t kFewestChannels = 8;
  Value x = node.input(0);
  require(x.dim(1) % groups == 0, "{} channels do not split into {} groups", x.dim(1), groups);
  const auto vector = [&](size_t index) {
    return channel_vector(node, index, node.input(index).size() == groups ? Dim(groups) : node.input(0).dim(1));
  };
  // PyTorch writes a group norm as an instance norm of the image, reshaped to a row for each group.
  if (x.is(Op::Reshape) && x.dim(1) == groups) {
    const Value image = x.operand(0);
    if (image.rank() > 2 && is_surely_equal(image.dim(0), x.dim(0)) && !image.dim(1).is_open() &&
        image.dim(1) % groups == 0)
      x = image;
  }
  const Value scale = per_channel(vector(1), x.dim(1), 1);
  const Value bias = per_channel(vector(2), x.dim(1), 0);
  // With the channels last, as the convolutions around it have them, unless they are too few to fill a vector.
  if (x.dtype() == DType::Float32 && !stashes_float64(node) && x.rank() > 2 && x.dim(1) >= kFewestChannels &&
      x.size() > 0)
    return reshape(channels_first(group_norm(channels_last(x), scale, bias, epsilon(node), groups)),
                   node.input(0).shape());

  const Value rows = reshape(x, {x.dim(0), groups, element_count(x.shape(), 1, x.rank()) / groups});
  Value y = reshape(normalize_rows(node, rows, {}, {}, true), x.shape());
  if (scale) y = y * along_axis(scale, 1, x.rank());
  return reshape(bias ? y + along_axis(bias, 1, x.rank()) : y, node.input(0).shape());
}

Value lower_instance_normalization(const Context& node) {
  return normalize_groups(node, std::max<int64_t>(node.input(0).dim(1), 1));
}

Value lower_group_normalization(const Context& node) { return normalize_groups(node, node.count("num_groups")); }

int64_t first_normalized_axis(const Context& node) {
  return normalize_axis(node.integer("axis", -1), node.input(0).rank());
}

Value normalize_layer(const Context& node, Value bias, bool centered) {
  const Value x = node.input(0);
  const int64_t axis = first_normalized_axis(node);
  const Dims layer(x.shape().begin() + axis, x.shape().end());
  const Value rows = merge_axes(x, axis, x.rank());
  const Value scale = parameter(node, 1);
  if (scale.shape() == layer && (!bias || bias.shape() == layer)) {
    return reshape(normalize_rows(node, rows, flatten(scale), bias ? flatten(bias) : bias, centered), x.shape());
  }
  const Value y = reshape(normalize_rows(node, rows, {}, {}, centered), x.shape()) * scale;
  return bias ? y + bias : y;
}

ElementType layer_normalization_types(const NodeInfo& node, size_t output) {
  return output == 0 ? node.input_type(0) : type_attribute(node, "stash_type", ElementType::Float32);
}

Values lower_layer_normalization(const Context& node) {
  const Value y = normalize_layer(node, node.has_input(2) ? parameter(node, 2) : Value(), true);
  if (!node.wants(1) && !node.wants(2)) return {y};
  const Value x = cast(node.input(0), working_type(layer_normalization_types(node, 1)));
  const Axes axes = axis_range(first_normalized_axis(node), x.rank());
  const Value center = mean(x, axes);
  return {y, center, 1.0 / sqrt(mean((x - center) * (x - center), axes) + epsilon(node))};
}

Value lower_rms_normalization(const Context& node) {
  return cast(normalize_layer(node, {}, false), node.input(1).dtype());
}

Value lower_lp_normalization(const Context& node) {
  const Value x = node.input(0);
  const Value norm = lp_norm(x, static_cast<double>(node.count("p", 2)), {node.integer("axis", -1)});
  return x / select(equal(norm, 0.0), 1.0, norm);
}

Value lower_mean_variance_normalization(const Context& node) {
  const Value x = node.input(0);
  Axes axes = node.has("axes") ? node.integers("axes") : Axes{0, 2, 3};
  // These two flags are from the time when it was experimental.
  if (node.flag("across_channels") || axes.empty()) axes = axis_range(0, x.rank());
  const Value centered = x - mean(x, axes);
  if (!node.flag("normalize_variance", true)) return centered;
  return centered / (root(mean(centered * centered, axes), 2) + node.real("epsilon", 1e-9F));
}

Value lower_lrn(const Context& node) {
  const Value x = node.input(0);
  const int64_t size = node.count("size");
  Value total;
  for (const Value tap : axis_taps(x * x, 1, {.size = size, .pad_before = (size - 1) / 2, .pad_after = size / 2}, 0)) {
    total = total ? total + tap : tap;
  }
  const double alpha = node.real("alpha", 1e-4F) / static_cast<double>(size);
  return x * power(total * alpha + node.real("bias", 1), -node.real("beta", 0.75F));
}

const Family kNormalizationFamily(
    "Normalization", {
                         {"BatchNormalization",
                          lower_batch_normalization,
                          {.types = batch_normalization_types, .settings = inputs_at(3, 4)}},
                         {"InstanceNormalization", lower_instance_normalization},
                         {"GroupNormalization", lower_group_normalization},
                         {"LayerNormalization", lower_layer_normalization, {.types = layer_normalization_types}},
                         {"RMSNormalization", lower_rms_normalization, {.types = like_input<1>}},
                         {"LpNormalization", lower_lp_normalization},
                         {"MeanVarianceNormalization", lower_mean_variance_normalization},
                         {"LRN", lower_lrn},
                     });

}  // namespace
}  // namespace burnish::lower
