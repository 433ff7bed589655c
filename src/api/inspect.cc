#include "api/inspect.h"

#include <algorithm>

#include "api/model_access.h"
#include "base/error.h"
#include "edit/heads/estimators.h"
#include "edit/nodes.h"
#include "edit/weights/gradient_stops.h"
#include "edit/weights/roles.h"
#include "edit/weights/weights.h"
#include "lower/lower.h"
#include "onnx/io.h"
#include "onnx/walk.h"

namespace burnish {
namespace {

std::vector<std::string> training_obstacles(const onnx::Model& model, const Inspection& found) {
  if (!found.cannot_run.empty()) return {"what cannot run cannot train either"};
  if (std::string reason = edit::why_estimator_cannot_train(model); !reason.empty()) return {std::move(reason)};
  const auto quantizes = [](const auto& entry) { return entry.first.ends_with("QuantizeLinear"); };
  if (std::any_of(found.operators.begin(), found.operators.end(), quantizes)) {
    return {
        "the model is quantized, and no gradient passes its rounding; `train` makes it float first, but the float "
        "model that it was made from is a better start"};
  }
  std::vector<std::string> lines;
  for (const auto& [node, tensor] : edit::find_gradient_stops(model)) {
    lines.push_back(
        fmt::format("no gradient passes {}, so \"{}\" cannot learn; export the model with that node's input "
                    "as an output too",
                    node, tensor));
  }
  if (lines.empty() && found.weights.empty()) {
    lines.emplace_back(found.fixed.empty() ? "no stored float tensor has a gradient; export the model with its weights"
                                           : "all stored float tensors are held fixed; export the model with its "
                                             "weights, or name some with --unfreeze");
  }
  return lines;
}

}  // namespace

Inspection inspect(const Model& model) {
  onnx::Model inner = *ModelAccess::outline(model);
  Inspection found{.ir_version = inner.ir_version,
                   .opset = edit::opset_of(inner),
                   .inputs = model.inputs(),
                   .outputs = model.outputs()};
  onnx::for_each_node(inner.graph, [&](const onnx::Node& node) {
    ++found.operators[node.in_default_domain() ? node.op_type : node.domain + "." + node.op_type];
  });
  try {
    found.cannot_run = lower::unsupported_parts(inner);
    edit::untie_weights(inner);
    for (const auto& [name, tensor, role] : edit::find_roles(inner)) {
      const TensorInfo info{name, tensor.dtype(), tensor.shape(), std::vector<std::string>(tensor.shape().size())};
      if (role == edit::Role::Weight) {
        found.weights.push_back(info);
      } else {
        found.fixed.push_back({info, std::string(edit::reason_for(role))});
      }
    }
  } catch (const ModelError& error) {
    found.cannot_run.emplace_back(error.what());
  }
  found.cannot_train = training_obstacles(inner, found);
  return found;
}

ModelSize measure(const Model& model) {
  const auto inner = ModelAccess::unwrap(model);
  ModelSize size{.bytes = static_cast<int64_t>(onnx::stored_bytes(*inner))};
  onnx::for_each_node(inner->graph, [&](const onnx::Node&) { ++size.nodes; });
  return size;
}

}  // namespace burnish
