#include "quantization/survey.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include "autodiff/autodiff.h"
#include "base/error.h"
#include "base/hash.h"
#include "engine/compile.h"
#include "graph/ops.h"
#include "quantization/placement.h"

namespace burnish::quantization {
namespace {

using Records = std::map<std::string, std::vector<ChannelRecord>>;

constexpr int64_t kMostGradientRuns = 24;
/// What is left of the weights' rounding noise once each error has been made up for by the weights after it.
constexpr double kUncompensatedShare = 0.5;

/// Where the chain that reads a value ends. Empty unless it alone reads it, and treats all elements alike.
std::vector<std::string> chain_ends(const Network& network, const std::string& name) {
  std::vector<std::string> ends, pending{name};
  std::set<std::string> seen;
  while (!pending.empty()) {
    const std::string current = std::move(pending.back());
    pending.pop_back();
    if (!seen.insert(current).second) continue;
    bool is_end = network[current].is_output;
    for (const size_t reader : network[current].readers) {
      is_end |= network.kind(reader) != NodeKind::Chain;
      if (network.kind(reader) != NodeKind::Chain) continue;
      for (const std::string& operand : network.node(reader).inputs) {
        const Tensor* stored = network.stored(operand);
        const bool is_scalar = operand.empty() || (stored != nullptr && stored->size() == 1);
        if (!is_scalar && !(network.activations().contains(operand) && network[operand].root == name)) return {};
      }
      if (network.node(reader).op_type == "BatchNormalization") return {};
      pending.push_back(network.node(reader).outputs[0]);
    }
    if (is_end && current == name) return {};
    if (is_end) ends.push_back(current);
  }
  return ends;
}

/// Beyond these, what reads the value no longer changes, as HardSwish below -3. Found by running it on a ramp.
Bounds flat_tails(const Network& network, const std::string& name) {
  constexpr int kStepsInOne = 8, kNear = 16 * kStepsInOne, kFar = 12, kMiddle = kNear + kFar;
  constexpr float kTolerance = 0.003F;  // of the change from -1 to 1
  const std::vector<std::string> ends = chain_ends(network, name);
  if (ends.empty()) return {};
  std::vector<float> ramp;
  for (int i = -kMiddle; i <= kMiddle; ++i)
    ramp.push_back(std::ldexp(1.0F * std::clamp(i, -kNear, kNear) / kStepsInOne, std::max(std::abs(i) - kNear, 0)));
  const TensorMap given{{name, Tensor({std::ssize(ramp)}, ramp)}};
  int first = kMiddle - 1, last = kMiddle + 1;
  for (const auto& [end, result] : Segment(network.model(), given, ends, 1).run(given)) {
    const std::span<const float> y = result.values<float>();
    const float tolerance = kTolerance * std::abs(y[kMiddle + kStepsInOne] - y[kMiddle - kStepsInOne]);
    int low = 0, high = 2 * kMiddle;
    while (low < first && std::abs(y[low + 1] - y.front()) <= tolerance) ++low;
    while (high > last && std::abs(y[high - 1] - y.back()) <= tolerance) --high;
    first = low;
    last = high;
  }
  return {first >= kFar ? ramp[first] : -INFINITY, last <= 2 * kMiddle - kFar ? ramp[last] : INFINITY};
}

/// Over all channels together.
double total_variance(const std::vector<ChannelRecord>& records) {
  double count = 0, sum = 0, squares = 0;
  for (const ChannelRecord& record : records) {
    count += record.count;
    sum += record.sum;
    squares += record.squares;
  }
  const double variance = squares / count - sum * sum / count / count;
  return variance > 1e-6 * squares / count ? variance : squares > 0 ? squares / count : 1;
}

/// Sends random signs back from the heads. The mean square of a value's gradient is then the variance that its noise
/// causes there, so one backward pass does what a trial for each channel would.
class GradientProbe {
 public:
  GradientProbe(const Network& network, Records& records, int threads)
      : network_(network),
        records_(records),
        lowerer_(std::make_shared<onnx::Model>(network.model())),
        runtime_(engine::open_runtime({.threads = threads})) {}

