#include "tasks/segment/revival.h"

#include <cmath>

#include "data/random.h"
#include "edit/nodes.h"
#include "edit/weights/roles.h"
#include "edit/weights/weights.h"
#include "tasks/head/matrix.h"

namespace burnish::segment {
namespace {

/// As shares of the root mean square of the whole tensor.
constexpr double kDeadBelow = 0.02, kRevived = 0.4;

/// Returns whether any channel was dead.
bool revive(Tensor& weights, size_t channel_axis, data::Random& random) {
  const Shape& shape = weights.shape();
  const std::span<float> values = weights.values<float>();
  const int64_t channels = shape[channel_axis], inner = element_count(shape, channel_axis + 1, shape.size());
  std::vector<double> squares(channels);
  for (size_t i = 0; i < values.size(); ++i) squares[i / inner % channels] += values[i] * values[i];
  const double total = tasks::sum_of_squares(values), size = kRevived * std::sqrt(total / values.size());
  const auto is_dead = [&](double own) { return own < kDeadBelow * kDeadBelow * total / channels; };
  for (size_t i = 0; i < values.size(); ++i) {
    if (is_dead(squares[i / inner % channels]))
      values[i] = static_cast<float>(shape.size() == 1 || random.coin() ? size : -size);
  }
  return std::ranges::any_of(squares, is_dead);
}

}  // namespace

void revive_dead_channels(onnx::Model& model, uint64_t seed) {
  TensorMap weights, revived;
  for (const auto& [name, tensor, role] : edit::find_roles(model)) {
    if (role == edit::Role::Weight && tensor.size() > 0) weights[name] = tensor;
  }
  data::Random random(seed);
  for (const onnx::Node& node : model.graph.nodes) {
    const auto stored = weights.find(edit::input_of(node, 1));
    if (stored == weights.end() || !edit::is(node, {"Conv", "ConvTranspose", "BatchNormalization"})) continue;
    Tensor own = stored->second.as(DType::Float32).clone();
    if (revive(own, edit::is(node, "ConvTranspose") ? 1 : 0, random)) revived[stored->first] = own;
  }
  edit::replace_tensors(model, revived);
}

}  // namespace burnish::segment
