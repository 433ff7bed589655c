#pragma once

#include "graph/graph.h"

namespace burnish {

/// How many operands the primitive has, absent ones included; 0 if any number will do.
size_t operand_slots(Op op);

/// The types of a node's results. Kernels trust what passes here, so this throws Error for whatever does not fit.
std::vector<Type> infer_types(Op op, const Attributes& attributes, const Values& inputs);

}  // namespace burnish
