#include "burnish/session.h"

#include "python/binding.h"

namespace burnish::python {
namespace {

/// (name, NumPy's name for the type, shape) for each; an open size is its name, or None.
nb::list describe(const std::vector<TensorInfo>& values) {
  nb::list result;
  for (const TensorInfo& value : values) {
    nb::list shape;
    for (size_t axis = 0; axis < value.shape.size(); ++axis) {
      const std::string& name = value.dimension_names[axis];
      shape.append(value.shape[axis] >= 0 ? nb::cast(value.shape[axis]) : name.empty() ? nb::none() : nb::cast(name));
    }
    result.append(nb::make_tuple(value.name, std::string(name_of(value.dtype)), shape));
  }
  return result;
}

Session open(nb::handle source, Keywords keywords) {
  ComputeOptions options;
  keywords.take(options);
  const Model model = load_model(source);
  return unlocked([&] { return Session(model, options); });
}

nb::list run(const Session& session, nb::handle output_names, nb::handle input_feed) {
  std::vector<std::string> names;
  if (!output_names.is_none()) read(output_names, "output_names", names);
  const auto feeds = read<TensorMap>(input_feed, "input_feed");
  nb::list arrays;
  for (const Tensor& output : unlocked([&] { return session.run(feeds, names); })) arrays.append(to_numpy(output));
  return arrays;
}

}  // namespace

void bind_session(nb::module_& module) {
  const auto any = nb::arg().none();
  nb::class_<Session>(module, "Session")
      .def("run", run, any, any)
      .def("inputs", [](const Session& session) { return describe(session.model().inputs()); })
      .def("outputs", [](const Session& session) { return describe(session.model().outputs()); })
      .def("labels", [](const Session& session) { return session.model().labels(); });
  module.def(
      "open_session", [](nb::handle model, nb::dict options) { return open(model, Keywords(options)); }, any, any);
}

}  // namespace burnish::python
