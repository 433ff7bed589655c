// What the trees, linear models and support vector machines of ai.onnx.ml mean for the rest of burnish.
#pragma once

#include <string>

#include "edit/heads/probabilities.h"
#include "onnx/model.h"

namespace burnish::edit {

/// A message with the remedy, if the model is such an estimator and has no layers. Else "".
std::string why_estimator_cannot_train(const onnx::Model& model);

/// What the scores of a classifier's node are. None for any other node.
Probabilities probabilities_of_estimator(const onnx::Node& node);

/// Whether the model's label comes from the votes of a support vector machine, which its scores need not agree with.
bool has_scores_without_order(const onnx::Model& model);

/// Whether the model has a node that gives NaN in its input a meaning.
bool takes_missing_values(const onnx::Model& model);

}  // namespace burnish::edit
