#pragma once

#include "graph/graph.h"

namespace burnish::autodiff {

/// Reverse mode. Appends to the values' graph the gradient of Σ outputs[i]·seeds[i] with respect to each of `targets`;
/// one that no output depends on differentiably gets an absent Value. Nothing is added for paths that reach no target.
/// The gradient of a float16 value is float32.
/// The graph must not be fused yet. Throws Error naming every node on the way that has no gradient.
Values gradients(const Values& outputs, const Values& seeds, const Values& targets);

}  // namespace burnish::autodiff
