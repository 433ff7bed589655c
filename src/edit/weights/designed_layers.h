// Finds the products and convolutions whose operands were written by hand, and the bounds that clip an input.
#pragma once

#include <unordered_map>

#include "edit/weights/roles.h"
#include "edit/weights/uses.h"

namespace burnish::edit {

/// The slots of the main graph that stand where weights do, with values that neither training nor an initializer gives.
/// A layer may start as an identity, as copies of one, or with one value throughout, so none of those is listed.
std::unordered_map<size_t, Role> find_designed_operands(const lower::ResolvedModel& resolved, const Uses& uses);

}  // namespace burnish::edit
