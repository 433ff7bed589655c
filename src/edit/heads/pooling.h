// Pools a backbone's features into one vector for each sample, for a new head or as an embedding.
#pragma once

#include <optional>
#include <string>

#include "edit/heads/head.h"

namespace burnish::edit {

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
