#include "edit/heads/backbone.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/text.h"
#include "edit/heads/logits.h"
#include "edit/metadata/metadata.h"
#include "edit/metadata/training_record.h"
#include "edit/nodes.h"
#include "edit/optimize/passes.h"
#include "edit/scope.h"
#include "edit/storage.h"
#include "edit/weights/model_kind.h"
#include "edit/weights/roles.h"

namespace burnish::edit {
namespace {

constexpr int64_t kLeastFeatures = 8;

/// Widths of layers are chosen to fill vectors, while counts of classes are what they happen to be.
bool is_round(int64_t width) { return width % 16 == 0 || width == kLeastFeatures; }

bool is_named_as_features(const std::string& output) {
  return std::ranges::any_of(std::initializer_list<const char*>{"embed", "feat", "hidden", "pooler"},
                             [&](const char* word) { return contains(lower_case(output), word); });
}

/// Whether a sample has more than a row, whatever the size of the input.
bool has_positions(const onnx::ValueInfo& output) {
  if (!output.shape || output.shape->empty()) return false;
  const auto is_long = [](const onnx::Dimension& dimension) { return dimension.size > 1; };
  return std::count_if(output.shape->begin() + 1, output.shape->end(), is_long) > 1;
}

/// Appends nodes to the main graph.
class HeadBuilder {
 public:
  explicit HeadBuilder(onnx::Model& model) : model_(model), scope_(model), opset_(opset_of(model)) {}

  std::string fresh_name(const std::string& stem) const { return scope_.fresh_name(stem); }

  std::string node(const std::string& op, std::vector<std::string> inputs, std::vector<onnx::Attribute> attributes = {},
                   std::string output = "") {
    if (output.empty()) output = fresh_name("head." + lower_case(op));
    nodes_.push_back(
        {.op_type = op, .inputs = std::move(inputs), .outputs = {output}, .attributes = std::move(attributes)});
    return output;
  }

  std::string stored(const std::string& stem, Tensor values, std::optional<Role> role = std::nullopt) {
    onnx::StoredTensor& tensor = tensors_.emplace_back(make_stored(fresh_name(stem), std::move(values)));
    mark_role(tensor, role);
    return tensor.name;
  }

  static onnx::Attribute integer(const char* name, int64_t value) {
    return {.name = name, .kind = onnx::Attribute::Kind::Int, .ints = {value}};
  }

  std::string mean(const std::string& value, const Axes& axes) {
    constexpr int64_t kAxesAsInput = 18;
    if (opset_ >= kAxesAsInput)
      return node("ReduceMean", {value, stored("head.axes", Tensor({std::ssize(axes)}, axes))},
                  {integer("keepdims", 0)});
    return node("ReduceMean", {value},
                {integer("keepdims", 0), {.name = "axes", .kind = onnx::Attribute::Kind::Ints, .ints = axes}});
  }

  void finish() {
    std::ranges::move(nodes_, std::back_inserter(model_.graph.nodes));
    std::ranges::move(tensors_, std::back_inserter(model_.graph.initializers));
  }

