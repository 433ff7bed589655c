// Keeps a model's weights in memory only once, where they are deferred tensors (base/deferred.h).
#pragma once

#include "graph/graph.h"
#include "runtime/device.h"

namespace burnish {

/// For when an operation has packed a constant: frees the stored tensors that this is made of.
void let_go_of_sources(Value constant, const Operation& operation);

}  // namespace burnish
