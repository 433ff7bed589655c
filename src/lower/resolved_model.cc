#include "lower/resolved_model.h"

#include <algorithm>
#include <map>

#include "base/name_map.h"
#include "base/wording.h"
#include "lower/signatures.h"
#include "lower/stored.h"
#include "lower/strings_and_maps.h"
#include "lower/structure.h"
#include "onnx/ml.h"

namespace burnish::lower {
namespace {

using AttributeList = std::vector<std::pair<std::string_view, const onnx::Attribute*>>;

/// The version of each domain. It holds only domains that have operators in the table, so it is cheap to copy.
using Opsets = std::map<std::string_view, int64_t>;

/// Where a list of nodes stands: in the main graph, a subgraph, or one call of a function.
struct Scope {
  /// The scope whose names are visible too.
  const Scope* outer = nullptr;
  /// Inside a function, the attributes of its call.
  const AttributeList* arguments = nullptr;
  Opsets opsets;
  int depth = 0;
  std::string path;
  std::unordered_map<std::string_view, int> names;
};

/// `opsets` with the imports of a model or a function laid over them. Of two imports of one domain, the first counts.
Opsets with_imports(Opsets opsets, const std::vector<onnx::Opset>& imports) {
  for (auto opset = imports.rbegin(); opset != imports.rend(); ++opset) {
    const std::string_view domain = canonical_domain(opset->domain);
    const auto first = operators().lower_bound({domain, ""});
    if (first != operators().end() && first->second.domain.name == domain) opsets[domain] = opset->version;
  }
  return opsets;
}

/// 0 if the node's domain is not imported.
int64_t opset_of(const onnx::Node& node, const Scope& scope) {
  const auto found = scope.opsets.find(canonical_domain(node.domain));
  return found != scope.opsets.end() ? found->second : 0;
}

AttributeList resolve_attributes(const onnx::Node& node, const Scope& scope) {
  AttributeList attributes;
  for (const onnx::Attribute& attribute : node.attributes) {
    if (attribute.reference.empty()) {
      attributes.emplace_back(attribute.name, &attribute);
    } else if (scope.arguments != nullptr) {
      const auto argument = std::find_if(scope.arguments->begin(), scope.arguments->end(),
                                         [&](const auto& given) { return given.first == attribute.reference; });
      if (argument != scope.arguments->end()) attributes.emplace_back(attribute.name, argument->second);
    }
  }
  return attributes;
}

/// Counts from the end of both lists, as subgraphs line up with their nodes. Null if there is no such element.
template <typename T>
const T* aligned(const std::vector<T>& list, size_t index, size_t count) {
  return count - index <= list.size() ? &list[list.size() - (count - index)] : nullptr;
}

/// The prefix for the paths of the nodes inside a node. A very long path is left out, since every inner node would
/// repeat it.
std::string prefix_within(const std::string& path) { return (path.size() <= kBytesOfNode ? path : "...") + "/"; }

std::string domain_label(const Domain& domain) {
  return domain.name.empty() ? "the default domain" : fmt::format("domain {}", domain.name);
}

/// For operators that burnish lacks and that ONNX Runtime's tools write only when they are asked to.
std::string remedy_for(const onnx::Node& node) {
  if (node.domain == "com.microsoft.nchwc" || node.domain == "com.ms.internal.nhwc")
    return " (made for one processor; use the source model, or save it at ORT_ENABLE_EXTENDED)";
  const bool searches =
      node.domain == "com.microsoft" && (node.op_type.ends_with("Search") || node.op_type == "Sampling");
  return searches ? " (export the decoder alone, and call it for each token)" : "";
}

/// What keeps a node of a known operator from running.
std::vector<std::string> unsupported_in(const OperatorCall& call, const Operator& op) {
  if (call.opset > op.domain.newest_opset) {
    const std::string of_domain = op.domain.name.empty() ? "" : " of " + domain_label(op.domain);
    return {fmt::format("opset {}{} (the newest known is {})", call.opset, of_domain, op.domain.newest_opset)};
  }
  std::vector<std::string> parts = parts_outside_signature(call, op);
  if (parts.empty() && op.traits.unsupported_form != nullptr) {
    if (std::string form = op.traits.unsupported_form(NodeInfo(call)); !form.empty()) parts.push_back(std::move(form));
  }
  return parts;
}

class Resolver {
 public:
  explicit Resolver(const onnx::Model& model) : model_(model), functions_(model) {}

