#include "train/batch_graph.h"

#include <algorithm>

#include "autodiff/autodiff.h"
#include "base/error.h"
#include "base/numbers.h"
#include "base/rows.h"
#include "engine/compile.h"
#include "graph/ops.h"
#include "graph/rewriter.h"
#include "train/batching.h"

namespace burnish::training {
namespace {

class BatchGraphBuilder {
 public:
  BatchGraphBuilder(const TrainingContext& context, const BatchRequest& request, const lower::Lowerer& lowerer,
                    engine::PlanCache& stages)
      : context_(context),
        request_(request),
        lowerer_(lowerer),
        stages_(stages),
        batch_(describe_batch(lowerer.model(), context.inputs, context.time_major, request.feeds)),
        loss_inputs_(request.has_loss() ? context.objective.inputs() : std::vector<LossInput>()),
        shown_outputs_(request.is_training() ? context.objective.outputs() : request.results) {
    for (const LossInput& input : loss_inputs_) sample_outputs_.push_back(input.output());
    sample_outputs_.insert(sample_outputs_.end(), shown_outputs_.begin(), shown_outputs_.end());
    batch_.sample_outputs = sample_outputs_.size();
    // A time-major target need not have the output's axes of size 1, so its shape does not show where its samples are.
    batch_.expects_row_for_each_sample =
        is_time_major(0) || (context.objective.target_of_samples(request.targets) && request.samples == batch_.size);
  }

  BatchGraph build() && {
    const GraphPtr network = lower_batch(batch_, [this](int64_t samples) { return lower_network(samples); });
    Values arguments;
    for (const Value input : network->inputs()) {
      const bool swaps = is_swapped(arguments.size());
      const Shape shape =
          swaps ? request_.feeds.at(context_.inputs[arguments.size()].name).shape() : Shape(input.shape());
      const Value given = graph_->input(input.node().attrs<InputAttrs>().name, input.dtype(), shape);
      arguments.push_back(swaps ? move_axis(given, 1, 0) : given);
    }
    Values outputs = inline_graph(*network, *graph_, arguments);
    for (size_t i = 0; i < sample_outputs_.size(); ++i) {
      if (is_time_major(i)) outputs[i] = move_axis(outputs[i], 0, 1);
    }
    finish(outputs);
    result_.graph = graph_;
    return std::move(result_);
  }

 private:
  /// Whether the network takes this input with its first two axes exchanged, so that the samples come first.
  bool is_swapped(size_t input) const {
    return input < feed_count() && batch_.batched[input] && batch_.axes[input] == SampleAxis::Second;
  }
  /// The same for one of the network's sample outputs.
  bool is_time_major(size_t output) const {
    return std::ranges::count(batch_.batched, true) > 0 && context_.time_major.contains(sample_outputs_[output]);
  }
  size_t feed_count() const { return context_.inputs.size(); }
  Value weight(const Graph& graph, size_t index) const { return graph.inputs()[feed_count() + index]; }

  /// An input's elements, for the constant evaluator. Every graph here has its inputs in BatchGraph's order.
  Tensor contents(Value input) const {
    const Values& inputs = input.graph().inputs();
    const size_t index = std::find(inputs.begin(), inputs.end(), input) - inputs.begin();
    const size_t seed_index = feed_count() + context_.parameters.weights().size();
    if (index > seed_index) return targets_.tensors.at(index - seed_index - 1);
    if (index == seed_index) return request_.seed();
    if (index >= feed_count()) return context_.parameters.weights()[index - feed_count()].read();
    Tensor feed = request_.feeds.at(context_.inputs[index].name);
    if (is_swapped(index) && &input.graph() != graph_.get()) feed = swap_leading_axes(feed);
    require(
        feed.shape() == input.shape(),
        "the model is built for batches of {0}, and its shapes or branches depend on the values in \"{1}\"; give {0} "
        "at a time and accumulate, or export it with an open batch size",
        std::max<int64_t>(batch_.declared, 1), context_.inputs[index].name);
    return feed;
  }

  engine::StagedRun evaluator() {
    return {context_.runtime, stages_, [this](Value input) {
              result_.depends_on_data = true;
              return contents(input);
            }};
  }

