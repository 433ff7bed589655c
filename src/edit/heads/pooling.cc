#include "edit/heads/pooling.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "edit/metadata/metadata.h"
#include "edit/new_nodes.h"
#include "edit/nodes.h"
#include "edit/optimize/passes.h"
#include "edit/storage.h"
#include "edit/weights/model_kind.h"

namespace burnish::edit {
namespace {

std::string mean_over(const onnx::Model& model, NewNodes& added, const std::string& value, const Axes& axes) {
  constexpr int64_t kAxesAsInput = 18;
  std::vector inputs = {value};
  std::vector attributes = {integer_valued("keepdims", 0)};
  if (opset_of(model) >= kAxesAsInput) {
    inputs.push_back(added.store("head.axes", Tensor({std::ssize(axes)}, axes)));
  } else {
    attributes.push_back(list_valued("axes", axes));
  }
  return added.add("head.reducemean", "ReduceMean", std::move(inputs), std::move(attributes));
}

std::string first_token(NewNodes& added, const std::string& features) {
  const std::string index = added.store("head.token", Tensor(DType::Int64, {}));
  return added.add("head.gather", "Gather", {features, index}, {integer_valued("axis", 1)});
}

bool has_node(const onnx::Model& model, std::initializer_list<std::string_view> types) {
  return std::ranges::any_of(model.graph.nodes, [&](const onnx::Node& node) { return is(node, types); });
}

bool has_channels_last(const onnx::Model& model, const Shape& shape) {
  // ONNX's convolutions put the channels first, and only a Transpose moves them.
  if (!has_node(model, {"Transpose"})) return !has_node(model, {"Conv"}) && shape.size() == 3;
  if (shape.size() == 3) return true;
  if (shape[2] == shape.back()) return false;
  return shape[1] == shape[2] || (shape.back() > shape[1] && shape.back() > 4 * shape[2]);
}

/// The features as [samples, width], and that width.
std::pair<std::string, int64_t> pool_features(const onnx::Model& model, NewNodes& added, const std::string& features,
                                              const Shape& shape) {
  const auto rank = std::ssize(shape);
  if (rank == 2) return {features, shape[1]};
  if (rank == 3 && find_model_kind(model).is_transformer) {
    const bool may_be_padded = std::ranges::any_of(model.graph.inputs, [](const onnx::ValueInfo& input) {
      return input.type == onnx::ElementType::Int64 || input.type == onnx::ElementType::Int32;
    });
    // A transformer sums a sample up in its first token, and the mean of all adds to that unless some are padding.
    const std::string first = first_token(added, features);
    if (may_be_padded) return {first, shape[2]};
    return {added.add("head.concat", "Concat", {first, mean_over(model, added, features, {1})},
                      {integer_valued("axis", 1)}),
            2 * shape[2]};
  }
  const bool channels_last = has_channels_last(model, shape);
  return {mean_over(model, added, features, channels_last ? axis_range(1, rank - 1) : axis_range(2, rank)),
          channels_last ? shape.back() : shape[1]};
}

std::string as_float32(NewNodes& added, const onnx::ValueInfo& value) {
  return value.type == onnx::ElementType::Float32 ? value.name : added.cast("head.cast", value.name, DType::Float32);
}

/// The result's name is made from `stem`.
std::string pool_tokens(const onnx::Model& model, NewNodes& added, std::string features, const Shape& shape,
                        const TokenPooling& tokens, const std::string& stem) {
  if (shape.size() > 2 && tokens.takes_first) {
    features = first_token(added, features);
  } else if (shape.size() > 2) {
    // With its length made 1, the mean need not count the tokens.
    if (!tokens.mask.empty()) {
      const std::string column = added.store("head.column", Tensor({3}, std::vector<int64_t>{0, 0, 1}));
      features =
          added.add("head.mul", "Mul",
                    {features, added.add("head.reshape", "Reshape", {as_float32(added, {tokens.mask}), column})});
    }
    features = mean_over(model, added, features, {1});
  }
  return added.add(stem, "LpNormalization", {features}, {integer_valued("axis", 1)});
}

/// The elements are about 1, as after a layer norm, so that the head learns at the rate of the other layers.
std::pair<std::string, int64_t> pool_for_head(const onnx::Model& model, NewNodes& added, const std::string& features,
                                              const Shape& shape, const TokenPooling& tokens) {
  const Tensor length({}, std::vector{std::sqrt(static_cast<float>(shape.back()))});
  const std::string unit = pool_tokens(model, added, features, shape, tokens, "head.lpnormalization");
  return {added.add("head.mul", "Mul", {unit, added.store("head.length", length, Role::Number)}), shape.back()};
}

onnx::ValueInfo row_for_each(const onnx::ValueInfo& source, const std::string& name, int64_t width) {
  const onnx::Dimension batch = source.shape && !source.shape->empty() ? source.shape->front() : onnx::Dimension();
  return {name, onnx::ValueInfo::Kind::Tensor, onnx::ElementType::Float32, std::vector{batch, {width}}};
}

}  // namespace

std::string add_head(onnx::Model& model, const std::string& features, const Shape& shape, const NewHead& wanted,
                     const std::optional<TokenPooling>& tokens) {
  require(
      shape.size() >= 2,
      "the output \"{}\" has the shape {}, so it holds neither scores nor features; choose another with --loss-output",
      features, to_string(shape));
  const onnx::ValueInfo source = find_output(model, features);
  Scope scope(model);
  NewNodes added(scope);
  const std::string floats = as_float32(added, source);
  const auto [pooled, width] =
      tokens ? pool_for_head(model, added, floats, shape, *tokens) : pool_features(model, added, floats, shape);
  std::vector attributes = {integer_valued("transB", 1)};
  constexpr int64_t kImplicitBroadcasts = 7;
  if (opset_of(model) < kImplicitBroadcasts) attributes.push_back(integer_valued("broadcast", 1));
  const std::string logits =
      added.add("logits", "Gemm",
                {pooled, added.store("head.weight", Tensor(DType::Float32, {wanted.classes, width}), Role::Weight),
                 added.store("head.bias", Tensor(DType::Float32, {wanted.classes}), Role::Weight)},
                attributes);
  added.finish();
  model.graph.outputs.push_back(row_for_each(source, logits, wanted.classes));
  finalize(model);
  set_labels(model, wanted.labels);
  return logits;
}

void add_embedding(onnx::Model& model, const std::string& features, const Shape& shape, const TokenPooling& tokens) {
  const onnx::ValueInfo source = find_output(model, features);
  Scope scope(model);
  NewNodes added(scope);
  pool_tokens(model, added, as_float32(added, source), shape, tokens, kEmbeddingOutput);
  added.finish();
  model.graph.outputs.push_back(row_for_each(source, kEmbeddingOutput, shape.back()));
  finalize(model);
}

void remove_embedding(onnx::Model& model) {
  const auto is_added = [](const onnx::ValueInfo& output) { return output.name == kEmbeddingOutput; };
  if (std::erase_if(model.graph.outputs, is_added) == 0) return;
  remove_dead_code(model);
  finalize(model);
}

}  // namespace burnish::edit
