#include "edit/weights/gradient_stops.h"

#include <unordered_map>

#include "base/numbers.h"
#include "edit/nodes.h"
#include "edit/optimize/passes.h"
#include "edit/weights/weights.h"
#include "lower/operator.h"
#include "lower/weights.h"
#include "onnx/walk.h"

namespace burnish::edit {
namespace {

lower::Traits traits_of(const onnx::Node& node) {
  const lower::Operator* op = lower::find_operator(node);
  lower::Traits traits = op != nullptr ? op->traits : lower::Traits();
  if (is(node, "Cast")) {
    const auto to = onnx::to_dtype(static_cast<onnx::ElementType>(integer_attribute(node, "to", 0)));
    traits.differentiable = !to || is_float(*to);
  }
  return traits;
}

/// Follows stored tensors forwards, to the first nodes without a gradient.
class StopFinder {
 public:
  /// For each value, a tensor that it is computed from; at first, those tensors themselves.
  std::unordered_map<std::string, std::string> sources;
  std::vector<GradientStop> stops;

  /// Returns a tensor that reaches the graph's outputs, or "".
  std::string follow(const onnx::Graph& graph) {
    for (const onnx::Node& node : graph.nodes) follow(node);
    std::string source;
    for (const onnx::ValueInfo& output : graph.outputs) take(output.name, source);
    return source;
  }

 private:
  void take(const std::string& value, std::string& source) const {
    if (source.empty() && sources.contains(value)) source = sources.at(value);
  }

  void follow(const onnx::Node& node) {
    const lower::Traits traits = traits_of(node);
    std::string source;
    for (size_t slot = 0; slot < node.inputs.size(); ++slot) {
      if (!lower::is_among(slot, traits.settings | traits.shape_only)) take(node.inputs[slot], source);
    }
    onnx::for_each_subgraph(node, [&](const onnx::Graph& inner) {
      for (const onnx::ValueInfo& input : inner.inputs) sources[input.name] = source;
      if (std::string returned = follow(inner); source.empty()) source = std::move(returned);
    });
    if (source.empty()) return;
    if (!traits.differentiable) return stops.push_back({describe(node), source});
    for (const std::string& output : node.outputs) {
      if (!output.empty()) sources[output] = source;
    }
  }
};

}  // namespace

std::vector<GradientStop> find_gradient_stops(onnx::Model model) {
  remove_dead_code(model);
  StopFinder finder;
  // Vectors that do not learn are mostly thresholds and statistics, which are not meant to.
  for (const auto& [name, tensor] : stored_tensors(model)) {
    if (is_float(tensor.dtype()) && tensor.shape().size() > 1 && tensor.size() > 1) finder.sources[name] = name;
  }
  for (const lower::Weight& weight : lower::candidate_weights(model)) finder.sources.erase(weight.name);
  finder.follow(model.graph);
  return finder.stops;
}

}  // namespace burnish::edit