  void add(TensorMap feeds, uint64_t seed, double weight) {
    const GraphPtr graph = engine::new_graph();
    std::map<std::string, Value> inputs, values;
    for (const auto& [name, feed] : feeds) inputs[name] = graph->input(name, feed.dtype(), feed.shape());
    const Value seed_input = graph->input("<seed>", DType::Int64, {});
    feeds["<seed>"] = Tensor(Shape{}, std::vector{static_cast<int64_t>(seed)});
    engine::StagedRun stages(*runtime_, programs_,
                             [&](Value input) { return feeds.at(input.node().attrs<InputAttrs>().name); });
    lower::Options options{.seed = [&] { return seed_input; }};
    for (const auto& [name, records] : records_) options.outputs.push_back(name);
    const Values targets = lowerer_.lower(*graph, inputs, stages, options).outputs;
    for (size_t i = 0; i < targets.size(); ++i) values[options.outputs[i]] = targets[i];

    Values heads, signs, squares;
    const auto head_count = static_cast<double>(std::ranges::count(network_.layers(), true, &Layer::is_head));
    for (const Layer& layer : network_.layers()) {
      if (!layer.is_head) continue;
      const Value head = heads.emplace_back(values.at(layer.output));
      const double size = 1 / std::sqrt(total_variance(records_.at(layer.output)) * head.size() * head_count);
      const Value coins = less(random_uniform(seed_input, head.shape(), heads.size()), 0.5);
      signs.push_back(select(coins, scalar_like(head, size), -size));
    }
    std::vector<std::string> reached;
    for (size_t i = 0; const Value gradient : autodiff::gradients(heads, signs, targets)) {
      const std::string& name = options.outputs[i++];
      if (!gradient) continue;
      Axes others = axis_range(0, gradient.rank());
      std::erase(others, network_[name].channel_axis.value_or(-1));
      const Value total = sum(gradient, others);
      squares.insert(squares.end(), {sum(gradient * gradient, others), total * total});
      reached.push_back(name);
    }
    const std::vector<Tensor> sums = stages.finish(squares);
    for (size_t i = 0; i < reached.size(); ++i) {
      for (size_t channel = 0; ChannelRecord & record : records_.at(reached[i])) {
        record.sensitivity += weight * sums[2 * i].values<float>()[channel];
        record.coherent_sensitivity += weight * sums[2 * i + 1].values<float>()[channel++];
      }
    }
  }

 private:
  const Network& network_;
  Records& records_;
  lower::Lowerer lowerer_;
  std::shared_ptr<Runtime> runtime_;
  engine::PlanCache programs_{4};
};

void measure_sensitivities(const Network& network, const Runs& runs, Records& records, RunContext& context) {
  const int64_t count = std::min(runs.count, kMostGradientRuns);
  ProgressMeter meter(context, "measuring sensitivities", count);
  GradientProbe probe(network, records, context.pool.size());
  for (int64_t run = 0; run < count; meter.advance_to(++run))
    probe.add(runs.feeds(run), mix_bits(run), 1.0 / static_cast<double>(count));
  // Where no gradient tells, a value's noise is taken to reach the heads at its own relative size.
  for (auto& [name, own] : records) {
    const auto add = [](double sum, const ChannelRecord& record) { return sum + record.sensitivity; };
    if (std::isnormal(std::accumulate(own.begin(), own.end(), 0.0, add))) continue;
    const double sensitivity = 1 / (total_variance(own) * static_cast<double>(own.size()));
    for (ChannelRecord& record : own) record.sensitivity = record.coherent_sensitivity = sensitivity;
  }
}

}  // namespace

Survey take_survey(const Network& network, const Runs& runs, RunContext& context) {
  std::map<std::string, Bounds> watched;
  for (const auto& [name, point] : place_points(network, FloatNodes(network)).points)
    watched[name] = point.is_for_all ? flat_tails(network, name) : Bounds();
  Records records;
  for (const Layer& layer : network.layers()) {
    if (layer.is_head) watched.try_emplace(layer.output);
    records[layer.output].resize(network[layer.output].channels());
  }
  std::vector<std::string> names;
  for (const auto& [name, bounds] : watched) records[names.emplace_back(name)].resize(network[name].channels());

  const Segment whole(network.model(), runs.feeds(0), names, context.pool.size());
  ProgressMeter meter(context, "calibrating", runs.count);
  for (int64_t run = 0; run < runs.count; meter.advance_to(++run)) {
    for (const auto& [name, value] : whole.run(runs.feeds(run))) {
      record_elements(value, network[name].channel_axis, watched[name], records[name], context.pool);
      if (run != std::min(runs.distinct, runs.count) / 2) continue;
      for (ChannelRecord& record : records[name]) record.early_magnitude = std::max(-record.low, record.high);
    }
  }
  measure_sensitivities(network, runs, records, context);
  Survey survey;
  for (auto& [name, own] : records) survey.emplace(name, std::move(own));
  return survey;
}

double weight_noise(const Layer& layer, const Survey& survey, const std::vector<float>& input_factors) {
  const Distribution &input = survey.at(layer.input), &output = survey.at(layer.output);
  const int64_t width = layer.depth() / layer.taps;
  std::vector<float> factors = input_factors;
  factors.resize(layer.input_channels(), 1);
  std::vector<double> variances(layer.groups);
  // Two layers may read one value along different axes.
  for (int64_t c = 0; c < layer.input_channels(); ++c)
    variances[c / width] += layer.taps * input.variance(c % input.channels()) / factors[c] / factors[c];
  double noise = 0;
  const float* weight = layer.weights.values<float>().data();
  for (int64_t row = 0; row < layer.outputs(); ++row) {
    const int64_t first = layer.first_channel(row);
    float largest = 0;
    for (int64_t c = first; c < first + width; ++c) {
      for (int64_t tap = 0; tap < layer.taps; ++tap) largest = std::max(largest, std::abs(*weight++) * factors[c]);
    }
    const double step = largest / static_cast<float>(layer.weight_limit());
    noise += output.sensitivity(row % output.channels()) * step * step / 12 * variances[first / width];
  }
  return kUncompensatedShare * noise;
}

}  // namespace burnish::quantization
