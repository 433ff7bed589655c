// Operators that scale, pick and join features, and those between maps and matrices.
#include <cmath>

#include "lower/ml/scores.h"

namespace burnish::lower {
namespace {

/// One number for all features, or one for each.
Value per_feature(Value x, const Tensor& numbers, std::string_view attribute) {
  require(x.rank() > 0 && (numbers.size() == 1 || numbers.size() == x.dim(-1)),
          "attribute {} needs one value, or one for each feature", attribute);
  return x.graph().constant(numbers.as(x.dtype()));
}

Value lower_scaler(const Context& node) {
  Value x = node.input(0);
  if (!is_float(x.dtype())) x = cast(x, DType::Float32);
  if (!node.reals("offset").empty()) x = x - per_feature(x, vector_of(node.reals("offset")), "offset");
  if (!node.reals("scale").empty()) x = x * per_feature(x, vector_of(node.reals("scale")), "scale");
  return cast(x, DType::Float32);
}

Value lower_normalizer(const Context& node) {
  const Value x = cast(as_rows(node.input(0)), DType::Float32);
  const size_t order = node.choice("norm", {"MAX", "L1", "L2"});
  const Value norm = order == 0 ? reduce(x, Combine::Max, {1}) : lp_norm(x, static_cast<double>(order), {1});
  return reshape(x / select(equal(norm, 0.0), 1.0, norm), node.input(0).shape());
}

Value lower_imputer(const Context& node) {
  const Value x = node.input(0);
  if (!is_float(x.dtype())) {
    const Value replaced = as_scalar(integers(node.graph(), {node.integer("replaced_value_int64", 0)}));
    return select(equal(cast(x, DType::Int64), replaced),
                  per_feature(x, vector_of(node.integers("imputed_value_int64s")), "imputed_value_int64s"), x);
  }
  const float replaced = node.real("replaced_value_float", 0);
  return select(std::isnan(replaced) ? is_nan(x) : equal(x, replaced),
                per_feature(x, vector_of(node.reals("imputed_value_floats")), "imputed_value_floats"), x);
}

Value lower_binarizer(const Context& node) {
  const Value x = node.input(0);
  return cast(greater(is_float(x.dtype()) ? x : cast(x, DType::Float64), node.real("threshold", 0)), x.dtype());
}

Value lower_array_feature_extractor(const Context& node) {
  const Value x = node.input(0);
  require(x.rank() > 0, "a scalar has no features");
  return gather(x.rank() == 1 ? unsqueeze(x, 0) : x, checked_ids(flatten(node.input(1))), -1);
}

/// Each input is cut or filled with zeros to its stated width.
Value lower_feature_vectorizer(const Context& node) {
  const std::vector<int64_t>& widths = node.integers("inputdimensions");
  require(widths.size() == node.input_count(), "attribute inputdimensions needs a value for each input");
  Values parts;
  for (const Value input : node.inputs()) {
    const int64_t width = widths[parts.size()];
    require(width >= 0 && width <= kMaxElements, "an input cannot have {} features", width);
    const Value rows = cast(as_rows(input.rank() > 2 ? merge_axes(input, 1, input.rank()) : input), DType::Float32);
    parts.push_back(pad_axis(rows, 1, 0, width - rows.dim(1), 0));
  }
  return concat(parts, 1);
}

Value lower_zip_map(const Context& node) {
  const Value rows = as_rows(node.input(0));
  const int64_t keys = prepared<Tensor>(node).size();
  require(rows.dim(1) == keys, "it has {} keys", keys);
  return cast(rows, DType::Float32);
}

std::shared_ptr<const void> prepare_zip_map(const NodeInfo& node) {
  return std::make_shared<const Tensor>(class_labels(node));
}

/// The caller has already put each value into its key's column.
Value lower_dict_vectorizer(const Context& node) {
  require(node.texts("string_vocabulary").empty() != node.integers("int64_vocabulary").empty(),
          "it needs a vocabulary, either strings or integers");
  return node.input(0);
}

ElementType cast_map_type(const NodeInfo& node, size_t /*output*/) {
  constexpr ElementType kTypes[] = {ElementType::Float32, ElementType::Int64, ElementType::String};
  return kTypes[node.choice("cast_to", {"TO_FLOAT", "TO_INT64", "TO_STRING"})];
}

Value lower_cast_map(const Context& node) {
  node.choice("map_form", {"DENSE", "SPARSE"});
  return cast_to(node.input(0), cast_map_type(node, 0));
}

constexpr TypeRule kGivesFloats = always<ElementType::Float32>;

const Family kFeaturesFamily(
    "Features",
    {{"ArrayFeatureExtractor", lower_array_feature_extractor, {.max_inputs = 2}},
     {"Binarizer", lower_binarizer, {.differentiable = false, .max_inputs = 1, .attributes = "threshold"}},
     {"FeatureVectorizer",
      lower_feature_vectorizer,
      {.types = kGivesFloats, .max_inputs = SIZE_MAX, .attributes = "inputdimensions"}},
     {"Imputer",
      lower_imputer,
      {.max_inputs = 1,
       .attributes = "imputed_value_floats imputed_value_int64s replaced_value_float replaced_value_int64"}},
     {"Normalizer", lower_normalizer, {.types = kGivesFloats, .max_inputs = 1, .attributes = "norm"}},
     {"Scaler", lower_scaler, {.types = kGivesFloats, .max_inputs = 1, .attributes = "offset scale"}}},
    kMlDomain);

constexpr std::string_view kReadsMap = "Only on an input of the model, whose values are numbers.";

const Family kMapsFamily(
    "Maps",
    {{"CastMap",
      lower_cast_map,
      {.types = cast_map_type, .note = kReadsMap, .max_inputs = 1, .attributes = "cast_to map_form max_map"}},
     {"DictVectorizer",
      lower_dict_vectorizer,
      {.note = kReadsMap, .max_inputs = 1, .attributes = "int64_vocabulary string_vocabulary"}},
     {"ZipMap",
      lower_zip_map,
      {.types = kGivesFloats,
       .note = "Only as an output of the model.",
       .max_inputs = 1,
       .attributes = "classlabels_int64s classlabels_strings",
       .prepare = prepare_zip_map}}},
    kMlDomain);

}  // namespace
}  // namespace burnish::lower
