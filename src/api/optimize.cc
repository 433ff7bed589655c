#include "burnish/optimize.h"

#include "api/model_access.h"
#include "edit/optimize.h"
#include "lower/weights.h"
#include "onnx/io.h"
#include "onnx/walk.h"

namespace burnish {

Model optimize(const Model& model, const OptimizeOptions& options) {
  onnx::Model edited = *ModelAccess::unwrap(model);
  lower::candidate_weights(edited);  // refuses a malformed graph, and lets operators that cannot run pass
  edit::optimize(edited);
  if (options.fp16) edit::store_as_float16(edited);
  return ModelAccess::wrap(std::move(edited));
}

ModelSize measure(const Model& model) {
  const auto inner = ModelAccess::unwrap(model);
  ModelSize size{.bytes = static_cast<int64_t>(onnx::stored_bytes(*inner))};
  onnx::for_each_node(inner->graph, [&](const onnx::Node&) { ++size.nodes; });
  return size;
}

}  // namespace burnish