  ResolvedModel build() && {
    // Files before IR version 3 import nothing.
    Scope scope{.opsets = with_imports({{kDefaultDomain.name, model_.ir_version < 3 ? 1 : 0}}, model_.opsets)};
    resolved_.main = add_block(model_.graph, scope, {});
    resolved_.names = std::move(scope.names);
    check_interface();
    for (const std::string& place : misused_maps(model_, resolved_))
      refuse("a map that is neither an input for one DictVectorizer or CastMap, nor an output of a ZipMap", place);
    forget_ambiguous_names();
    for (const auto& [kind, places] : unsupported_)
      resolved_.unsupported.push_back(kind + ": " + burnish::listed(places, 3));
    mark_trainable(resolved_);
    return std::move(resolved_);
  }

 private:
  void refuse(const std::string& kind, const std::string& place) {
    std::vector<std::string>& places = unsupported_[kind];
    if (places.empty() || places.back() != place) places.push_back(place);
  }

  void check_type(ElementType type, const std::string& place) {
    if (type != ElementType::Undefined && !is_supported(type)) refuse("type " + onnx::name_of(type), place);
  }

  ElementType type_of(int slot) const { return slot == kNoSlot ? ElementType::Undefined : resolved_.slots[slot].type; }

  static void name_slot(Scope& scope, std::string_view name, int slot) {
    require<ModelError>(scope.names.emplace(name, slot).second,
                        "the value \"{}\" is defined twice in one graph; export the model again", name);
  }

  int define(Scope& scope, const std::string& name, ElementType type) {
    if (name.empty()) return kNoSlot;
    const int slot = static_cast<int>(resolved_.slots.size());
    resolved_.slots.push_back({.name = name, .type = type});
    name_slot(scope, name, slot);
    return slot;
  }

  void define_stored(Scope& scope, const std::string& name, const onnx::StoredTensor& stored) {
    const int slot = define(scope, name, stored.type);
    if (slot == kNoSlot) return;
    resolved_.slots[slot].stored = decode(stored);
    resolved_.slots[slot].addressable = scope.arguments == nullptr;
  }

  static int find(const Scope& innermost, std::string_view name, std::string_view reader) {
    for (const Scope* scope = &innermost; scope != nullptr; scope = scope->outer) {
      if (const auto found = scope->names.find(name); found != scope->names.end()) return found->second;
    }
    fail<ModelError>("{} needs \"{}\", which is no input, initializer or output of a node; export the model again",
                     reader, name);
  }

  Block add_block(const onnx::Graph& graph, Scope& scope, const std::vector<ElementType>& given_types) {
    Block block{.graph = &graph};
    const int first_own = static_cast<int>(resolved_.slots.size());
    const size_t usual_names = graph.inputs.size() + graph.initializers.size() + graph.nodes.size();
    scope.names.reserve(usual_names);
    block.calls.reserve(graph.nodes.size());
    if (first_own == 0) resolved_.slots.reserve(usual_names);
    for (const onnx::StoredTensor& tensor : graph.initializers) define_stored(scope, tensor.name, tensor);
    for (const onnx::ValueInfo& input : graph.inputs) {
      const auto known = scope.names.find(input.name);
      if (known != scope.names.end() && resolved_.slots[known->second].stored) continue;
      require<ModelError>(!input.name.empty(), "an input of graph \"{}\" has no name; name it", graph.name);
      const ElementType* given = aligned(given_types, &input - graph.inputs.data(), graph.inputs.size());
      const bool inherits = input.type == ElementType::Undefined && given != nullptr;
      block.inputs.push_back(define(scope, input.name, inherits ? *given : input.type));
      if (const auto map = &graph == &model_.graph ? onnx::input_map(model_, input) : std::nullopt)
        resolved_.slots.back().type = onnx::to_element_type(map->dtype);
    }
    add_nodes(graph.nodes, scope, block);
    for (const onnx::ValueInfo& output : graph.outputs) {
      block.outputs.push_back(find(scope, output.name, "an output of the graph"));
    }
    block.captures = captures_of(block, first_own);
    return block;
  }

