#include "train/batching.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "base/deferred.h"
#include "base/error.h"
#include "edit/weights/weights.h"
#include "engine/compile.h"
#include "engine/feeds.h"
#include "graph/ops.h"
#include "graph/rewriter.h"
#include "graph/walk.h"
#include "passes/passes.h"

namespace burnish::training {
namespace {

int64_t declared_size(const TensorInfo& input) { return input.shape.empty() ? -1 : input.shape.front(); }

/// An open first axis could also count the frames of one recording, for which a Reshape to [1, ...] is right.
bool surely_counts_samples(const TensorInfo& input) {
  constexpr size_t kImageRank = 4;
  return input.shape.size() >= kImageRank ||
         (!input.dimension_names.empty() && input.dimension_names.front().find("batch") != std::string::npos);
}

bool reshapes_to_one_sample(const onnx::Model& model, const std::string& input) {
  const TensorMap stored = edit::stored_tensors(model);
  std::set<std::string> from_input = {input};
  const auto is_from_input = [&](const std::string& name) { return from_input.contains(name); };
  for (const onnx::Node& node : model.graph.nodes) {
    if (node.op_type == "Shape" || std::none_of(node.inputs.begin(), node.inputs.end(), is_from_input)) continue;
    from_input.insert(node.outputs.begin(), node.outputs.end());
    if (node.op_type != "Reshape" || node.inputs.size() < 2 || !stored.contains(node.inputs[1])) continue;
    const Tensor& target = stored.at(node.inputs[1]);
    if (is_deferred(target)) continue;
    if (target.dtype() == DType::Int64 && target.size() > 1 && target.values<int64_t>().front() == 1) return true;
  }
  return false;
}

GraphPtr lower_or_null(FunctionRef<GraphPtr()> lower) {
  try {
    return lower();
  } catch (const Error&) {
    return nullptr;
  }
}

/// The results of the nodes that read samples, but for those that only give them another shape.
Values computed_values(const Graph& graph, const BatchLayout& batch) {
  std::vector<bool> from_samples(graph.value_count());
  for (size_t i = 0; i < batch.batched.size(); ++i) from_samples[graph.inputs()[i].id()] = batch.batched[i];
  Values values;
  for (const Node* node : nodes_behind(graph.outputs(), [](Value) { return false; })) {
    if (std::none_of(node->inputs.begin(), node->inputs.end(), [&](Value v) { return v && from_samples[v.id()]; }))
      continue;
    for (const Value output : node->outputs) from_samples[output.id()] = true;
    if (node->op != Op::Reshape && node->op != Op::Broadcast) values.push_back(node->outputs[0]);
  }
  values.insert(values.end(), graph.outputs().begin(), graph.outputs().begin() + batch.sample_outputs);
  return values;
}

/// Whether each value of `whole` has the shape of its twin in `single`, with the first axis times the batch size.
bool scales_with_batch(const Graph& single, const Graph& whole, const BatchLayout& batch) {
  const Values few = computed_values(single, batch);
  const Values many = computed_values(whole, batch);
  return std::equal(few.begin(), few.end(), many.begin(), many.end(), [&](Value one, Value all) {
    Shape stacked = one.shape();
    if (!stacked.empty()) stacked.front() *= batch.declared;
    return !stacked.empty() && stacked == all.shape();
  });
}

GraphPtr stack(const Graph& unit, const BatchLayout& batch, int64_t count) {
  const GraphPtr simple = passes::simplify(unit);
  if (count == 1) return simple;
  std::vector<bool> batched = batch.batched;
  batched.resize(unit.inputs().size());
  return passes::vectorize(*simple, batched, count);
}

/// Fills the batch up to a multiple of the declared size with copies of its samples, and drops their results. Batch
/// statistics stay the same only if every sample is copied equally often.
GraphPtr stack_filled(const Graph& unit, const BatchLayout& batch) {
  for (size_t i = 0; i < batch.sample_outputs; ++i) {
    require(
        unit.outputs()[i].rank() > 0 && unit.outputs()[i].dim(0) % batch.declared == 0,
        "the model is built for batches of {0} and its output does not keep the samples on its first axis; give {0} "
        "samples at a time, or export it with an open batch size",
        batch.declared);
  }
  const bool has_statistics = unit.outputs().size() > batch.sample_outputs;
  const int64_t filled = has_statistics ? std::lcm(batch.size, batch.declared) : round_up(batch.size, batch.declared);
  const GraphPtr stacked = stack(unit, batch, filled / batch.declared);
  if (filled == batch.size) return stacked;

  const GraphPtr graph = engine::new_graph();
  Values arguments;
  for (const Value input : stacked->inputs()) {
    const bool batched = arguments.size() < batch.batched.size() && batch.batched[arguments.size()];
    Shape shape = input.shape();
    if (batched) shape.front() = batch.size;
    const Value given = graph->input(input.node().attrs<InputAttrs>().name, input.dtype(), shape);
    arguments.push_back(batched ? slice(concat(Values(ceil_div(filled, batch.size), given), 0), 0, 0, filled) : given);
  }
  Values outputs = inline_graph(*stacked, *graph, arguments);
  for (size_t i = 0; i < batch.sample_outputs; ++i)
    outputs[i] = slice(outputs[i], 0, 0, outputs[i].dim(0) / filled * batch.size);
  graph->set_outputs(outputs);
  return graph;
}

GraphPtr lower_fixed(const BatchLayout& batch, LowerAt lower_at) {
  const GraphPtr unit = lower_at(batch.declared);
  if (batch.declared == 1) return stack(*unit, batch, batch.size);
  const GraphPtr single = lower_or_null([&] { return lower_at(1); });
  if (single != nullptr && scales_with_batch(*single, *unit, batch)) return stack(*single, batch, batch.size);
  return stack_filled(*unit, batch);
}

GraphPtr lower_open(const BatchLayout& batch, LowerAt lower_at) {
  const GraphPtr whole = batch.is_wired_to_one ? nullptr : lower_or_null([&] { return lower_at(batch.size); });
  const auto has_a_row_for_each_sample = [&](const Graph& graph) {
    return std::all_of(graph.outputs().begin(), graph.outputs().begin() + batch.sample_outputs,
                       [&](Value output) { return output.rank() > 0 && output.dim(0) == batch.size; });
  };
  if (whole != nullptr && (!batch.expects_row_for_each_sample || has_a_row_for_each_sample(*whole))) {
    return passes::simplify(*whole);
  }
  if (batch.is_wired_to_one) return stack(*lower_at(1), batch, batch.size);
  const GraphPtr stacked = lower_or_null([&] { return stack(*lower_at(1), batch, batch.size); });
  if (stacked != nullptr && (whole == nullptr || has_a_row_for_each_sample(*stacked))) return stacked;
  return passes::simplify(whole != nullptr ? *whole : *lower_at(batch.size));
}

}  // namespace

bool lacks_batch_axis(const TensorInfo& input, size_t fed_rank) { return input.shape.size() == 3 && fed_rank == 4; }

int64_t fed_samples(const std::vector<TensorInfo>& inputs, const std::set<std::string>& time_major,
                    const TensorMap& feeds) {
  std::optional<int64_t> open, fixed;
  for (const TensorInfo& input : inputs) {
    const auto feed = feeds.find(input.name);
    const size_t axis = time_major.contains(input.name) ? 1 : 0;
    if (feed == feeds.end() || feed->second.shape().size() <= axis) continue;
    const Shape& fed = feed->second.shape();
    const int64_t declared = axis < input.shape.size() ? input.shape[axis] : -1;
    // As in describe_batch, a size that departs from a fixed one comes first, and then an open one.
    if (lacks_batch_axis(input, fed.size()) || (declared > 0 && declared != fed[axis])) return fed[axis];
    std::optional<int64_t>& first = declared > 0 ? fixed : open;
    if (!first) first = fed[axis];
  }
  return open.value_or(fixed.value_or(1));
}

BatchLayout describe_batch(const onnx::Model& model, const std::vector<TensorInfo>& declared_inputs,
                           const std::set<std::string>& time_major, const TensorMap& feeds) {
  BatchLayout batch{.batched = std::vector<bool>(declared_inputs.size())};
  // `inputs` have the samples first, and `any_batch` has them where the feeds do.
  std::vector<TensorInfo> inputs, any_batch;
  for (TensorInfo input : declared_inputs) {
    const auto feed = feeds.find(input.name);
    const SampleAxis axis = batch.axes.emplace_back(
        time_major.contains(input.name)                                               ? SampleAxis::Second
        : feed != feeds.end() && lacks_batch_axis(input, feed->second.shape().size()) ? SampleAxis::Added
                                                                                      : SampleAxis::First);
    if (axis == SampleAxis::Added) {
      input.shape.insert(input.shape.begin(), 1);
      input.dimension_names.insert(input.dimension_names.begin(), "");
    }
    any_batch.push_back(input);
    if (!input.shape.empty()) any_batch.back().shape[axis == SampleAxis::Second ? 1 : 0] = -1;
    if (axis == SampleAxis::Second) std::swap(input.shape[0], input.shape[1]);
    inputs.push_back(std::move(input));
  }
  engine::check_feeds(any_batch, feeds);
  const auto fed_size = [&](const TensorInfo& input) {
    const Shape& shape = feeds.at(input.name).shape();
    return shape.empty() ? -1 : shape[time_major.contains(input.name) ? 1 : 0];
  };
  // The input that sets the batch size is the first to depart from a fixed size, else the first whose size is open.
  auto leader = std::find_if(inputs.begin(), inputs.end(), [&](const TensorInfo& input) {
    return declared_size(input) > 0 && declared_size(input) != fed_size(input);
  });
  if (leader == inputs.end()) {
    leader = std::find_if(inputs.begin(), inputs.end(),
                          [&](const TensorInfo& input) { return declared_size(input) <= 0 && fed_size(input) > 0; });
  }
  if (leader == inputs.end()) return batch;
  batch.size = fed_size(*leader);
  batch.declared = std::max<int64_t>(declared_size(*leader), 0);
  require(batch.size > 0, "input \"{}\" has no samples; give at least one", leader->name);
  for (size_t i = 0; i < inputs.size(); ++i) {
    const int64_t declared = declared_size(inputs[i]);
    batch.batched[i] = fed_size(inputs[i]) == batch.size && (declared <= 0 || declared == batch.declared);
    require(batch.batched[i] || declared <= 0 || declared == fed_size(inputs[i]),
            "input \"{}\" has {} samples, but \"{}\" has {}; give all inputs the same batch", inputs[i].name,
            fed_size(inputs[i]), leader->name, batch.size);
  }
  batch.is_wired_to_one = batch.declared == 0 && !time_major.contains(leader->name) && surely_counts_samples(*leader) &&
                          reshapes_to_one_sample(model, leader->name);
  return batch;
}

std::optional<int64_t> required_batch_size(const onnx::Model& model, const std::vector<TensorInfo>& inputs,
                                           const TensorMap& feeds) {
  for (const TensorInfo& input : inputs) {
    if (feeds.contains(input.name) && lacks_batch_axis(input, feeds.at(input.name).shape().size())) return 1;
    if (declared_size(input) > 0) return declared_size(input);
  }
  const auto leader = std::ranges::find_if(inputs, [](const TensorInfo& input) { return !input.shape.empty(); });
  if (leader != inputs.end() && surely_counts_samples(*leader) && reshapes_to_one_sample(model, leader->name)) return 1;
  return std::nullopt;
}

GraphPtr lower_batch(const BatchLayout& batch, LowerAt lower_at) {
  if (batch.declared > 0) return lower_fixed(batch, lower_at);
  return batch.size == 1 ? passes::simplify(*lower_at(1)) : lower_open(batch, lower_at);
}

}  // namespace burnish::training
