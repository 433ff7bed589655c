#include "edit/heads/backbone.h"

#include <algorithm>

#include "base/text.h"
#include "edit/heads/head.h"
#include "edit/heads/logits.h"
#include "edit/metadata/metadata.h"
#include "edit/metadata/training_record.h"
#include "edit/nodes.h"
#include "edit/optimize/passes.h"
#include "edit/scope.h"
#include "edit/storage.h"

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

}  // namespace burnish::edit
