#include "tasks/head/features.h"

#include <algorithm>
#include <cstring>
#include <set>

#include "api/batch_runner.h"
#include "api/model_access.h"
#include "base/error.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "edit/heads/backbone.h"
#include "edit/heads/head.h"
#include "edit/sample_axis.h"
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

}  // namespace

bool has_features(const Model& model) { return edit::time_major_values(*ModelAccess::unwrap(model)).empty(); }

std::pair<std::string, Shape> choose_features(const Model& model, const std::string& first, bool is_chosen,
                                              const data::Samples& samples, RunContext& context) {
  const Session session(model, {.threads = context.pool.size()});
  const TensorMap feeds = samples.dataset->inputs(data::Indices(samples.indices).first(1), {}, context.pool);
  std::pair best(first, run_samples(session, feeds, 1, first).shape());
  for (const TensorInfo& output : model.outputs()) {
    if (is_chosen || best.second.size() != 4 || output.name == first || !is_float(output.dtype)) continue;
    const Shape shape = run_samples(session, feeds, 1, output.name).shape();
    if (shape.size() == 4 && shape[2] <= best.second[2]) best = {output.name, shape};
  }
  return best;
}

FeatureExtractor::FeatureExtractor(const Model& model, const std::string& output, const ComputeOptions& compute,
                                   int64_t batch_size)
    : model_(model), output_(output), features_(output), batch_size_(std::min(batch_size, kFeatureBatch)) {
  onnx::Model body = *ModelAccess::unwrap(model);
  if (const std::optional<edit::Head> head = edit::head_if_any(body, output)) features_ = head->features;
  channels_first_ = edit::is_read_by_convolution(body, features_);
  body.graph.outputs = {{.name = features_}};
  session_.emplace(ModelAccess::wrap(std::move(body)), compute);
}

data::Indices FeatureExtractor::batch_at(const data::Samples& samples, int64_t first, int64_t end) const {
  return data::Indices(samples.indices).subspan(first, std::min(batch_size_, end - first));
}

PooledFeatures FeatureExtractor::pooled(const data::Samples& samples, const data::Augmentation& augmentation,
                                        RunContext& context, const char* phase) const {
  ProgressMeter meter(context, phase != nullptr ? phase : "", samples.size());
  PooledFeatures features;
  const std::vector<int64_t> order = positions_by_length(*samples.dataset, samples.indices);
  const data::Samples sorted = samples.subset(order);
  for (int64_t first = 0; first < samples.size(); first += batch_size_) {
    const data::Indices batch = batch_at(sorted, first, samples.size());
    add_pooled(samples.dataset->inputs(batch, augmentation, context.pool), std::ssize(batch), context, features);
    if (phase != nullptr) meter.advance_by(std::ssize(batch));
  }
  if (!std::ranges::is_sorted(order)) {
    const Tensor rows = take_rows(features.matrix().tensor, inverse_permutation(order));
    std::ranges::copy(rows.values<float>(), features.values.begin());
  }
  return features;
}

void FeatureExtractor::add_pooled(const TensorMap& feeds, int64_t samples, const RunContext& context,
                                  PooledFeatures& pooled) const {
  // With more ranks than samples, the spare ranks run one all the same, to learn the width.
  const int ranks = context.replicas.size();
  std::vector<int64_t> own;
  for (int64_t sample = context.replicas.rank(); sample < samples; sample += ranks) own.push_back(sample);
  const std::vector<int64_t> run = own.empty() ? std::vector<int64_t>{0} : own;
  TensorMap share = feeds;
  for (auto& [name, feed] : share) {
    if (ranks > 1 && !feed.shape().empty()) feed = take_rows(feed, run);
  }
  const Tensor features = run_samples(*session_, share, run.size(), features_).as(DType::Float32);
  const int64_t per_sample = features.size() / std::ssize(run);
  require(per_sample > 0, "the model's \"{}\" is empty for this data; check the size of its input", features_);
  const int64_t width = features.shape().size() < 2 ? 1
                        : channels_first_           ? features.shape()[1]
                                                    : features.shape().back();
  const int64_t positions = per_sample / width;

  std::vector<double> sums(samples * width + 1);  // the last is the sum of squares
  const float* value = features.values<float>().data();
  for (const int64_t sample : own) {
    sums.back() += add_positions(value, positions, channels_first_, std::span(sums).subspan(sample * width, width));
    value += per_sample;
  }
  context.replicas.sum(sums);
  for (int64_t i = 0; i < samples * width; ++i) pooled.values.push_back(static_cast<float>(sums[i] / positions));
  pooled.width = width;
  pooled.positions = positions;
  pooled.sum_of_squares += sums.back();
}

std::optional<data::Samples> FeatureExtractor::compute_all(const data::Samples& samples, size_t most_bytes,
                                                           RunContext& context) const {
  ProgressMeter meter(context, "computing features", samples.size());
  Tensor all;
  const data::Samples sorted = samples.subset(positions_by_length(*samples.dataset, samples.indices));
  for (int64_t first = 0; first < samples.size(); first += batch_size_) {
    const data::Indices batch = batch_at(sorted, first, samples.size());
    const Tensor features =
        run_samples(*session_, samples.dataset->inputs(batch, {}, context.pool), batch.size(), features_);
    if (features.bytes() / batch.size() * samples.size() > most_bytes) return std::nullopt;
    Shape shape = features.shape();
    shape[0] = samples.size();
    if (!all) all = uninitialized_tensor(features.dtype(), shape);
    require(all.shape() == shape, "the shape of \"{}\" differs between samples; train without --head-only", features_);
    std::memcpy(static_cast<char*>(all.data()) + first * (features.bytes() / batch.size()), features.data(),
                features.bytes());
    meter.advance_by(batch.size());
  }
  data::Samples result = samples;
  result.dataset = std::make_shared<FeatureDataset>(sorted, features_, all);
  return result;
}

std::optional<Model> FeatureExtractor::head_model(const data::Samples& samples, const data::Samples& features,
                                                  RunContext& context) const {
  onnx::Model head = *ModelAccess::unwrap(model_);
  if (features_ == output_ || !cut_out(head.graph, features_, output_)) return std::nullopt;
  const Tensor example = features.dataset->inputs(batch_at(features, 0, 1), {}, context.pool).at(features_);
  std::vector<onnx::Dimension> shape;
  for (const int64_t size : example.shape()) shape.push_back({size});
  // The head's Reshape targets may count on the model's batch size.
  const TensorMap no_samples = samples.dataset->inputs({}, {}, context.pool);
  shape[0].size = training::required_batch_size(*ModelAccess::unwrap(model_), model_.inputs(), no_samples).value_or(-1);
  head.graph.inputs = {{features_, onnx::ValueInfo::Kind::Tensor, onnx::to_element_type(example.dtype()), shape}};
  return ModelAccess::wrap(std::move(head));
}

}  // namespace burnish::tasks