  /// The model alone. Its outputs are those of `sample_outputs_`, with the samples first, and then the batch
  /// statistics.
  GraphPtr lower_network(int64_t samples) {
    const Parameters& parameters = context_.parameters;
    const GraphPtr graph = engine::new_graph();
    std::map<std::string, Value> feeds;
    for (size_t i = 0; i < feed_count(); ++i) {
      const TensorInfo& input = context_.inputs[i];
      Shape shape = request_.feeds.at(input.name).shape();
      if (is_swapped(i)) std::swap(shape[0], shape[1]);
      if (batch_.batched[i]) shape.front() = samples;
      Value& feed = feeds[input.name] = graph->input(input.name, input.dtype, shape);
      if (is_swapped(i)) feed = move_axis(feed, 0, 1);
      if (batch_.axes[i] == SampleAxis::Added) feed = squeeze(feed, 0);
    }
    for (size_t i = 0; i < parameters.names().size(); ++i) {
      const Type& type = parameters.weights()[i].type();
      graph->input(parameters.names()[i], type.dtype, type.shape);
    }
    const Value seed = graph->input("<dropout seed>", DType::Int64, {});

    lower::Options options{.outputs = shown_outputs_};
    for (const LossInput& input : loss_inputs_) {
      std::ranges::copy(input.wanted_values(), std::back_inserter(options.outputs));
    }
    options.variable = [&](const std::string& name, const Tensor&) {
      return parameters.find(name) < 0 ? Value() : weight(*graph, parameters.find(name));
    };
    options.uses_batch_statistics = [&](const std::string& mean) {
      return request_.is_training() && parameters.statistics().contains(mean);
    };
    options.seed = [seed] { return seed; };
    options.drops = request_.is_training() && context_.dropout;
    engine::StagedRun stages = evaluator();
    const lower::Result result = lowerer_.lower(*graph, feeds, stages, options);

    std::map<std::string, Value> lowered;
    for (size_t i = 0; i < options.outputs.size(); ++i) lowered[options.outputs[i]] = result.outputs[i];
    Values outputs = sample_outputs(lowered, samples);
    batch_statistics_.clear();
    for (const lower::BatchStatistics& seen : result.statistics) {
      for (const auto& [name, value] :
           {std::pair(seen.running_mean, seen.mean), {seen.running_variance, seen.variance}}) {
        batch_statistics_.push_back({name, seen.momentum});
        outputs.push_back(value);
      }
    }
    graph->set_outputs(outputs);
    return graph;
  }

  Values sample_outputs(const std::map<std::string, Value>& lowered, int64_t samples) const {
    Values outputs;
    std::map<std::string, Value> scored;
    for (const LossInput& input : loss_inputs_) {
      Values wanted;
      for (const std::string& name : input.wanted_values()) wanted.push_back(lowered.at(name));
      if (samples == 1 && batch_.expects_row_for_each_sample) wanted[0] = input.as_one_row(wanted[0]);
      scored[input.output()] = wanted[0];
      outputs.push_back(input.scores(wanted));
    }
    for (const std::string& name : shown_outputs_) {
      outputs.push_back(scored.contains(name) ? scored.at(name) : with_batch_axis(lowered.at(name), samples));
    }
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (is_time_major(i)) outputs[i] = move_axis(outputs[i], 1, 0);
    }
    return outputs;
  }

  /// Stacking joins outputs along their first axis, so one sample's output that has no batch axis needs one first.
  Value with_batch_axis(Value output, int64_t samples) const {
    if (samples > 1 || output.rank() == 0 || output.dim(0) == 1) return output;
    const bool is_one_image = std::ranges::count(batch_.axes, SampleAxis::Added) > 0;
    return is_one_image || (batch_.size > 1 && output.rank() == 1) ? unsqueeze(output, 0) : output;
  }

