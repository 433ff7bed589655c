// Operators that make a tensor from a rule or from random numbers, and Dropout.
#include <numbers>

#include "graph/sizes.h"
#include "lower/arrays.h"
#include "lower/stored.h"
#include "lower/walker.h"

namespace burnish::lower {
namespace {

ElementType fill_type(const NodeInfo& node, size_t /*output*/) {
  return node.has("value") ? node.tensor("value").type : ElementType::Float32;
}

Value lower_constant_of_shape(const Context& node) {
  require(node.has_input(0), "input 0 is missing");
  const Dims shape = node.host_sizes(0);
  if (!node.has("value")) return full(node.graph(), DType::Float32, shape, 0);
  const Tensor value = decode(node.tensor("value")).as(working_type(fill_type(node, 0)));
  return broadcast_to(as_scalar(node.graph().constant(value)), shape);
}

/// A bound as a size, if it is a whole number that is far from overflowing.
std::optional<Dim> whole_bound(const Context& node, size_t index) {
  constexpr int64_t kExactInFloat = 1 << 23;
  const Value bound = node.input(index);
  const bool is_size = is_integer(bound.dtype()) || known_sizes(bound);
  if (!is_size && !(std::abs(node.host_real(index)) <= kExactInFloat && std::fmod(node.host_real(index), 1) == 0))
    return {};
  const Dim number = node.host_size(index);
  const int64_t limit = is_integer(bound.dtype()) ? kMaxElements : kExactInFloat;
  return number >= -limit && number <= limit ? std::optional(number) : std::nullopt;
}

Dim range_length(const Context& node) {
  const double delta = node.host_real(2);
  require(delta != 0, "its step cannot be 0");
  const std::optional<Dim> start = whole_bound(node, 0);
  const std::optional<Dim> limit = whole_bound(node, 1);
  const std::optional<Dim> step = whole_bound(node, 2);
  if (start && limit && step) {
    return ceil_div(std::max<Dim>(*step > 0 ? *limit - *start : *start - *limit, 0), std::max(*step, -*step));
  }
  double length = 0;
  if (is_integer(node.input(0).dtype())) {
    length = static_cast<double>((static_cast<long double>(node.host_integer(1)) - node.host_integer(0)) / delta);
  } else if (node.input(0).dtype() == DType::Float32) {
    length = static_cast<float>(node.host_real(1) - node.host_real(0)) / static_cast<float>(delta);
  } else {
    length = (node.host_real(1) - node.host_real(0)) / delta;
  }
  require(length <= kMaxElements, "it would have {} elements", length);
  return static_cast<int64_t>(std::ceil(std::max(length, 0.0)));
}

Value lower_range(const Context& node) {
  const Value start = as_scalar(node.input(0));
  const bool is_narrow = node.input_type(0) == ElementType::Float16 || node.input_type(0) == ElementType::BFloat16;
  const DType dtype =
      is_narrow ? working_type(type_attribute(node, "stash_type", ElementType::Float32)) : start.dtype();
  const Value offsets = cast(iota(node.graph(), range_length(node)), dtype) * cast(as_scalar(node.input(2)), dtype);
  return cast(cast(start, dtype) + offsets, start.dtype());
}

ElementType dtype_or_input(const NodeInfo& node, size_t /*output*/) {
  return type_attribute(node, "dtype", node.has_input(0) ? node.input_type(0) : ElementType::Float32);
}

Value as_result(const Context& node, Value x) { return cast(x, working_type(dtype_or_input(node, 0))); }

Value lower_eye_like(const Context& node) {
  const Dims& shape = node.input(0, 2).shape();
  const Value offset = positions(node.graph(), shape, 1) - positions(node.graph(), shape, 0);
  return as_result(node, equal(offset, std::clamp(node.integer("k", 0), -kMaxElements, kMaxElements)));
}

Value draw(const Context& node, const Dims& shape) {
  if (!node.has("seed")) return node.walker().random(shape);
  return node.walker().random(shape, std::bit_cast<uint32_t>(node.real("seed")));
}

Value draw_like_input(const Context& node) {
  return draw(node, node.has_input(0) ? node.input(0).shape() : Dims(node.integers("shape")));
}

Value lower_random_uniform(const Context& node) {
  const double low = node.real("low", 0);
  return as_result(node, draw_like_input(node)) * (node.real("high", 1) - low) + low;
}

/// By the Box-Muller transform.
Value lower_random_normal(const Context& node) {
  const Value radius = sqrt(log(1.0 - draw_like_input(node)) * -2.0);
  const Value angle = draw_like_input(node) * (2 * std::numbers::pi);
  return as_result(node, radius * map(Fn::Cos, {angle})) * node.real("scale", 1) + node.real("mean", 0);
}

Value lower_bernoulli(const Context& node) {
  return as_result(node, less(draw_like_input(node), cast(node.input(0), DType::Float32)));
}

ElementType multinomial_type(const NodeInfo& node, size_t /*output*/) {
  return type_attribute(node, "dtype", ElementType::Int32);
}

Value lower_multinomial(const Context& node) {
  const Value logits = cast(node.input(0, 2), DType::Float32);
  const Value bounds = unsqueeze(cumulate(softmax(logits, 1), Combine::Sum, 1), 1);
  const Value drawn = draw(node, {logits.dim(0), node.count("sample_size", 1), 1});
  // Scaled by the last bound, a number stays below it however the sum was rounded.
  const Value passed = less_equal(bounds, drawn * slice(bounds, 2, logits.dim(1) - 1, 1));
  return squeeze(sum(cast(passed, working_type(multinomial_type(node, 0))), {2}), 2);
}

ElementType dropout_types(const NodeInfo& node, size_t output) {
  return output == 0 || node.opset() < 10 ? node.input_type(0) : ElementType::Bool;
}

Values lower_dropout(const Context& node) {
  const Value x = node.input(0);
  const DType mask_type = node.opset() < 10 ? x.dtype() : DType::Bool;
  const double ratio = !node.walker().drops() ? 0 : node.has_input(1) ? node.host_real(1) : node.real("ratio", 0.5F);
  require(ratio >= 0 && ratio < 1, "its ratio must be in [0, 1)");
  if (ratio == 0) return {x, node.wants(1) ? full(node.graph(), mask_type, x.shape(), 1) : Value()};
  const Value is_kept = greater_equal(draw(node, x.shape()), ratio);
  return {select(is_kept, x * (1 / (1 - ratio)), 0.0), cast(is_kept, mask_type)};
}

constexpr std::string_view kRepeats =
    "Each run draws new numbers. With a `seed`, all runs outside training draw the same.";
constexpr Traits kRandom{
    .types = dtype_or_input, .shape_only = inputs_at(0), .differentiable = false, .note = kRepeats};

const Family kGeneratorsFamily(
    "Generators and chance",
    {
        {"ConstantOfShape",
         lower_constant_of_shape,
         {.types = fill_type, .settings = inputs_at(0), .differentiable = false}},
        {"Range", lower_range, {.settings = inputs_at(0, 1, 2), .differentiable = false}},
        {"EyeLike", lower_eye_like, {.types = dtype_or_input, .shape_only = inputs_at(0), .differentiable = false}},
        {"RandomUniform", lower_random_uniform, kRandom},
        {"RandomUniformLike", lower_random_uniform, kRandom},
        {"RandomNormal", lower_random_normal, kRandom},
        {"RandomNormalLike", lower_random_normal, kRandom},
        {"Bernoulli", lower_bernoulli, {.types = dtype_or_input, .differentiable = false, .note = kRepeats}},
        {"Multinomial", lower_multinomial, {.types = multinomial_type, .differentiable = false, .note = kRepeats}},
        {"Dropout",
         lower_dropout,
         {.types = dropout_types,
          .settings = inputs_at(1),
          .note = "Drops in training and only there, whatever `training_mode` says."}},
    });

}  // namespace
}  // namespace burnish::lower
