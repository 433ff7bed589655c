// Operators that look each element up among categories.
#include <algorithm>
#include <cmath>
#include <map>

#include "lower/ml/scores.h"
#include "onnx/strings.h"

namespace burnish::lower {
namespace {

/// A list of strings, as their codes, or of numbers.
struct Categories {
  ElementType type = ElementType::Undefined;
  Tensor elements;
};

Categories categories_of(const std::vector<std::string>& strings) {
  return {ElementType::String, onnx::string_codes(strings)};
}

template <typename Number>
Categories categories_of(const std::vector<Number>& numbers) {
  return {onnx::to_element_type(dtype_of<Number>()), vector_of(numbers)};
}

/// Equal for equal numbers, and for any two NaN.
template <typename Number>
int64_t category_key(Number number) {
  if constexpr (std::is_floating_point_v<Number>) {
    return std::isnan(number) ? -1 : std::bit_cast<int64_t>(number + 0.0);
  } else {
    return number;
  }
}

/// The operands are x, the keys in ascending order, and for each its place, with one more for what is none of them.
/// Returns whether all were found.
template <typename Number>
bool find_places(std::span<const Tensor> operands, Tensor& result) {
  const std::span<const int64_t> keys = operands[1].values<int64_t>(), places = operands[2].values<int64_t>();
  bool has_all = true;
  for (int64_t* place = result.values<int64_t>().data(); const Number number : operands[0].values<Number>()) {
    const auto found = std::ranges::lower_bound(keys, category_key(number));
    const bool is_known = found != keys.end() && *found == category_key(number);
    *place++ = is_known ? places[found - keys.begin()] : places.back();
    has_all = has_all && is_known;
  }
  return has_all;
}

class CategoryFinder {
 public:
  CategoryFinder() = default;
  /// `last_counts` says which place a category has that is listed twice.
  CategoryFinder(const NodeInfo& node, const Categories& categories, bool last_counts)
      : count_(categories.elements.size()), are_floats_(is_float(categories.elements.dtype())) {
    const ElementType given = node.input_type(0);
    const bool are_strings = categories.type == ElementType::String;
    require(given == ElementType::Undefined || (given == ElementType::String) == are_strings,
            "its input is {}, and its categories are {}", onnx::name_of(given), onnx::name_of(categories.type));
    const Tensor wide = categories.elements.as(wide_type());
    std::map<int64_t, int64_t> sorted;
    for (int64_t i = 0; i < count_; ++i) {
      const int64_t key = are_floats_ ? category_key(wide.values<double>()[i]) : wide.values<int64_t>()[i];
      last_counts ? void(sorted[key] = i) : void(sorted.emplace(key, i));
    }
    std::vector<int64_t> keys, places;
    for (const auto& [key, place] : sorted) {
      keys.push_back(key);
      places.push_back(place);
    }
    places.push_back(count_);
    keys_ = vector_of(keys);
    places_ = vector_of(places);
  }

  int64_t count() const { return count_; }

  /// The place of each element of the input. Any other gets `count`, or else fails the run.
  Value places(const Context& node, bool allows_others) const {
    Graph& graph = node.graph();
    const Value x = cast(node.input(0), wide_type());
    if (count_ == 0) return full(graph, DType::Int64, x.shape(), 0);
    const auto find = [find_all = are_floats_ ? find_places<double> : find_places<int64_t>, allows_others](
                          std::span<const Tensor> operands, std::span<Tensor> results) {
      require(find_all(operands, results[0]) || allows_others,
              "it has met a category that it does not know; correct the input, or export the encoder so that it "
              "ignores unknown ones");
    };
    const char* name = allows_others ? "find categories" : "find known categories";
    return graph.add(Op::HostCall, HostCallAttrs{name, find, {{DType::Int64, x.shape()}}},
                     {x, graph.constant(keys_), graph.constant(places_)})[0];
  }

 private:
  DType wide_type() const { return are_floats_ ? DType::Float64 : DType::Int64; }

  int64_t count_ = 0;
  bool are_floats_ = false;
  Tensor keys_;
  Tensor places_;
};

struct OneHotCategories : CategoryFinder {
  explicit OneHotCategories(const NodeInfo& node) : CategoryFinder(node, listed_in(node), true) {}

