// The tables in which a text model looks up its tokens and their positions.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "onnx/model.h"

namespace burnish::edit {

/// How many tokens the model has an embedding for, if it looks the input `ids` up in a stored table.
std::optional<int64_t> vocabulary_size(const onnx::Model& model, const std::string& ids);

/// The length of those embeddings, or 0.
int64_t embedding_width(const onnx::Model& model, const std::string& ids);

/// How many tokens a text may have, if the model has a table of positions.
std::optional<int64_t> most_positions(const onnx::Model& model);

/// Leaves only the rows of the `used` tokens in the table that learns, and has all others looked up in a fixed copy.
/// The model computes what it did. A row that no sample reads has no gradient, so all that it misses is weight decay,
/// while the optimizer is spared most of a small model's weights. Does nothing where other nodes read the table too.
void split_token_table(onnx::Model& model, const std::string& ids, const std::vector<bool>& used);

/// Makes one table of the two again, if the model has them.
void join_token_table(onnx::Model& model);

}  // namespace burnish::edit
