#include "lower/strings_and_maps.h"

#include <algorithm>

#include "onnx/ml.h"

namespace burnish::lower {
namespace {

/// The inputs that may be strings, if all of them are.
uint32_t string_inputs(const onnx::Node& node) {
  if (onnx::is_ml(node, {"ArrayFeatureExtractor", "CategoryMapper", "LabelEncoder", "OneHotEncoder"}))
    return inputs_at(0);
  if (!node.in_default_domain()) return 0;
  if (is_one_of(node.op_type, {"Concat", "Equal"})) return ~uint32_t{0};
  if (node.op_type == "Where") return inputs_at(1, 2);
  return is_one_of(node.op_type,
                   {"Cast", "Compress", "Expand", "Flatten", "Gather", "GatherElements", "GatherND", "Identity",
                    "Reshape", "Shape", "Size", "Slice", "Split", "Squeeze", "Tile", "Transpose", "Unsqueeze"})
             ? inputs_at(0)
             : 0;
}

class MapUses {
 public:
  MapUses(const onnx::Model& model, const ResolvedModel& resolved) : kinds_(resolved.slots.size()) {
    for (const int slot : resolved.main.inputs) {
      const auto input = std::ranges::find(model.graph.inputs, resolved.slots[slot].name, &onnx::ValueInfo::name);
      if (onnx::input_map(model, *input)) kinds_[slot] = Kind::Fed;
    }
    follow(resolved.main);
    for (size_t i = 0; i < resolved.main.outputs.size(); ++i) {
      const onnx::ValueInfo& output = model.graph.outputs[i];
      if (kind_of(resolved.main.outputs[i]) != Kind::None && !onnx::output_map(model, output))
        faults.push_back(fmt::format("output \"{}\"", output.name));
    }
  }

  std::vector<std::string> faults;

 private:
  enum class Kind { None, Fed, Zipped };

  Kind kind_of(int slot) const { return slot == kNoSlot ? Kind::None : kinds_[slot]; }

  void follow(const Block& block) {
    const auto is_map = [this](int slot) { return kind_of(slot) != Kind::None; };
    for (const OperatorCall& call : block.calls) {
      const onnx::Node& node = *call.node;
      const Kind read = call.inputs.empty() ? Kind::None : kind_of(call.inputs[0]);
      const bool passes_on = read == Kind::Zipped && node.in_default_domain() && node.op_type == "Identity";
      bool is_right = onnx::is_ml(node, {"DictVectorizer", "CastMap"})
                          ? read == Kind::Fed
                          : passes_on || std::ranges::none_of(call.inputs, is_map);
      for (const Block& inner : call.blocks) {
        follow(inner);
        is_right =
            is_right && std::ranges::none_of(inner.outputs, is_map) && std::ranges::none_of(inner.captures, is_map);
      }
      if (!is_right) faults.push_back(*call.origin);
      if ((passes_on || onnx::is_ml(node, {"ZipMap"})) && !call.outputs.empty() && call.outputs[0] != kNoSlot)
        kinds_[call.outputs[0]] = Kind::Zipped;
    }
  }

  std::vector<Kind> kinds_;
};

}  // namespace

bool computes_on_strings(const OperatorCall& call, std::span<const ElementType> output_types) {
  const bool reads = std::ranges::count(call.input_types, ElementType::String) > 0;
  const bool gives = std::ranges::count(output_types, ElementType::String) > 0;
  const onnx::Node& node = *call.node;
  if (!reads) {
    return gives && !onnx::is_ml(node, {"CategoryMapper", "LabelEncoder", "LinearClassifier", "SVMClassifier",
                                        "TreeEnsembleClassifier"});
  }
  const uint32_t allowed = string_inputs(node);
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    if ((call.input_types[i] == ElementType::String) != ((allowed >> std::min<size_t>(i, 31) & 1) != 0)) return true;
  }
  return node.op_type == "Cast" && !gives;
}

std::vector<std::string> misused_maps(const onnx::Model& model, const ResolvedModel& resolved) {
  const auto has_maps = [](const Slot& slot) {
    return is_one_of(slot.producer, {"ZipMap", "DictVectorizer", "CastMap"});
  };
  if (std::ranges::none_of(resolved.slots, has_maps)) return {};
  return MapUses(model, resolved).faults;
}

}  // namespace burnish::lower