  std::vector<int> captures_of(const Block& block, int first_own) const {
    std::vector<int> captures;
    const auto note = [&](const std::vector<int>& slots) {
      for (const int slot : slots) {
        if (slot != kNoSlot && (slot < first_own || resolved_.slots[slot].stored)) captures.push_back(slot);
      }
    };
    note(block.outputs);
    for (const OperatorCall& call : block.calls) {
      note(call.inputs);
      for (const Block& inner : call.blocks) note(inner.captures);
    }
    std::ranges::sort(captures);
    captures.erase(std::unique(captures.begin(), captures.end()), captures.end());
    return captures;
  }

  void add_nodes(const std::vector<onnx::Node>& nodes, Scope& scope, Block& block) {
    for (const onnx::Node& node : nodes) node_count_ += size_in_nodes(node);
    check_limits(node_count_, scope.depth);
    for (const onnx::Node* node : running_order(nodes)) {
      const std::string path = scope.path + std::string(label_of(*node));
      OperatorCall call{
          .node = node,
          .opset = opset_of(*node, scope),
          .origin = std::make_shared<const std::string>(fmt::format("{} node \"{}\"", node->op_type, path)),
          .attributes = resolve_attributes(*node, scope)};
      for (const std::string& name : node->inputs) {
        call.inputs.push_back(name.empty() ? kNoSlot : find(scope, name, *call.origin));
        call.input_types.push_back(type_of(call.inputs.back()));
      }
      try {
        if (const onnx::Function* function = functions_.called_by(*node)) {
          inline_call(*function, call, path, scope, block);
        } else if (node->in_default_domain() && node->op_type == "Constant") {
          add_constant(call, scope);
        } else {
          complete(call, path, scope);
          block.calls.push_back(std::move(call));
        }
      } catch (const ModelError&) {
        throw;
      } catch (const Error& error) {
        fail<ModelError>("{} is malformed: {}; export the model again", *call.origin, error.what());
      }
    }
  }

  void add_constant(const OperatorCall& call, Scope& scope) {
    require(call.node->outputs.size() == 1, "it must have one output");
    define_stored(scope, call.node->outputs[0], constant_value(NodeInfo(call)));
  }

  void inline_call(const onnx::Function& function, const OperatorCall& call, const std::string& path, Scope& scope,
                   Block& block) {
    const std::vector<std::string>& outputs = call.node->outputs;
    require(call.inputs.size() <= function.inputs.size() && outputs.size() <= function.outputs.size(),
            "it has more inputs or outputs than its function");
    AttributeList arguments = call.attributes;
    for (const onnx::Attribute& fallback : function.default_attributes)
      arguments.emplace_back(fallback.name, &fallback);
    Scope inner{nullptr, &arguments, with_imports(scope.opsets, function.opsets), scope.depth + 1, prefix_within(path)};
    for (size_t i = 0; i < function.inputs.size(); ++i) {
      name_slot(inner, function.inputs[i], i < call.inputs.size() ? call.inputs[i] : kNoSlot);
    }
    add_nodes(function.nodes, inner, block);
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (!outputs[i].empty()) name_slot(scope, outputs[i], find(inner, function.outputs[i], *call.origin));
    }
  }

  /// Finds the call's operator, and adds its subgraphs and outputs.
  void complete(OperatorCall& call, const std::string& path, Scope& scope) {
    const onnx::Node& node = *call.node;
    const Operator* op = find_operator(node);
    if (op == nullptr) {
      const std::string prefix = node.in_default_domain() ? "" : node.domain + ".";
      refuse("operator " + prefix + node.op_type + remedy_for(node), fmt::format("node \"{}\"", path));
    } else {
      require(call.opset >= 1, "the model imports no opset of {}", domain_label(op->domain));
      const std::vector<std::string> parts = unsupported_in(call, *op);
      for (const std::string& part : parts) refuse(part, fmt::format("node \"{}\"", path));
      if (parts.empty()) call.op = op;
    }
    for (const auto& [name, attribute] : call.attributes) {
      for (const onnx::Graph& graph : attribute->graphs) {
        Scope inner{&scope, scope.arguments, scope.opsets, scope.depth + 1, prefix_within(path)};
        call.blocks.push_back(add_block(graph, inner, call.input_types));
        call.blocks.back().name = name;
      }
    }
    for (const ElementType type : call.input_types) check_type(type, *call.origin);
    std::vector<ElementType> types;
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      const ElementType type = types.emplace_back(output_type(call, i));
      check_type(type, *call.origin);
      call.outputs.push_back(define(scope, node.outputs[i], type));
      if (call.outputs.back() != kNoSlot) resolved_.slots.back().producer = node.op_type;
    }
    if (call.op != nullptr && computes_on_strings(call, types))
      refuse("strings in operator " + node.op_type, fmt::format("node \"{}\"", path));
  }

