// `InferenceSession.predict`, for photos and for texts.

#include "python/binding.h"
#include "python/translator.h"
#include "recipe/running.h"

namespace burnish::python {
namespace {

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
nb::list predict_each_image(const OpenSession& session, nb::iterable images, nb::dict given,
                            nb::callable make_prediction, nb::callable make_detection) {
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

void bind_predict(nb::module_& module) {
  module.def("takes_texts", [](const OpenSession& session) { return data::takes_texts(session.model()); });
  module.def("predict_images", predict_each_image);
  module.def("predict_texts", predict_each_text);
}

}  // namespace burnish::python
