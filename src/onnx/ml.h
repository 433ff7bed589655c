// The domain ai.onnx.ml, and its maps. In a graph, maps are a matrix with a row for each map and a column for each key.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/text.h"
#include "onnx/model.h"

namespace burnish::onnx {

constexpr std::string_view kMlDomain = "ai.onnx.ml";

bool imports_ml(const Model& model);

/// Whether the node is one of these operators of that domain.
inline bool is_ml(const Node& node, std::initializer_list<std::string_view> operators) {
  return node.domain == kMlDomain && is_one_of(node.op_type, operators);
}

/// The first node of the main graph behind a value that is none of these operators of the default domain, or null.
const Node* producer_behind(const Model& model, const std::string& value,
                            std::initializer_list<std::string_view> skipped);

/// The classes of a classifier or a ZipMap, or the vocabulary of a DictVectorizer. Integers are spelled out.
struct Keys {
  std::vector<std::string> names;
  bool are_strings = false;
};

Keys keys_of(const Node& node);

struct MapLayout {
  /// Of the columns. Without any, a map's values are taken in the order of its keys.
  Keys keys;
  DType dtype = DType::Float32;
};

/// For an input that is a map of numbers, and that one DictVectorizer or CastMap reads.
std::optional<MapLayout> input_map(const Model& model, const ValueInfo& input);
/// For an output that a ZipMap gives.
std::optional<MapLayout> output_map(const Model& model, const ValueInfo& output);

}  // namespace burnish::onnx
