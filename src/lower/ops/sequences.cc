// Sequences and optionals exist only while a model is lowered: they are lists of values, and leave no primitive.
#include "lower/arrays.h"
#include "lower/walker.h"

namespace burnish::lower {
namespace {

/// Input `index` as a place in a sequence, which may be `spare` past its last.
int64_t position_in(const Context& node, size_t index, int64_t spare) {
  const int64_t length = std::ssize(node.sequence(0));
  const int64_t position = node.has_input(index) ? node.host_integer(index) : length - 1 + spare;
  require(position >= -length && position < length + spare, "position {} is outside a sequence of {}", position,
          length);
  return position < 0 ? position + length : position;
}

Items lower_sequence_empty(const Context& /*node*/) { return {Item(Values())}; }
Items lower_sequence_construct(const Context& node) { return {Item(node.inputs())}; }
Value lower_sequence_at(const Context& node) { return node.sequence(0)[position_in(node, 1, 0)]; }

Value lower_sequence_length(const Context& node) {
  return scalar(node.graph(), DType::Int64, static_cast<double>(node.sequence(0).size()));
}

Items lower_sequence_insert(const Context& node) {
  Values values = node.sequence(0);
  values.insert(values.begin() + position_in(node, 2, 1), node.input(1));
  return {Item(std::move(values))};
}

Items lower_sequence_erase(const Context& node) {
  Values values = node.sequence(0);
  values.erase(values.begin() + position_in(node, 1, 0));
  return {Item(std::move(values))};
}

Items lower_split_to_sequence(const Context& node) {
  const Value x = node.input(0);
  const int64_t axis = node.integer("axis", 0);
  const Value given = node.optional_input(1);
  if (given && given.rank() > 0) return {Item(split(x, axis, node.host_sizes(1)))};
  const int64_t size = given ? std::min(node.host_integer(1), kMaxElements) : 1;
  require(size > 0 && x.dim(axis) / size <= kMaxNodes, "it cannot cut {} entries into parts of {}", x.dim(axis), size);
  Values parts;
  for (int64_t start = 0; start < x.dim(axis); start += size) {
    const Value part = slice(x, axis, start, std::min<Dim>(size, x.dim(axis) - start));
    parts.push_back(given || node.flag("keepdims", true) ? part : squeeze(part, axis));
  }
  return {Item(std::move(parts))};
}

Value lower_concat_from_sequence(const Context& node) {
  const int64_t axis = node.integer("axis");
  return node.flag("new_axis") ? stack(node.sequence(0), axis) : concat(node.sequence(0), axis);
}

Items lower_sequence_map(const Context& node) {
  const Block& body = subgraph(node, "body");
  const size_t length = node.sequence(0).size();
  std::vector<Values> results(body.outputs.size());
  for (size_t position = 0; position < length; ++position) {
    Items arguments;
    for (size_t i = 0; i < node.input_count(); ++i) {
      const Item item = node.item(i);
      require(!item.sequence || item.sequence->size() == length, "its sequences differ in length");
      arguments.push_back(item.sequence ? Item((*item.sequence)[position]) : item);
    }
    const Items outputs = node.walker().call(body, arguments);
    for (size_t i = 0; i < outputs.size(); ++i) {
      require(static_cast<bool>(outputs[i].tensor), "its body must give tensors");
      results[i].push_back(outputs[i].tensor);
    }
  }
  return Items(results.begin(), results.end());
}

Items lower_optional(const Context& node) { return {node.item(0)}; }

Value lower_optional_has_element(const Context& node) {
  return scalar(node.graph(), DType::Bool, node.item(0) ? 1 : 0);
}

Items lower_optional_get_element(const Context& node) {
  require(static_cast<bool>(node.item(0)), "the optional is empty");
  return {node.item(0)};
}

ElementType empty_sequence_type(const NodeInfo& node, size_t /*output*/) {
  return type_attribute(node, "dtype", ElementType::Float32);
}

template <ElementType Type>
constexpr Traits kQuestion{.types = always<Type>, .shape_only = inputs_at(0), .differentiable = false};

const Family kSequencesFamily("Sequences and optionals",
                              {
                                  {"SequenceEmpty", lower_sequence_empty, {.types = empty_sequence_type}},
                                  {"SequenceConstruct", lower_sequence_construct},
                                  {"SequenceAt", lower_sequence_at},
                                  {"SequenceLength", lower_sequence_length, kQuestion<ElementType::Int64>},
                                  {"SequenceInsert", lower_sequence_insert, {.types = like_input<1>}},
                                  {"SequenceErase", lower_sequence_erase},
                                  {"SplitToSequence", lower_split_to_sequence},
                                  {"ConcatFromSequence", lower_concat_from_sequence},
                                  {"SequenceMap", lower_sequence_map},
                                  {"Optional", lower_optional},
                                  {"OptionalHasElement", lower_optional_has_element, kQuestion<ElementType::Bool>},
                                  {"OptionalGetElement", lower_optional_get_element},
                              });

}  // namespace
}  // namespace burnish::lower
