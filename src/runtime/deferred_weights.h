// Keeps a model's weights in memory only once, where they are deferred tensors (base/deferred.h).
#pragma once

#include "graph/graph.h"

namespace burnish {

/// For when an operation has packed a constant: frees the stored tensors that this is made of.
void let_go_of_sources(Value constant, Op reader);

}  // namespace burnish
