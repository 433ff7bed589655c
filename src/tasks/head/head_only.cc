// Under --head-only, the head as a model of its own, with the frozen layers' features as its data.
#include <algorithm>
#include <cstring>
#include <set>

#include "api/model_access.h"
#include "base/error.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "tasks/choices.h"
#include "tasks/head/head_task.h"
#include "train/batching.h"

namespace burnish::tasks {
namespace {

/// Keeps only what leads from `input` to `output`. Returns false if that reads the graph's own inputs too.
bool cut_out(onnx::Graph& graph, const std::string& input, const std::string& output) {
  std::map<std::string, const onnx::Node*> producers;
  for (const onnx::Node& node : graph.nodes) {
    for (const std::string& name : node.outputs) producers[name] = &node;
  }
  std::set<std::string> needed = {input, ""};
  std::set<const onnx::Node*> used;
  std::set<std::string> stored;
  for (std::vector<std::string> open = {output}; !open.empty();) {
    const std::string name = std::move(open.back());
    open.pop_back();
    if (!needed.insert(name).second) continue;
    if (!producers.contains(name)) {
      stored.insert(name);
      continue;
    }
    const onnx::Node& node = **used.insert(producers[name]).first;
    const auto has_subgraph = [](const onnx::Attribute& attribute) { return !attribute.graphs.empty(); };
    if (std::any_of(node.attributes.begin(), node.attributes.end(), has_subgraph)) return false;
    open.insert(open.end(), node.inputs.begin(), node.inputs.end());
  }
  std::vector<onnx::Node> nodes;
  for (const onnx::Node& node : graph.nodes) {
    if (used.contains(&node)) nodes.push_back(node);
  }
  graph.nodes = std::move(nodes);
  std::erase_if(graph.initializers, [&](const onnx::StoredTensor& tensor) { return !stored.contains(tensor.name); });
  std::erase_if(graph.outputs, [&](const onnx::ValueInfo& value) { return value.name != output; });
  graph.value_info.clear();
  return graph.initializers.size() == stored.size();
}

/// Some samples of a data set, under their own indices, with their features for the input.
class FeatureDataset final : public data::Dataset {
 public:
  FeatureDataset(const data::Samples& samples, std::string name, Tensor features)
      : source_(samples.dataset), name_(std::move(name)), features_(std::move(features)), rows_(source_->size()) {
    targets = source_->targets;
    targets_are_classes = source_->targets_are_classes;
    for (int64_t row = 0; row < samples.size(); ++row) rows_[samples.indices[row]] = row;
  }

  TensorMap inputs(data::Indices samples, const data::Augmentation& /*augmentation*/, ThreadPool& /*pool*/) override {
    std::vector<int64_t> rows;
    for (const int64_t sample : samples) rows.push_back(rows_[sample]);
    return {{name_, take_rows(features_, rows)}};
  }
  bool is_lost(int64_t sample) const override { return source_->is_lost(sample); }
  uint64_t input_hash(int64_t sample) const override { return source_->input_hash(sample); }
  std::string file(int64_t sample) const override { return source_->file(sample); }
  std::string name(int64_t sample) const override { return source_->name(sample); }
  std::vector<std::string> texts(int64_t sample) const override { return source_->texts(sample); }
  data::Image image(int64_t sample) override { return source_->image(sample); }

 private:
  std::shared_ptr<data::Dataset> source_;
  std::string name_;
  Tensor features_;
  std::vector<int64_t> rows_;
};

/// The same samples with their features as the input. Nothing if those take more than `most_bytes`.
std::optional<data::Samples> with_features(const FeatureExtractor& frozen, const data::Samples& samples,
                                           size_t most_bytes, RunContext& context) {
  ProgressMeter meter(context, "computing features", samples.size());
  Tensor all;
  const data::Samples sorted = samples.subset(positions_by_length(*samples.dataset, samples.indices));
  for (int64_t first = 0; first < samples.size(); meter.advance_to(first)) {
    const data::Indices batch = frozen.batch_at(sorted, first, samples.size());
    const Tensor features = frozen.run(samples.dataset->inputs(batch, {}, context.pool), std::ssize(batch));
    const size_t each = features.bytes() / batch.size();
    if (each * samples.size() > most_bytes) return std::nullopt;
    Shape shape = features.shape();
    shape[0] = samples.size();
    if (!all) all = uninitialized_tensor(features.dtype(), shape);
    require(all.shape() == shape, "the shape of \"{}\" differs between samples; train without --head-only",
            frozen.name());
    std::memcpy(static_cast<char*>(all.data()) + first * each, features.data(), features.bytes());
    first += std::ssize(batch);
  }
  data::Samples result = samples;
  result.dataset = std::make_shared<FeatureDataset>(sorted, frozen.name(), all);
  return result;
}

/// The part of the model from `input` to `output`, which takes the `features` of `samples`. Nothing if it needs more.
std::optional<Model> head_model(const Model& model, const std::string& input, const std::string& output,
                                const data::Samples& samples, const data::Samples& features, RunContext& context) {
  onnx::Model head = *ModelAccess::unwrap(model);
  if (input == output || !cut_out(head.graph, input, output)) return std::nullopt;
  const Tensor example = features.dataset->inputs(data::Indices(features.indices).first(1), {}, context.pool).at(input);
  std::vector<onnx::Dimension> shape;
  for (const int64_t size : example.shape()) shape.push_back({size});
  // The head's Reshape targets may count on the model's batch size.
  const TensorMap no_samples = samples.dataset->inputs({}, {}, context.pool);
  shape[0].size = training::required_batch_size(*ModelAccess::unwrap(model), model.inputs(), no_samples).value_or(-1);
  head.graph.inputs = {{input, onnx::ValueInfo::Kind::Tensor, onnx::to_element_type(example.dtype()), shape}};
  return ModelAccess::wrap(std::move(head));
}

}  // namespace

std::optional<Problem> HeadTask::reduce(const Problem& whole, const TrainOptions& settings) {
  const data::Samples* validation = samples_of(whole.data.validation);
  const bool is_augmented = has_images() && (*settings.augment || *settings.flip);
  if (!*settings.head_only || is_augmented || settings.batch_norm == "train" || names_weights(settings) ||
      !has_features(model_) || (whole.data.validation && validation == nullptr)) {
    return std::nullopt;
  }
  const FeatureExtractor frozen = extractor(settings);
  const size_t most_bytes = memory_limit() / 4 / context_.replicas.size();
  const std::optional<data::Samples> features = with_features(frozen, whole.samples(), most_bytes, context_);
  const std::optional<Model> head =
      features ? head_model(model_, frozen.name(), output_.info.name, whole.samples(), *features, context_)
               : std::nullopt;
  std::optional<data::DataSource> validation_features;
  if (head && validation != nullptr) validation_features = with_features(frozen, *validation, most_bytes, context_);
  if (!head || (validation != nullptr && !validation_features)) {
    context_.note(
        "The frozen layers run in every epoch: their features are too large to keep, or not all that the head reads");
    return std::nullopt;
  }
  model_ = *head;
  return Problem{*head, {*features, validation_features, whole.data.leaked}};
}

}  // namespace burnish::tasks