  /// Adds the loss and the backward pass to the network's outputs.
  void finish(const Values& network) {
    const Values scores(network.begin(), network.begin() + loss_inputs_.size());
    for (const Value value : scores) result_.scores.push_back(value.shape());
    if (request_.has_loss()) targets_ = context_.objective.prepare(request_.targets, result_.scores, request_.samples);
    Values targets;
    for (const Tensor& target : targets_.tensors) {
      targets.push_back(graph_->input(fmt::format("<target {}>", targets.size()), target.dtype(), target.shape()));
    }
    const Value factor = graph_->input("<gradient factor>", DType::Float32, {});
    const RunningStatistics& statistics = context_.parameters.statistics();
    const Value running = graph_->input("<running statistics>", DType::Float32, statistics.live().type().shape);
    graph_->set_origin(std::make_shared<std::string>("the loss"));
    engine::StagedRun stages = evaluator();
    const LossValues loss = request_.has_loss() ? context_.objective.append(scores, targets_, targets, stages)
                                                : LossValues{scalar_like(factor, 0)};

    Values outputs = {loss.loss};
    if (request_.is_training()) {
      for (size_t i = 0; i < batch_statistics_.size(); ++i)
        batch_statistics_[i].batch = network[batch_.sample_outputs + i];
      outputs.push_back(statistics.updated(running, batch_statistics_));
      append_gradients(loss, factor, outputs);
    } else {
      outputs.insert(outputs.end(), network.begin() + scores.size(), network.begin() + batch_.sample_outputs);
    }
    graph_->set_outputs(outputs);
  }

  void append_gradients(const LossValues& loss, Value factor, Values& outputs) {
    Values seeds;
    for (const Value gradient : loss.gradients) seeds.push_back(gradient * factor);
    const size_t weight_count = context_.parameters.weights().size();
    Values wanted;
    for (size_t i = 0; i < weight_count; ++i) wanted.push_back(weight(*graph_, i));
    for (const std::string& name : request_.results) wanted.push_back(differentiable_feed(name));
    const Values gradients = autodiff::gradients(loss.roots, seeds, wanted);
    for (size_t i = 0; i < wanted.size(); ++i) {
      const DType dtype = i >= weight_count && wanted[i].dtype() == DType::Float64 ? DType::Float64 : DType::Float32;
      outputs.push_back(gradients[i] ? cast(gradients[i], dtype) : full(*graph_, dtype, wanted[i].shape(), 0));
      if (i < weight_count) result_.reached.push_back(static_cast<bool>(gradients[i]));
    }
  }

  Value differentiable_feed(const std::string& name) const {
    for (size_t i = 0; i < feed_count(); ++i) {
      if (context_.inputs[i].name != name) continue;
      const Value feed = graph_->inputs()[i];
      require(is_float(feed.dtype()), "input \"{}\" is {}, which has no gradient; name float inputs only", name,
              name_of(feed.dtype()));
      return feed;
    }
    fail("the model has no input \"{}\" to take a gradient for; name one that is fed", name);
  }

  const TrainingContext& context_;
  const BatchRequest& request_;
  const lower::Lowerer& lowerer_;
  engine::PlanCache& stages_;
  BatchLayout batch_;
  std::vector<LossInput> loss_inputs_;
  /// The outputs that the network gives as the model has them. In training they only show the samples' layout.
  std::vector<std::string> shown_outputs_;
  /// The model's output behind each of the network's first outputs: the losses' scores, then the shown outputs.
  std::vector<std::string> sample_outputs_;
  /// One for each of the network's further outputs.
  std::vector<RunningStatistics::BatchStatistic> batch_statistics_;
  Objective::Targets targets_;
  GraphPtr graph_ = engine::new_graph();
  BatchGraph result_;
};

}  // namespace

int64_t TrainingContext::count_samples(const TensorMap& feeds, const TensorMap& targets) const {
  const Tensor target = objective.target_of_samples(targets);
  if (!target || time_major.contains(objective.inputs()[0].output())) return fed_samples(inputs, time_major, feeds);
  return target.shape().empty() ? 1 : target.shape()[0];
}

BatchGraph make_batch_graph(const TrainingContext& context, const BatchRequest& request, const lower::Lowerer& lowerer,
                            engine::PlanCache& stages) {
  return BatchGraphBuilder(context, request, lowerer, stages).build();
}

}  // namespace burnish::training