  static Categories listed_in(const NodeInfo& node) {
    const auto& strings = node.texts("cats_strings");
    require(strings.empty() != node.integers("cats_int64s").empty(), "it needs categories, either strings or integers");
    return strings.empty() ? categories_of(node.integers("cats_int64s")) : categories_of(strings);
  }
};

Value lower_one_hot_encoder(const Context& node) {
  const auto& categories = prepared<OneHotCategories>(node);
  // Float32 has the quickest kernels, and counts exactly up to 2^24.
  const DType dtype = categories.count() < 1 << 24 ? DType::Float32 : DType::Int64;
  const Value places = cast(categories.places(node, node.flag("zeros", true)), dtype);
  return cast(equal(unsqueeze(places, -1), cast(iota(node.graph(), categories.count()), dtype)), DType::Float32);
}

/// CategoryMapper, and LabelEncoder in its first version, take strings to integers and integers to strings.
bool maps_both_ways(const NodeInfo& node) { return node.call().node->op_type == "CategoryMapper" || node.opset() < 2; }

/// Which of a later LabelEncoder's attributes holds its keys or its values.
std::string list_attribute(const NodeInfo& node, const std::string& side) {
  std::string found;
  for (const char* ending : {"_strings", "_int64s", "_floats", "_tensor"}) {
    if (!node.has(side + ending)) continue;
    require(found.empty(), "it has two lists of {}", side);
    found = side + ending;
  }
  require(!found.empty(), "it needs a list of {}", side);
  return found;
}

Categories read_list(const NodeInfo& node, const std::string& name) {
  if (name.ends_with("_tensor")) return {node.tensor(name).type, tensor_attribute(node, name)};
  if (name.ends_with("_strings")) return categories_of(node.texts(name));
  return name.ends_with("_floats") ? categories_of(node.reals(name)) : categories_of(node.integers(name));
}

ElementType mapped_type(const NodeInfo& node, size_t /*output*/) {
  if (maps_both_ways(node)) return node.input_type(0) == ElementType::String ? ElementType::Int64 : ElementType::String;
  if (node.has("values_tensor")) return node.tensor("values_tensor").type;
  if (node.has("values_strings")) return ElementType::String;
  return node.has("values_floats") ? ElementType::Float32 : ElementType::Int64;
}

Categories default_category(const NodeInfo& node, const Categories& values) {
  if (node.has("default_tensor")) return read_list(node, "default_tensor");
  if (values.type == ElementType::String) return categories_of(std::vector{node.text("default_string", "_Unused")});
  if (is_float(values.elements.dtype())) return categories_of(std::vector{node.real("default_float", -0.0F)});
  return categories_of(std::vector{node.integer("default_int64", -1)});
}

struct CategoryMapping {
  explicit CategoryMapping(const NodeInfo& node) {
    Categories from, to;
    if (maps_both_ways(node)) {
      const bool is_mapper = node.call().node->op_type == "CategoryMapper";
      from = read_list(node, is_mapper ? "cats_strings" : "classes_strings");
      to = is_mapper ? read_list(node, "cats_int64s") : categories_of(axis_range(0, from.elements.size()));
      if (node.input_type(0) != ElementType::String) std::swap(from, to);
    } else {
      from = read_list(node, list_attribute(node, "keys"));
      to = read_list(node, list_attribute(node, "values"));
    }
    require(from.elements.size() == to.elements.size(), "it needs a value for each key");
    finder = {node, from, maps_both_ways(node) || node.opset() >= 4};
    has_float_keys = is_float(from.elements.dtype());
    values = to.elements.as(working_type(to.type));
    const auto [type, elements] = default_category(node, to);
    require(elements.size() == 1 && (type == ElementType::String) == (to.type == ElementType::String),
            "its default must be one value like the others");
    fallback = elements.as(values.dtype());
  }

  CategoryFinder finder;
  bool has_float_keys = false;
  Tensor values;
  Tensor fallback;
};

Value lower_category_mapping(const Context& node) {
  const auto& [finder, has_float_keys, values, fallback] = prepared<CategoryMapping>(node);
  require(is_float(node.input(0).dtype()) == has_float_keys, "its input must have the type of its keys");
  Graph& graph = node.graph();
  return gather(concat({graph.constant(values), graph.constant(fallback)}, 0), finder.places(node, true), 0);
}

const Family kEncodersFamily(
    "Encoders",
    {{"CategoryMapper",
      lower_category_mapping,
      {.types = mapped_type,
       .differentiable = false,
       .max_inputs = 1,
       .attributes = "cats_int64s cats_strings default_int64 default_string",
       .prepare = prepare<CategoryMapping>}},
     {"LabelEncoder",
      lower_category_mapping,
      {.types = mapped_type,
       .differentiable = false,
       .max_inputs = 1,
       .attributes = "classes_strings<2 default_float>=2 default_int64 default_string default_tensor>=4 keys_floats>=2 "
                     "keys_int64s>=2 keys_strings>=2 keys_tensor>=4 values_floats>=2 values_int64s>=2 "
                     "values_strings>=2 values_tensor>=4",
       .prepare = prepare<CategoryMapping>}},
     {"OneHotEncoder",
      lower_one_hot_encoder,
      {.types = always<ElementType::Float32>,
       .differentiable = false,
       .max_inputs = 1,
       .attributes = "cats_int64s cats_strings zeros",
       .prepare = prepare<OneHotCategories>}}},
    kMlDomain);

}  // namespace
}  // namespace burnish::lower
