#include "burnish/optimize.h"

#include "api/model_access.h"
#include "edit/optimize.h"
#include "lower/weights.h"

namespace burnish {

Model optimize(const Model& model, const OptimizeOptions& options) {
  onnx::Model edited = *ModelAccess::unwrap(model);
  lower::candidate_weights(edited);  // refuses a malformed graph, and lets operators that cannot run pass
  edit::optimize(edited);
  if (options.fp16) edit::store_as_float16(edited);
  return ModelAccess::wrap(std::move(edited));
}

}  // namespace burnish
