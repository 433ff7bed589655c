#include "burnish/session.h"

#include "api/model_access.h"
#include "api/session_access.h"
#include "base/text.h"
#include "onnx/config_files.h"
#include "python/binding.h"
#include "python/translator.h"

namespace burnish::python {
namespace {

/// (name, type, shape) for each. Numbers have NumPy's name for their type, and others ONNX's. An open size is its name,
/// or None.
nb::list describe(const OpenSession& session, bool are_outputs) {
  nb::list result;
  for (const TensorInfo& value : are_outputs ? session.model().outputs() : session.model().inputs()) {
    const std::string type = session.translator ? session.translator->type_of(value.name, are_outputs) : "";
    nb::list shape;
    for (size_t axis = 0; axis < value.shape.size() && !contains(type, "map"); ++axis) {
      const std::string& name = value.dimension_names[axis];
      shape.append(value.shape[axis] >= 0 ? nb::cast(value.shape[axis]) : name.empty() ? nb::none() : nb::cast(name));
    }
    result.append(nb::make_tuple(value.name, type.empty() ? std::string(name_of(value.dtype)) : type, shape));
  }
  return result;
}

OpenSession open_session(const Model& model, Keywords keywords) {
  ComputeOptions options;
  keywords.take(options);
  return OpenSession(unlocked([&] { return Session(model, options); }));
}

/// The model's bytes, and what the files beside it said.
nb::tuple pack_session(const OpenSession& session) {
  return nb::make_tuple(save_model(session.model(), nb::none()),
                        onnx::pack_config(ModelAccess::unwrap(session.model())->config));
}

OpenSession unpack_session(nb::bytes bytes, const std::string& config, nb::dict options) {
  onnx::Model model = *ModelAccess::unwrap(load_model(bytes));
  model.config = onnx::unpack_config(config);
  return open_session(ModelAccess::wrap(std::move(model)), Keywords(options));
}

nb::list run(const OpenSession& session, nb::handle output_names, nb::handle input_feed) {
  std::vector<std::string> names;
  if (!output_names.is_none()) read(output_names, "output_names", names);
  if (session.translator != nullptr) {
    const Translator::Feeds feeds = session.translator->read_feeds(input_feed);
    return session.translator->results(unlocked([&] { return session.run(feeds.tensors, names); }), names, feeds);
  }
  const auto feeds = read<TensorMap>(input_feed, "input_feed");
  nb::list arrays;
  for (const Tensor& output : unlocked([&] { return session.run(feeds, names); })) arrays.append(to_numpy(output));
  return arrays;
}

/// Returns None if the flag stops the run.
nb::object run_unless_stopped(const OpenSession& session, nb::handle output_names, nb::handle input_feed,
                              const StopFlag& flag) {
  if (flag.is_set) return nb::none();
  try {
    const StopScope watching(flag);
    return run(session, output_names, input_feed);
  } catch (const Interrupted&) {
    return nb::none();  // Ctrl-C arrives as Python's own exception
  }
}

}  // namespace

void bind_session(nb::module_& module) {
  nb::class_<StopFlag>(module, "StopFlag")
      .def(nb::init<>())
      .def("set", [](StopFlag& flag, bool value) { flag.is_set = value; })
      .def("is_set", [](const StopFlag& flag) { return flag.is_set.load(); });
  nb::class_<OpenSession>(module, "Session")
      .def("run", run, kAny, kAny)
      .def("run_unless_stopped", run_unless_stopped, kAny, kAny, kAny)
      .def("pack", pack_session)
      .def("lowerings", [](const OpenSession& session) { return SessionAccess::lowerings(session); })
      .def("inputs", [](const OpenSession& session) { return describe(session, false); })
      .def("outputs", [](const OpenSession& session) { return describe(session, true); })
      .def("labels", [](const OpenSession& session) { return session.model().labels(); });
  module.def(
      "open_session",
      [](nb::handle model, nb::dict options) { return open_session(load_model(model), Keywords(options)); }, kAny,
      kAny);
  module.def("unpack_session", unpack_session);
}

}  // namespace burnish::python
