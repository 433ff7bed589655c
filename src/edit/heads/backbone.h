// A backbone is a model without a head: its outputs are features.
#pragma once

#include <string>

#include "onnx/model.h"

namespace burnish::edit {

bool is_read_by_convolution(const onnx::Model& model, const std::string& value);

/// Whether the output is a hidden layer's, so that its last layer, if it has one, must not be taken for a head.
bool gives_features(const onnx::Model& model, const std::string& output);

/// The same for a model that takes tokens, whatever it was trained for: a vector for each token counts as features.
bool gives_text_features(const onnx::Model& model, const std::string& output);

/// Whether the output has a head's scores for each token, as a language model's has.
bool scores_tokens(const onnx::Model& model, const std::string& output);
/// Puts the features that such a head reads in its output's place. Returns their name.
std::string drop_token_head(onnx::Model& model, const std::string& output);

}  // namespace burnish::edit
