// How a model uses each stored tensor, found by following it to where it meets the data.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "lower/resolved_model.h"

namespace burnish::edit {

enum Use : uint32_t {
  kLayerWeight = 1 << 0,      ///< of a product, a convolution, a recurrent layer, a norm or PRelu
  kLayerBias = 1 << 1,        ///< added to a product that has no bias yet
  kLookedUp = 1 << 2,         ///< a table that the data indexes
  kFactor = 1 << 3,           ///< multiplies or divides the data, as a norm's scale does too
  kAddend = 1 << 4,           ///< is added to the data or subtracted from it
  kInputStatistic = 1 << 5,   ///< is subtracted from an input or divides it, ahead of the first layer
  kOnInput = 1 << 6,          ///< any other arithmetic there
  kStandardizes = 1 << 7,     ///< the mean or the deviation in (x − mean)/deviation
  kVariance = 1 << 8,         ///< under a root
  kOutputStatistic = 1 << 9,  ///< the deviation or the mean in y·deviation + mean, behind the last layer's bias
  kDecodes = 1 << 10,         ///< arithmetic on a Sigmoid, Exp or Softmax behind the last layer
  kAveraged = 1 << 11,        ///< is weighted by the result of a Softmax
  kOnScores = 1 << 12,        ///< any arithmetic on attention's scores
  kFills = 1 << 13,           ///< is a choice of a Where
  kInFormula = 1 << 14,       ///< an exponent, a bound, an epsilon, or what a norm without weights must be given
  kInitialState = 1 << 15,    ///< of a recurrent layer or a loop
  kAngles = 1 << 16,          ///< makes the argument of Sin or Cos
  kRotates = 1 << 17,         ///< a table of RotaryEmbedding
  kScalesWeights = 1 << 18,   ///< is one of the factors of a layer's weights
};

struct TensorUse {
  /// A set of Use.
  uint32_t uses = 0;
  /// The values of the data that it is combined with as it is stored, element by element or side by side.
  std::vector<std::string> partners;
  bool is_concatenated = false;

  bool has(uint32_t any) const { return (uses & any) != 0; }
};

struct Uses {
  /// One for each slot of the resolved model.
  std::vector<TensorUse> of_slot;
  /// Whether the model has a product, a convolution, a lookup or a recurrent layer with stored weights.
  bool has_layers = false;
};

Uses find_uses(const lower::ResolvedModel& resolved);

}  // namespace burnish::edit
