// A backbone is a model without a head: its outputs are features.
#pragma once

#include <optional>
#include <string>

#include "edit/heads/head.h"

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

/// How the features of a text's tokens become one vector, whose length is then made 1.
struct TokenPooling {
  /// The input that tells tokens from padding, or "".
  std::string mask;
  /// In place of the mean.
  bool takes_first = false;
};

/// Adds pooling and a layer after `features`, an output whose shape for a batch is `shape`, and keeps all else. Returns
/// the name of the new output.
std::string add_head(onnx::Model& model, const std::string& features, const Shape& shape, const NewHead& wanted,
                     const std::optional<TokenPooling>& tokens = std::nullopt);

constexpr const char* kEmbeddingOutput = "burnish.embedding";

/// Adds the pooled `features` as the output kEmbeddingOutput, for training and scoring.
void add_embedding(onnx::Model& model, const std::string& features, const Shape& shape, const TokenPooling& tokens);
/// Takes it out again, if it is there.
void remove_embedding(onnx::Model& model);

}  // namespace burnish::edit