 private:
  onnx::Model& model_;
  Scope scope_;
  int64_t opset_;
  std::vector<onnx::Node> nodes_;
  std::vector<onnx::StoredTensor> tensors_;
};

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
std::pair<std::string, int64_t> pool_features(const onnx::Model& model, HeadBuilder& add, const std::string& features,
                                              const Shape& shape) {
  const auto rank = std::ssize(shape);
  if (rank == 2) return {features, shape[1]};
  if (rank == 3 && find_model_kind(model).is_transformer) {
    const bool may_be_padded = std::ranges::any_of(model.graph.inputs, [](const onnx::ValueInfo& input) {
      return input.type == onnx::ElementType::Int64 || input.type == onnx::ElementType::Int32;
    });
    // A transformer sums a sample up in its first token, and the mean of all adds to that unless some are padding.
    const std::string first = add.node("Gather", {features, add.stored("head.token", Tensor(DType::Int64, {}))},
                                       {HeadBuilder::integer("axis", 1)});
    if (may_be_padded) return {first, shape[2]};
    return {add.node("Concat", {first, add.mean(features, {1})}, {HeadBuilder::integer("axis", 1)}), 2 * shape[2]};
  }
  const bool channels_last = has_channels_last(model, shape);
  return {add.mean(features, channels_last ? axis_range(1, rank - 1) : axis_range(2, rank)),
          channels_last ? shape.back() : shape[1]};
}

std::string as_float32(HeadBuilder& add, const onnx::ValueInfo& value) {
  if (value.type == onnx::ElementType::Float32) return value.name;
  return add.node("Cast", {value.name}, {HeadBuilder::integer("to", static_cast<int>(DType::Float32))});
}

/// `output` names the result, or is "".
std::string pool_tokens(HeadBuilder& add, std::string features, const Shape& shape, const TokenPooling& tokens,
                        const std::string& output) {
  if (shape.size() > 2 && tokens.takes_first) {
    features = add.node("Gather", {features, add.stored("head.token", Tensor(DType::Int64, {}))},
                        {HeadBuilder::integer("axis", 1)});
  } else if (shape.size() > 2) {
    // With its length made 1, the mean need not count the tokens.
    if (!tokens.mask.empty()) {
      const std::string column = add.stored("head.column", Tensor({3}, std::vector<int64_t>{0, 0, 1}));
      features = add.node("Mul", {features, add.node("Reshape", {as_float32(add, {tokens.mask}), column})});
    }
    features = add.mean(features, {1});
  }
  return add.node("LpNormalization", {features}, {HeadBuilder::integer("axis", 1)}, output);
}

/// The elements are about 1, as after a layer norm, so that the head learns at the rate of the other layers.
std::pair<std::string, int64_t> pool_for_head(HeadBuilder& add, const std::string& features, const Shape& shape,
                                              const TokenPooling& tokens) {
  const Tensor length({}, std::vector{std::sqrt(static_cast<float>(shape.back()))});
  const std::string unit = pool_tokens(add, features, shape, tokens, "");
  return {add.node("Mul", {unit, add.stored("head.length", length, Role::Number)}), shape.back()};
}

onnx::ValueInfo row_for_each(const onnx::ValueInfo& source, const std::string& name, int64_t width) {
  const onnx::Dimension batch = source.shape && !source.shape->empty() ? source.shape->front() : onnx::Dimension();
  return {name, onnx::ValueInfo::Kind::Tensor, onnx::ElementType::Float32, std::vector{batch, {width}}};
}

bool has_rank(const onnx::ValueInfo& value, size_t rank) { return value.shape && value.shape->size() == rank; }

}  // namespace

bool is_read_by_convolution(const onnx::Model& model, const std::string& value) {
  return std::ranges::any_of(model.graph.nodes,
                             [&](const onnx::Node& node) { return is(node, "Conv") && input_of(node, 0) == value; });
}

bool gives_features(const onnx::Model& model, const std::string& output) {
  if (!read_training_record(model).task.empty() || !own_labels(model).empty()) return false;
  if (find_logits(model, output).activation != Logits::Activation::None) return false;
  const std::optional<Head> head = head_if_any(model, output);
  const auto is_quantized = [](const onnx::Node& node) {
    return is(node, {"DequantizeLinear", "DynamicQuantizeLinear"});
  };
  if (!head) return std::ranges::none_of(model.graph.nodes, is_quantized);
  if (std::ssize(labels(model)) == head->classes) return false;
  if (has_positions(find_output(model, output))) return true;
  if (head->activation == Head::Activation::Relu && !head->is_pointwise) return true;
  if (head->classes < kLeastFeatures) return false;
  // Some classifiers rectify the scores of a 1×1 convolution before they pool them.
  if (head->activation == Head::Activation::Relu)
    return is_round(head->classes) || !is_read_by_convolution(model, head->features);
  if (head->activation == Head::Activation::Other) return true;
  // A projection, as embedders end in.
  constexpr int64_t kLeastEmbedding = 64;
  return is_round(head->classes) && head->classes >= kLeastEmbedding &&
         (!head->has_bias || is_named_as_features(output));
}

std::string add_head(onnx::Model& model, const std::string& features, const Shape& shape, const NewHead& wanted,
                     const std::optional<TokenPooling>& tokens) {
  require(
      shape.size() >= 2,
      "the output \"{}\" has the shape {}, so it holds neither scores nor features; choose another with --loss-output",
      features, to_string(shape));
  const onnx::ValueInfo source = find_output(model, features);
  HeadBuilder add(model);
  const std::string floats = as_float32(add, source);
  const auto [pooled, width] =
      tokens ? pool_for_head(add, floats, shape, *tokens) : pool_features(model, add, floats, shape);
  std::vector attributes = {HeadBuilder::integer("transB", 1)};
  constexpr int64_t kImplicitBroadcasts = 7;
  if (opset_of(model) < kImplicitBroadcasts) attributes.push_back(HeadBuilder::integer("broadcast", 1));
  const std::string logits =
      add.node("Gemm",
               {pooled, add.stored("head.weight", Tensor(DType::Float32, {wanted.classes, width}), Role::Weight),
                add.stored("head.bias", Tensor(DType::Float32, {wanted.classes}), Role::Weight)},
               attributes, add.fresh_name("logits"));
  add.finish();
  model.graph.outputs.push_back(row_for_each(source, logits, wanted.classes));
  finalize(model);
  set_labels(model, wanted.labels);
  return logits;
}

bool gives_text_features(const onnx::Model& model, const std::string& output) {
  if (has_rank(find_output(model, output), 3) || is_named_as_features(output)) return true;
  const TrainingRecord record = read_training_record(model);
  return record.task == "embed" ? record.output.empty() || record.output == output : gives_features(model, output);
}

bool scores_tokens(const onnx::Model& model, const std::string& output) {
  return has_rank(find_output(model, output), 3) && contains(lower_case(output), "logits");
}

std::string drop_token_head(onnx::Model& model, const std::string& output) {
  const Head head = find_head(model, output);
  const std::string name = Scope(model).fresh_name("last_hidden_state");
  model.graph.nodes.push_back({.op_type = "Identity", .inputs = {head.features}, .outputs = {name}});
  onnx::ValueInfo& value = *std::ranges::find(model.graph.outputs, output, &onnx::ValueInfo::name);
  value.name = name;
  value.shape->back() = {};
  remove_dead_code(model);
  finalize(model);
  return name;
}

void add_embedding(onnx::Model& model, const std::string& features, const Shape& shape, const TokenPooling& tokens) {
  const onnx::ValueInfo source = find_output(model, features);
  HeadBuilder add(model);
  pool_tokens(add, as_float32(add, source), shape, tokens, kEmbeddingOutput);
  add.finish();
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
