#include "edit/optimize/optimize.h"

#include "edit/nodes.h"
#include "edit/optimize/passes.h"
#include "edit/storage.h"
#include "edit/weights/roles.h"
#include "lower/resolved_model.h"

namespace burnish::edit {

void optimize(onnx::Model& model) {
  // A newer opset may change what an operator means, and with that which folds are right.
  require<ModelError>(opset_of(model) <= lower::kNewestOpset,
                      "the model has opset {}, and the newest known is {}; export it with an older one",
                      opset_of(model), lower::kNewestOpset);
  mark_roles(model, lift_constants(model));
  // A branch's result may decide another If. The bound keeps a long chain of those from taking quadratic time.
  constexpr int kMaxRounds = 8;
  int round = 0;
  do {
    // Dead readers would make values look shared, so they go before each fold.
    remove_dead_code(model);
    bypass_copies(model);
    remove_dead_code(model);
    fold_shapes(model);
    fold_constants(model);
    remove_dead_code(model);
  } while (++round < kMaxRounds && inline_branches(model));
  fold_affine_nodes(model);
  remove_dead_code(model);
  finalize(model);
  drop_needless_marks(model);
  share_equal_initializers(model);
  finalize(model);
}

}  // namespace burnish::edit
