#include "edit/weights/exporters.h"

#include <algorithm>
#include <cctype>

#include "edit/nodes.h"
#include "onnx/properties.h"

namespace burnish::edit {
namespace {

constexpr std::string_view kSignatureKey = "pkg.torch.export.ExportedProgram.graph_signature";
constexpr std::string_view kFoldedFromKey = "pkg.onnxscript.optimizer.folded_from";
constexpr std::string_view kCallKey = "pkg.torch.onnx.fx_node";

bool is_identifier_character(unsigned char c) { return std::isalnum(c) != 0 || c == '_'; }

/// Drops the text up to the end of the next `marker`. Returns false if there is none.
bool skip_past(std::string_view& text, std::string_view marker) {
  const size_t at = text.find(marker);
  if (at != std::string_view::npos) text.remove_prefix(at + marker.size());
  return at != std::string_view::npos;
}

std::string leading_identifier(std::string_view text) {
  return {text.begin(), std::ranges::find_if_not(text, is_identifier_character)};
}

std::string up_to_quote(std::string_view text) { return std::string(text.substr(0, text.find('\''))); }

}  // namespace

ExportRecord::ExportRecord(const onnx::Model& model) {
  read_signature(onnx::property(model.graph, kSignatureKey).value_or(""));
  if (!is_present()) return;
  for (const onnx::ValueInfo& value : model.graph.value_info) {
    const std::optional<std::string> sources = onnx::property(value, kFoldedFromKey);  // as "['a', 'b']"
    if (!sources) continue;
    Provenance found = Provenance::NoParameter;
    for (std::string_view rest = *sources; skip_past(rest, "'"); skip_past(rest, "'")) {
      if (provenance(up_to_quote(rest)) == Provenance::Parameter) found = Provenance::FromParameter;
    }
    provenances_.emplace(value.name, found);
  }
}

// An entry is a line "p_fc_bias: PARAMETER target='fc.bias'". Older releases write
// "InputSpec(kind=<InputKind.PARAMETER: 2>, arg=TensorArgument(name='p_fc_bias'), target='fc.bias', ...)".
void ExportRecord::read_signature(std::string_view signature) {
  constexpr std::string_view kTarget = "target='";
  for (size_t end = signature.find(kTarget); end != std::string_view::npos; end = signature.find(kTarget)) {
    std::string_view entry = signature.substr(0, end);
    signature.remove_prefix(end + kTarget.size());
    const std::string target = up_to_quote(signature);
    const bool is_parameter = entry.find("PARAMETER") != std::string_view::npos;
    provenances_.emplace(target, is_parameter ? Provenance::Parameter : Provenance::NoParameter);
    if (!skip_past(entry, "name='")) entry.remove_prefix(entry.rfind('\n') + 1);
    if (is_parameter) parameters_.emplace(leading_identifier(entry), target);
  }
}

Provenance ExportRecord::provenance(const std::string& tensor) const {
  const auto found = provenances_.find(tensor);
  return found != provenances_.end() ? found->second : Provenance::Unknown;
}

// The note is the call, as "%y : ... (args = (%x, %p_fc_weight, %p_fc_bias), ...)", with a weight before its bias.
std::string ExportRecord::parameter_of(const onnx::Node& node, size_t slot) const {
  const std::string call = onnx::property(node, kCallKey).value_or("");
  std::vector<std::string> passed;
  for (std::string_view rest = call; skip_past(rest, "%");) {
    const auto found = parameters_.find(leading_identifier(rest));
    if (found != parameters_.end()) passed.push_back(found->second);
  }
  if (passed.empty() || passed.size() > 2) return "";
  return slot == 2 || is(node, "Add") ? passed.back() : passed.front();
}

bool is_attribute_path(std::string_view name) {
  return !name.empty() && !is_named_for_node(name) && std::isdigit(static_cast<unsigned char>(name[0])) == 0 &&
         std::ranges::all_of(name, [](char c) { return is_identifier_character(c) || c == '.'; });
}

bool is_named_for_constant_node(std::string_view name) {
  return name.starts_with('/') && name.ends_with("_output_0") && name.substr(name.rfind('/')).starts_with("/Constant_");
}

bool is_named_for_node(std::string_view name) {
  if (name.starts_with("val_")) return name.find_first_not_of("0123456789", 4) == std::string_view::npos;  // dynamo's
  return name.starts_with("onnx::") || (name.starts_with('/') && name.ends_with("_output_0"));
}

bool is_paddle_parameter(std::string_view name) {
  const std::string_view stem = name.substr(0, name.find_last_not_of("0123456789") + 1);
  return stem.size() < name.size() && (stem.ends_with(".w_") || stem.ends_with(".b_"));
}

}  // namespace burnish::edit
