#include "burnish/session.h"

#include "api/model_access.h"
#include "api/session_access.h"
#include "data/formats/labels.h"
#include "onnx/config_files.h"
#include "python/binding.h"
#include "python/translator.h"
#include "recipe/running.h"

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

/// Images that wait for their answers, each with its place in the call.
struct Waiting {
  data::Inputs inputs;
  std::vector<size_t> places;
  size_t bytes = 0;
};

ImageSource read_source(nb::handle image) {
  if (is_path(image)) return read<std::filesystem::path>(image, "an image");
  if (!nb::isinstance<nb::bytes>(image))
    return read<Tensor>(image, "an image").clone();  // a generator may reuse its array
  const auto bytes = nb::borrow<nb::bytes>(image);
  return EncodedImage{{bytes.c_str(), bytes.size()}};
}

size_t bytes_held(const ImageSource& source) {
  if (const auto* encoded = std::get_if<EncodedImage>(&source)) return encoded->bytes.size();
  return std::holds_alternative<Tensor>(source) ? std::get<Tensor>(source).bytes() : 0;
}

/// A mask or a vector; or a list of numbers, or of what the two functions make of classes and boxes.
nb::object python_answer(const tasks::Answer& answer, nb::handle make_prediction, nb::handle make_detection) {
  if (answer.mask) return to_numpy(answer.mask);
  if (answer.vector) return to_numpy(answer.vector);
  nb::list items;
  for (const Prediction& one : answer.predictions) {
    if (one.box) {
      const auto [left, top, right, bottom] = *one.box;
      items.append(make_detection(one.label, one.probability, nb::make_tuple(left, top, right, bottom), one.index));
    } else {
      items.append(one.value ? nb::cast(*one.value) : make_prediction(one.label, one.probability));
    }
  }
  return items;
}

PredictOptions read_predict_options(nb::dict given) {
  PredictOptions options;
  Keywords keywords(given);
  take_labels(keywords, options.labels);
  keywords.take(options::table_of(options));
  keywords.finish();
  return options;
}

/// Each of the `texts` is a tuple of one text or two, in UTF-8.
nb::list predict_each_text(const OpenSession& session, nb::iterable texts, nb::dict given,
                           nb::callable make_prediction) {
  constexpr size_t kTextsInGroup = 4096;
  recipe::Predictor predictor(session, recipe::options_to_predict_texts(read_predict_options(given)));
  nb::list lists;
  data::Inputs group;
  const auto answer = [&] {
    for (const tasks::Answer& one : unlocked([&] { return predictor.answers(std::exchange(group, {})); }))
      lists.append(python_answer(one, make_prediction, {}));
  };
  for (const nb::handle sample : texts) {
    const auto part = [&](size_t index) {
      const auto bytes = nb::cast<nb::bytes>(sample[index]);
      return std::string(bytes.c_str(), bytes.size());
    };
    group.add_text({part(0), nb::len(sample) > 1 ? std::optional(part(1)) : std::nullopt});
    if (group.texts.size() == kTextsInGroup) answer();
  }
  answer();
  return lists;
}

/// Takes the images from their iterator a group at a time, so that they need not fit into memory together.
nb::list predict_each(const OpenSession& session, nb::iterable images, nb::dict given, nb::callable make_prediction,
                      nb::callable make_detection) {
  constexpr size_t kImagesInGroup = 256, kBytesInGroup = 64 << 20;
  recipe::Predictor predictor(session, recipe::options_to_predict(read_predict_options(given)));
  const bool has_range = predictor.preprocessing().format.range.has_value();
  nb::list lists;
  const auto answer = [&](const Waiting& group) {
    const std::vector<tasks::Answer> answers = unlocked([&] { return predictor.answers(group.inputs); });
    for (size_t i = 0; i < answers.size(); ++i)
      lists[group.places[i]] = python_answer(answers[i], make_prediction, make_detection);
  };
  // Deep images get one range for the whole call, so they wait until all have been seen.
  Waiting usual, deep;
  for (const nb::handle image : images) {
    ImageSource source = read_source(image);
    Waiting& group = !has_range && data::may_be_deep_image(source) ? deep : usual;
    group.places.push_back(lists.size());
    group.bytes += bytes_held(source);
    lists.append(nb::none());
    std::string name = data::name_of_image(source, lists.size());
    group.inputs.samples.push_back({std::move(name), [source = std::move(source)] { return source; }});
    if (usual.places.size() == kImagesInGroup || usual.bytes >= kBytesInGroup) answer(std::exchange(usual, {}));
  }
  answer(usual);
  answer(deep);
  return lists;
}

}  // namespace

void take_labels(Keywords& keywords, std::vector<std::string>& result) {
  const nb::object value = keywords.take("labels");
  if (value.is_none()) return;
  result = is_path(value) ? data::read_labels(read<std::filesystem::path>(value, "labels"))
                          : read<std::vector<std::string>>(value, "labels");
}

void bind_session(nb::module_& module) {
  nb::class_<StopFlag>(module, "StopFlag")
      .def(nb::init<>())
      .def("set", [](StopFlag& flag, bool value) { flag.is_set = value; })
      .def("is_set", [](const StopFlag& flag) { return flag.is_set.load(); });
  nb::class_<OpenSession>(module, "Session")
      .def("run", run, kAny, kAny)
      .def("run_unless_stopped", run_unless_stopped, kAny, kAny, kAny)
      .def("predict", predict_each)
      .def("predict_texts", predict_each_text)
      .def("takes_texts", [](const OpenSession& session) { return data::takes_texts(session.model()); })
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
