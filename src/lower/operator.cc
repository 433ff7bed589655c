#include "lower/operator.h"

#include "base/elements.h"
#include "lower/walker.h"

namespace burnish::lower {
namespace {

OperatorTable& registry() {
  static OperatorTable table;
  return table;
}

const onnx::Attribute* find(const OperatorCall& call, std::string_view name) {
  for (const auto& [candidate, attribute] : call.attributes) {
    if (candidate == name) return attribute;
  }
  return nullptr;
}

/// An attribute of another kind is refused, where reading it as absent would change the result silently.
template <typename T>
const std::vector<T>& list_of(const OperatorCall& call, std::string_view name,
                              std::vector<T> onnx::Attribute::*member) {
  static const std::vector<T> none;
  const onnx::Attribute* found = find(call, name);
  if (found == nullptr) return none;
  const size_t held =
      found->floats.size() + found->ints.size() + found->strings.size() + found->tensors.size() + found->graphs.size();
  require(held == (found->*member).size(), "attribute {} has the wrong type", name);
  return found->*member;
}

template <typename T>
const T& only(const std::vector<T>& list, std::string_view name) {
  require(list.size() == 1, "it needs one value in attribute {}", name);
  return list[0];
}

template <typename T>
std::vector<T> host_list(const Context& node, size_t index) {
  const Value value = node.optional_input(index);
  return !value || value.size() == 0 ? std::vector<T>() : elements_of<T>(node.host(value));
}

template <typename T>
T host_number(const Context& node, size_t index) {
  require(node.input(index).size() == 1, "input {} must be a single number", index);
  return host_list<T>(node, index)[0];
}

}  // namespace

Family::Family(std::string_view title, std::initializer_list<Operator> operators, Domain domain) {
  for (Operator op : operators) {
    op.family = title;
    op.domain = domain;
    registry().emplace(std::pair(domain.name, op.name), op);
  }
}

const OperatorTable& operators() { return registry(); }

const Operator* find_operator(const onnx::Node& node) {
  const auto found = registry().find({canonical_domain(node.domain), node.op_type});
  return found != registry().end() ? &found->second : nullptr;
}

int64_t NodeInfo::opset() const { return call_.opset; }
size_t NodeInfo::input_count() const { return call_.inputs.size(); }
bool NodeInfo::has_input(size_t index) const { return index < input_count() && call_.inputs[index] != kNoSlot; }
size_t NodeInfo::output_count() const { return call_.node->outputs.size(); }

ElementType NodeInfo::input_type(size_t index) const {
  return index < input_count() ? call_.input_types[index] : ElementType::Undefined;
}

bool NodeInfo::has(std::string_view attribute) const { return find(call_, attribute) != nullptr; }

int64_t NodeInfo::integer(std::string_view attribute) const { return only(integers(attribute), attribute); }

int64_t NodeInfo::integer(std::string_view attribute, int64_t fallback) const {
  return has(attribute) ? integer(attribute) : fallback;
}

int64_t NodeInfo::count(std::string_view attribute) const {
  const int64_t value = integer(attribute);
  require(value >= 1 && value <= std::numeric_limits<int32_t>::max(), "attribute {} cannot be {}", attribute, value);
  return value;
}

int64_t NodeInfo::count(std::string_view attribute, int64_t fallback) const {
  return has(attribute) ? count(attribute) : fallback;
}

float NodeInfo::real(std::string_view attribute) const {
  const onnx::Attribute* found = find(call_, attribute);
  if (found != nullptr && found->ints.size() == 1) return static_cast<float>(found->ints[0]);
  return only(reals(attribute), attribute);
}

float NodeInfo::real(std::string_view attribute, float fallback) const {
  return has(attribute) ? real(attribute) : fallback;
}

std::string NodeInfo::text(std::string_view attribute, std::string_view fallback) const {
  return has(attribute) ? only(texts(attribute), attribute) : std::string(fallback);
}

size_t NodeInfo::choice(std::string_view attribute, std::initializer_list<std::string_view> options) const {
  const std::string given = text(attribute, "");
  if (given.empty()) return 0;
  const auto* found = std::find(options.begin(), options.end(), given);
  require(found != options.end(), "attribute {} cannot be \"{}\"", attribute, given);
  return found - options.begin();
}

const std::vector<int64_t>& NodeInfo::integers(std::string_view attribute) const {
  return list_of(call_, attribute, &onnx::Attribute::ints);
}

const std::vector<float>& NodeInfo::reals(std::string_view attribute) const {
  return list_of(call_, attribute, &onnx::Attribute::floats);
}

const std::vector<std::string>& NodeInfo::texts(std::string_view attribute) const {
  return list_of(call_, attribute, &onnx::Attribute::strings);
}

const onnx::StoredTensor& NodeInfo::tensor(std::string_view attribute) const {
  return only(list_of(call_, attribute, &onnx::Attribute::tensors), attribute);
}

ElementType type_attribute(const NodeInfo& node, std::string_view attribute, ElementType fallback) {
  return node.integer(attribute, 0) == 0 ? fallback : static_cast<ElementType>(node.count(attribute));
}

Graph& Context::graph() const { return walker_.graph(); }

Item Context::item(size_t index) const { return has_input(index) ? walker_.read(call().inputs[index]) : Item(); }

Value Context::optional_input(size_t index) const {
  const Item given = item(index);
  require(!given.sequence, "input {} must be a tensor", index);
  return given.tensor;
}

Value Context::input(size_t index) const {
  const Value value = optional_input(index);
  require(static_cast<bool>(value), "input {} is missing", index);
  return value;
}

Value Context::input(size_t index, int64_t rank) const {
  const Value value = input(index);
  require(value.rank() == rank, "input {} must have {} axes", index, rank);
  return value;
}

Values Context::inputs() const {
  Values values{input(0)};
  for (size_t i = 1; i < input_count(); ++i) values.push_back(input(i));
  return values;
}

const Values& Context::sequence(size_t index) const {
  const Values* values = item(index).sequence.get();  // The walker keeps it alive.
  require(values != nullptr, "input {} must be a sequence", index);
  return *values;
}

bool Context::wants(size_t output) const { return output < output_count() && walker_.needs(call().outputs[output]); }

Tensor Context::host(Value value) const { return walker_.host(value); }
std::vector<int64_t> Context::host_integers(size_t index) const { return host_list<int64_t>(*this, index); }
std::vector<double> Context::host_reals(size_t index) const { return host_list<double>(*this, index); }
int64_t Context::host_integer(size_t index) const { return host_number<int64_t>(*this, index); }
double Context::host_real(size_t index) const { return host_number<double>(*this, index); }

Dims Context::host_sizes(size_t index) const {
  const Value value = optional_input(index);
  return !value || value.size() == 0 ? Dims() : walker_.host_sizes(value);
}

Dim Context::host_size(size_t index) const {
  require(input(index).size() == 1, "input {} must be a single number", index);
  return host_size(input(index));
}

Dim Context::host_size(Value count) const { return walker_.host_sizes(count).at(0); }

Dims Context::sizes_from(std::string_view attribute, size_t index) const {
  return has_input(index) ? host_sizes(index) : Dims(integers(attribute));
}

std::vector<int64_t> Context::integers_from(std::string_view attribute, size_t index) const {
  return has_input(index) ? host_integers(index) : integers(attribute);
}

}  // namespace burnish::lower
