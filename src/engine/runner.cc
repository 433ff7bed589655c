#include "engine/runner.h"

#include <algorithm>

#include "base/error.h"
#include "base/hash.h"
#include "engine/compile.h"
#include "engine/feeds.h"

namespace burnish::engine {
namespace {

constexpr size_t kCachedPlans = 32;
constexpr size_t kCachedTraces = 64;
/// A call may try them all.
constexpr size_t kTracesOfSignature = 32;
constexpr size_t kCachedBindingBytes = 16 << 20;

size_t place_of(int64_t size, const std::vector<int64_t>& symbols) {
  return std::ranges::find(symbols, size) - symbols.begin();
}

}  // namespace

Runner::Runner(std::shared_ptr<const onnx::Model> model, std::vector<TensorInfo> inputs, const ComputeOptions& options)
    : lowerer_(std::move(model)),
      inputs_(std::move(inputs)),
      runtime_(open_runtime(options)),
      plans_(kCachedPlans),
      traces_(kCachedTraces),
      bindings_(kCachedBindingBytes) {
  for (const TensorInfo& input : inputs_) {
    uint64_t& axes = fixed_axes_[input.name];
    for (size_t axis = 0; input.has_shape && axis < std::min(input.shape.size(), kMaxRank); ++axis) {
      if (input.shape[axis] >= 0) axes |= uint64_t{1} << axis;
    }
  }
}

std::vector<Tensor> Runner::run(const TensorMap& feeds, const std::vector<std::string>& outputs, RunHooks hooks) {
  hooks.may_stop = true;
  const Signature signature = signature_of(feeds, outputs);
  Replay call{feeds, signature.symbols, hooks, bindings_};
  if (const std::optional<Traces> traces = traces_.find(signature.key)) {
    for (const std::shared_ptr<const Trace>& trace : **traces) {
      std::optional<std::vector<Tensor>> results = call.follow(*trace);
      if (!results) continue;
      if (trace != (*traces)->front()) move_to_front(trace, signature.key);
      return std::move(*results);
    }
  }
  return lower_and_run(call, outputs, signature.key);
}

void Runner::check(const TensorMap& feeds, const std::vector<std::string>& outputs) const {
  const onnx::Graph& graph = lowerer_.model().graph;
  // An initializer that is listed as an input is a default that a call may override.
  std::vector<TensorInfo> fed = inputs_;
  for (const onnx::ValueInfo& listed : graph.inputs) {
    if (!feeds.contains(listed.name) || std::ranges::count(inputs_, listed.name, &TensorInfo::name) > 0) continue;
    fed.push_back(
        {.name = listed.name, .dtype = onnx::to_dtype(listed.type).value_or(DType::Float32), .has_shape = false});
  }
  check_feeds(fed, feeds);
  for (const std::string& name : outputs) {
    if (std::ranges::find(graph.outputs, name, &onnx::ValueInfo::name) != graph.outputs.end()) continue;
    fail("the model has no output \"{}\"; its outputs are {}", name, quoted_names(graph.outputs));
  }
}

uint64_t Runner::open_axes(const std::string& name, const Tensor& feed) const {
  // What overrides an initializer stands for a weight or a setting.
  const auto fixed = fixed_axes_.find(name);
  if (fixed == fixed_axes_.end()) return 0;
  uint64_t axes = 0;
  for (size_t axis = 0; axis < feed.shape().size(); ++axis) {
    if (may_be_symbol(feed.shape()[axis])) axes |= uint64_t{1} << axis;
  }
  return axes & ~fixed->second;
}

Runner::Signature Runner::signature_of(const TensorMap& feeds, const std::vector<std::string>& outputs) const {
  Signature signature{feeds.size()};
  auto& [key, symbols] = signature;
  for (const auto& [name, feed] : feeds) {
    key = hash_combine(key,
                       hash_text(name) + (feed ? 64 * static_cast<uint64_t>(feed.dtype()) + feed.shape().size() : 0));
    for (uint64_t open = open_axes(name, feed); const int64_t size : feed.shape()) {
      const size_t place = (open & 1) != 0 ? place_of(size, symbols) : 0;
      if ((open & 1) != 0 && place == symbols.size()) symbols.push_back(size);
      key = hash_combine(key, (open & 1) != 0 ? ~place : size);
      open >>= 1;
    }
  }
  for (const std::string& name : outputs) key = hash_combine(key, hash_text(name));
  return signature;
}

std::vector<Tensor> Runner::lower_and_run(Replay& call, const std::vector<std::string>& outputs, uint64_t signature) {
  check(call.feeds, outputs);
  const uint64_t id = ++lowerings_;
  const auto symbols = std::make_shared<Symbols>();
  Dims open_sizes;
  for (const int64_t size : call.symbols) open_sizes.push_back(symbols->add(size, 0));
  const GraphPtr graph = new_graph();
  std::map<std::string, Value> inputs;
  for (const auto& [name, feed] : call.feeds) {
    Dims shape;
    for (uint64_t open = open_axes(name, feed); const int64_t size : feed.shape()) {
      shape.push_back((open & 1) != 0 ? open_sizes[place_of(size, call.symbols)] : Dim(size));
      open >>= 1;
    }
    inputs[name] = graph->input(name, feed.dtype(), std::move(shape));
  }

  // A model that draws numbers gets one more input, after the feeds.
  Value seed;
  const auto seed_input = [&] { return seed ? seed : seed = graph->input("<seed>", DType::Int64, {}); };
  StagedRun stages(*runtime_, plans_, [&](Value input) {
    return input == seed ? call.seed() : call.feeds.at(input.node().attrs<InputAttrs>().name);
  });
  stages.record(*symbols, graph->inputs(), std::move(call.known), call.hooks);
  std::vector<Tensor> results =
      stages.finish(lowerer_.lower(*graph, inputs, stages, {.outputs = outputs, .seed = seed_input}).outputs);
  if (std::optional<Trace> trace = stages.take_trace()) {
    trace->id = id;
    move_to_front(std::make_shared<Trace>(std::move(*trace)), signature);
  }
  return results;
}

// Of two threads that do this at once, one may lose its trace, which is then recorded again.
void Runner::move_to_front(std::shared_ptr<const Trace> trace, uint64_t signature) {
  std::vector<std::shared_ptr<const Trace>> traces{trace};
  if (const std::optional<Traces> others = traces_.find(signature)) {
    std::ranges::remove_copy(**others, std::back_inserter(traces), trace);
  }
  traces.resize(std::min(traces.size(), kTracesOfSignature));
  const size_t count = traces.size();
  traces_.insert(signature, std::make_shared<decltype(traces)>(std::move(traces)), count);
}

}  // namespace burnish::engine