  ElementType output_type(const OperatorCall& call, size_t output) const {
    if (call.op == nullptr) return ElementType::Undefined;
    if (call.blocks.empty()) return call.op->traits.types(NodeInfo(call), output);
    for (const Block& block : call.blocks) {
      const int* result = aligned(block.outputs, output, call.node->outputs.size());
      if (result != nullptr && type_of(*result) != ElementType::Undefined) return type_of(*result);
    }
    return ElementType::Undefined;
  }

  void check_boundary(const onnx::ValueInfo& value, ElementType type, std::string_view role) {
    using Kind = onnx::ValueInfo::Kind;
    const std::string place = fmt::format("{} \"{}\"", role, value.name);
    if (role == "input" ? onnx::input_map(model_, value) : onnx::output_map(model_, value)) return;
    if (value.kind != Kind::Tensor && value.kind != Kind::Unknown) {
      refuse("a sequence, optional, map or sparse tensor as the model's input or output", place);
    } else if (type != ElementType::Undefined && type != ElementType::String && !onnx::to_dtype(type)) {
      refuse("type " + onnx::name_of(type), place);
    }
  }

  void check_interface() {
    for (const onnx::ValueInfo& input : model_.graph.inputs) {
      if (!resolved_.slots[resolved_.names.at(input.name)].stored) check_boundary(input, input.type, "input");
    }
    for (size_t i = 0; i < model_.graph.outputs.size(); ++i) {
      const onnx::ValueInfo& output = model_.graph.outputs[i];
      require<ModelError>(resolved_.main.outputs[i] != kNoSlot, "nothing computes output \"{}\"; remove it",
                          output.name);
      ElementType& type = resolved_.slots[resolved_.main.outputs[i]].type;
      if (type == ElementType::Undefined) type = output.type;
      check_boundary(output, type, "output");
      if (output.type == ElementType::Undefined || output.type == type || !unsupported_.empty()) continue;
      fail<ModelError>("output \"{}\" is declared as {} but computed as {}; correct its type, or add a Cast",
                       output.name, onnx::name_of(output.type), onnx::name_of(type));
    }
  }

  void forget_ambiguous_names() {
    NameMap<int> uses;
    for (const Slot& slot : resolved_.slots) {
      if (slot.addressable) ++uses[slot.name];
    }
    for (Slot& slot : resolved_.slots) slot.addressable = slot.addressable && uses[slot.name] == 1;
  }

  const onnx::Model& model_;
  const Functions functions_;
  ResolvedModel resolved_;
  int64_t node_count_ = 0;
  std::map<std::string, std::vector<std::string>> unsupported_;
};

void mark(const std::vector<int>& slots, std::vector<bool>& needed) {
  for (const int slot : slots) {
    if (slot != kNoSlot) needed[slot] = true;
  }
}

void mark_needed(const Block& block, std::vector<bool>& needed) {
  for (auto call = block.calls.rbegin(); call != block.calls.rend(); ++call) {
    if (!is_needed(*call, needed)) continue;
    mark(call->inputs, needed);
    for (const Block& inner : call->blocks) {
      mark(inner.outputs, needed);
      mark_needed(inner, needed);
    }
  }
}

}  // namespace

ResolvedModel resolve_model(const onnx::Model& model) { return Resolver(model).build(); }

std::vector<bool> needed_slots(const ResolvedModel& resolved, const std::vector<int>& roots) {
  std::vector<bool> needed(resolved.slots.size());
  mark(roots, needed);
  mark_needed(resolved.main, needed);
  return needed;
}

bool is_needed(const OperatorCall& call, const std::vector<bool>& needed) {
  return std::any_of(call.outputs.begin(), call.outputs.end(),
                     [&](int slot) { return slot != kNoSlot && needed[slot]; });
}

}  // namespace burnish::lower
