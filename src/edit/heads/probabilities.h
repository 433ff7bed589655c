// Tells whether a value holds probabilities, from the range that the nodes behind it allow.
#pragma once

#include <string>

#include "edit/scope.h"

namespace burnish::edit {

enum class Probabilities {
  None,
  /// Of classes that exclude each other, as a softmax gives them.
  Exclusive,
  /// Each for itself, as a sigmoid gives them.
  Independent,
};

/// Follows what exporters and ensembles put after a softmax or a sigmoid: resizing, clipping, averaging, quantizing,
/// picking classes, functions and branches. The scope's constants must have been lifted.
Probabilities find_probabilities(const Scope& scope, const std::string& value);

}  // namespace burnish::edit
