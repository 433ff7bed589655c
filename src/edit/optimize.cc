#include "edit/optimize.h"

#include "edit/passes.h"
#include "edit/storage.h"

namespace burnish::edit {

void optimize(onnx::Model& model) {
  lift_constants(model);
  // Dead readers would make values look shared, so they go before each fold.
  remove_dead_code(model);
  bypass_copies(model);
  fold_constants(model);
  remove_dead_code(model);
  fold_affine_nodes(model);
  remove_dead_code(model);
  share_equal_initializers(model);
  settle(model);
}

}  // namespace burnish::edit
