#include "runtime/deferred_weights.h"

#include "base/deferred.h"
#include "graph/walk.h"

namespace burnish {

void let_go_of_sources(Value constant, Op reader) {
  // Filters are packed in other ways for other sizes of image, which should not need the file again.
  if (reader == Op::Conv || reader == Op::ConvInputGrad || reader == Op::IntegerConv) return;
  for (const Node* node : nodes_behind({constant}, [](Value value) { return value.tensor() != nullptr; })) {
    if (node->op == Op::Constant) let_go(node->attrs<ConstantAttrs>().tensor);
  }
}

}  // namespace burnish
