#include "edit/optimize.h"

#include "edit/passes.h"
#include "edit/storage.h"

namespace burnish::edit {

void optimize(onnx::Model& model) {
  lift_constants(model);
  // A branch's result may decide another If. The bound keeps a long chain of those from taking quadratic time.
  constexpr int kMostRounds = 8;
  int round = 0;
  do {
    // Dead readers would make values look shared, so they go before each fold.
    remove_dead_code(model);
    bypass_copies(model);
    remove_dead_code(model);
    fold_shapes(model);
    fold_constants(model);
    remove_dead_code(model);
  } while (++round < kMostRounds && inline_branches(model));
  fold_affine_nodes(model);
  remove_dead_code(model);
  share_equal_initializers(model);
  settle(model);
}

}  // namespace burnish::edit
