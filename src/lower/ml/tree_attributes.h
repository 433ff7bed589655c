// Trees from the attributes of a node. Each function checks every length and index, and throws Error.
#pragma once

#include "kernels/trees/forest.h"
#include "lower/operator.h"

namespace burnish::lower {

/// A list that is given as floats, or as a tensor under its name with "_as_tensor". Empty if it is absent.
std::vector<double> reals_or_tensor(const NodeInfo& node, const std::string& name);

/// Of TreeEnsembleClassifier, whose `prefix` for the weights is "class", and TreeEnsembleRegressor ("target").
kernels::Trees read_numbered_trees(const NodeInfo& node, const std::string& prefix, int64_t targets);

/// Of TreeEnsemble.
kernels::Trees read_linked_trees(const NodeInfo& node);

}  // namespace burnish::lower
