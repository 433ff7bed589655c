#include "base/error.h"
#include "base/symbols.h"
#include "graph/graph.h"

namespace burnish {
namespace {

std::string list(const Values& values) {
  std::string text;
  for (const Value value : values) {
    const std::optional<double> number = value.is(Op::Constant) ? value.uniform() : std::nullopt;
    text += text.empty() ? "" : ", ";
    text += number ? fmt::format("{:g}", *number) : value ? fmt::format("%{}", value.id()) : "_";
  }
  return text;
}

std::string formulas(const Dims& sizes) {
  std::string text;
  for (const Dim size : sizes) text += (text.empty() ? "" : ", ") + formula_of(size);
  return "[" + text + "]";
}

std::string detail(const Node& node) {
  if (const auto* attrs = std::get_if<InputAttrs>(&node.attributes)) return " " + attrs->name;
  if (const auto* attrs = std::get_if<MapAttrs>(&node.attributes)) return std::string(" ") + name_of(attrs->fn);
  if (const auto* attrs = std::get_if<AxesAttrs>(&node.attributes)) return " " + to_string(attrs->axes);
  if (const auto* attrs = std::get_if<SizeTableAttrs>(&node.attributes)) return " " + formulas(attrs->arguments);
  std::string text;
  if (const auto* attrs = std::get_if<PointwiseAttrs>(&node.attributes)) {
    for (const auto& instruction : attrs->formula.instructions) text += std::string(" ") + name_of(instruction.fn);
  }
  return text;
}

}  // namespace

const char* name_of(Op op) {
  static constexpr const char* kNames[] = {"Input",         "Constant",
                                           "SizeTable",     "Random",
                                           "Reshape",       "Broadcast",
                                           "Transpose",     "Slice",
                                           "Pad",           "Concat",
                                           "Copy",          "Gather",
                                           "Scatter",       "Map",
                                           "Pointwise",     "Reduce",
                                           "Cumulate",      "TopK",
                                           "MatMul",        "Conv",
                                           "ConvInputGrad", "ConvFilterGrad",
                                           "Pool",          "PoolGrad",
                                           "BatchNorm",     "BatchNormGrad",
                                           "LayerNorm",     "LayerNormGrad",
                                           "Softmax",       "Attention",
                                           "AttentionGrad", "DynamicQuantize",
                                           "IntegerConv",   "IntegerMatMul",
                                           "Lookup",        "ByteMap",
                                           "Requantize",    "ByteSum",
                                           "LowBitMatMul",  "HostCall",
                                           "Chain",         "Scan"};
  static_assert(std::size(kNames) == static_cast<size_t>(Op::Scan) + 1);
  return kNames[static_cast<size_t>(op)];
}

const char* name_of(Fn fn) {
  static constexpr const char* kNames[] = {
      "Cast",       "BitCast",  "Neg",   "Abs",          "Sign",   "Floor",    "Ceil",       "Round",
      "Sqrt",       "Exp",      "Expm1", "Log",          "Log1p",  "Erf",      "Sin",        "Cos",
      "Tan",        "Asin",     "Acos",  "Atan",         "Sinh",   "Cosh",     "Asinh",      "Acosh",
      "Atanh",      "Activate", "Not",   "Add",          "Sub",    "Mul",      "Div",        "Rem",
      "Pow",        "Min",      "Max",   "ActivateGrad", "And",    "Or",       "Xor",        "ShiftLeft",
      "ShiftRight", "Equal",    "Less",  "LessEqual",    "Select", "Quantize", "Dequantize", "Literal"};
  static_assert(std::size(kNames) == static_cast<size_t>(Fn::Literal) + 1);
  return kNames[static_cast<size_t>(fn)];
}

std::string to_string(const Graph& graph) {
  const std::vector<bool> needed = needed_nodes(graph, graph.outputs());
  std::string text;
  for (const Node& node : graph.nodes()) {
    if (!needed[node.id] || (node.op == Op::Constant && node.outputs[0].size() == 1)) continue;
    text += fmt::format("{} = {}{}({}) : {} {}  {}\n", list(node.outputs), name_of(node.op), detail(node),
                        list(node.inputs), name_of(node.outputs[0].dtype()), formulas(node.outputs[0].shape()),
                        *node.origin);
  }
  return text + "return " + list(graph.outputs()) + "\n";
}

}  // namespace burnish
