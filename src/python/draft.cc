// A model between loading and opening, which burnish.ort reads and changes as ONNX Runtime's options ask.

#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>

#include <algorithm>
#include <unordered_set>

#include "api/model_access.h"
#include "base/error.h"
#include "burnish/session.h"
#include "onnx/descriptions.h"
#include "onnx/outline.h"
#include "onnx/properties.h"
#include "onnx/supplied_data.h"
#include "onnx/walk.h"
#include "python/binding.h"
#include "python/translator.h"

namespace burnish::python {
namespace {

struct Draft {
  /// It may be an outline.
  onnx::Model model;
};

/// Unlike `Model::load`, it does not look at a config.json beside the file, which means nothing to `run`.
Draft load_draft(nb::handle source) {
  if (!is_path(source)) return {*ModelAccess::unwrap(load_model(source))};
  const auto path = read<std::filesystem::path>(source, "model");
  return {unlocked([&] { return onnx::load_outline(path, onnx::Purpose::Running); })};
}

Draft load_draft_with_data(nb::bytes bytes, nb::handle path, nb::callable supply) {
  const auto ask = [&](const onnx::StoredTensor& tensor, const std::map<std::string, std::string>& entries) {
    const nb::object data = supply(tensor.name, static_cast<int>(tensor.type), tensor.shape, entries);
    return data.is_none() ? Tensor() : read<Tensor>(data, "external data").clone();
  };
  const auto file = path.is_none() ? std::filesystem::path() : read<std::filesystem::path>(path, "model");
  return {onnx::from_bytes_and_data({bytes.c_str(), bytes.size()}, file, ask)};
}

/// (name, type, shape, denotations) for each; an open size is its name, or None.
nb::list declarations(const std::vector<onnx::ValueInfo>& values) {
  nb::list result;
  for (const onnx::ValueInfo& value : values) {
    nb::list shape;
    if (value.shape && value.kind != onnx::ValueInfo::Kind::Sequence) {
      for (const auto& [size, name] : *value.shape)
        shape.append(size >= 0 ? nb::cast(size) : name.empty() ? nb::none() : nb::cast(name));
    }
    result.append(nb::make_tuple(value.name, onnx::type_text(value), shape, onnx::denotations_of(value)));
  }
  return result;
}

/// The fields of ONNX Runtime's ModelMetadata, in its order. The largest number stands for no version there.
nb::tuple about(const Draft& draft) {
  const onnx::Model& model = draft.model;
  const onnx::Description description = onnx::description_of(model);
  return nb::make_tuple(onnx::producer_name(model), model.graph.name, description.domain, description.of_model,
                        description.of_graph, description.version.value_or(INT64_MAX), model.metadata);
}

std::vector<std::string> initializer_names(const Draft& draft) {
  std::vector<std::string> names;
  for (const onnx::StoredTensor& tensor : draft.model.graph.initializers) names.push_back(tensor.name);
  return names;
}

std::vector<std::string> unread_inputs(const Draft& draft) {
  const onnx::Graph& graph = draft.model.graph;
  std::unordered_set<std::string_view> unread;
  for (const onnx::ValueInfo& input : graph.inputs) unread.insert(input.name);
  onnx::for_each_graph(graph, [&](const onnx::Graph& inner) {
    for (const onnx::ValueInfo& output : inner.outputs) unread.erase(output.name);
    for (const onnx::Node& node : inner.nodes) {
      for (const std::string& name : node.inputs) unread.erase(name);
    }
  });
  return {unread.begin(), unread.end()};
}

/// The type of a node that draws numbers without a seed of its own, or "".
std::string unseeded_operator(const Draft& draft) {
  std::string found;
  const auto look = [&](const onnx::Node& node) {
    const bool draws =
        node.op_type.starts_with("Random") || node.op_type == "Bernoulli" || node.op_type == "Multinomial";
    if (draws && node.in_default_domain() && node.find("seed") == nullptr) found = node.op_type;
  };
  onnx::for_each_node(draft.model.graph, look);
  for (const onnx::Function& function : draft.model.functions) std::ranges::for_each(function.nodes, look);
  return found;
}

onnx::ValueInfo& input_named(Draft& draft, const std::string& name) {
  const auto input = std::ranges::find(draft.model.graph.inputs, name, &onnx::ValueInfo::name);
  require(input != draft.model.graph.inputs.end(), "the model has no input \"{}\"", name);
  return *input;
}

void fix_size(Draft& draft, const std::string& name, size_t axis, int64_t size) {
  auto& shape = input_named(draft, name).shape;
  require(shape && axis < shape->size(), "input \"{}\" has no axis {}", name, axis);
  (*shape)[axis] = {size, ""};
}

/// The tensor is copied, since kernels pack their weights when they first need them.
void replace_initializer(Draft& draft, const std::string& name, nb::handle array) {
  const auto tensor = read<Tensor>(array, '"' + name + '"');
  for (onnx::StoredTensor& stored : draft.model.graph.initializers) {
    if (stored.name != name) continue;
    require(stored.type == onnx::to_element_type(tensor.dtype()),
            "the value for initializer \"{}\" is {}, but the model has {}; convert it", name, name_of(tensor.dtype()),
            onnx::name_of(stored.type));
    stored = {.name = name, .type = stored.type, .shape = tensor.shape(), .data = tensor.clone()};
  }
}

/// Leaves the draft empty, so that the session alone holds the weights.
OpenSession open_draft(Draft& draft, int threads) {
  const Model model = ModelAccess::wrap(std::exchange(draft.model, {}));
  return OpenSession(unlocked([&] { return Session(model, {.threads = threads}); }));
}

}  // namespace

void bind_draft(nb::module_& module) {
  nb::class_<Draft>(module, "Draft")
      .def("ir_version", [](const Draft& draft) { return draft.model.ir_version; })
      .def("about", about)
      .def("inputs", [](const Draft& draft) { return declarations(draft.model.graph.inputs); })
      .def("outputs", [](const Draft& draft) { return declarations(draft.model.graph.outputs); })
      .def("initializer_names", initializer_names)
      .def("unread_inputs", unread_inputs)
      .def("unseeded_operator", unseeded_operator)
      .def("fix_size", fix_size)
      .def("forget_shape", [](Draft& draft, const std::string& name) { input_named(draft, name).shape.reset(); })
      .def("replace_initializer", replace_initializer)
      .def("save", [](const Draft& draft, nb::handle path) { save_model(ModelAccess::wrap(draft.model), path); })
      .def("open", open_draft);
  module.def("load_draft", load_draft);
  module.def("load_draft_with_data", load_draft_with_data, kAny, kAny, kAny);
}

}  // namespace burnish::python
