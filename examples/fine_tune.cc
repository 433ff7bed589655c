// Fine-tunes a model for the task that it and the data show, makes it int8, and answers some inputs with the result.
// It leaves mine.onnx and small.onnx. With burnish installed:
//
//   cmake -S examples -B example && cmake --build example
//   example/fine_tune resnet18.onnx photos/ new.jpg
//   example/fine_tune yolo.onnx data.yaml street.jpg
//   example/fine_tune minilm/onnx/model.onnx tickets.csv "my card has not arrived"
#include <burnish/burnish.h>

#include <cstdio>
#include <map>
#include <string>
#include <vector>

namespace {

void print_metrics(const std::string& title, const std::map<std::string, double>& metrics) {
  std::printf("%s:", title.c_str());
  for (const auto& [name, value] : metrics) std::printf(" %s %.3f", name.c_str(), value);
  std::printf("\n");
}

void print_prediction(const burnish::Prediction& one) {
  const char* label = one.label.c_str();
  if (one.embedding) {
    std::printf("  vector");
    for (const float number : one.embedding.values<float>()) std::printf(" %.4f", number);
    std::printf("\n");
  } else if (one.mask) {
    const burnish::Shape& size = one.mask.shape();
    std::printf("  %s %.4f of %ldx%ld pixels\n", label, one.probability, size[0], size[1]);
  } else if (one.box) {
    const auto [left, top, right, bottom] = *one.box;
    std::printf("  %s %.4f at %.1f %.1f %.1f %.1f\n", label, one.probability, left, top, right, bottom);
  } else {
    std::printf("  %s %.4f\n", label, one.value.value_or(one.probability));
  }
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 3) {
    std::fprintf(stderr, "usage: %s MODEL DATA [PHOTO... | TEXT...]\n", argv[0]);
    return 2;
  }
  const burnish::Data data = argv[2];

  burnish::TrainOptions options;
  options.callbacks.on_note = [](const std::string& note) { std::puts(note.c_str()); };
  options.callbacks.on_epoch = [](const burnish::EpochResult& epoch) {
    print_metrics("epoch " + std::to_string(epoch.epoch), epoch.metrics);
    return true;
  };
  burnish::train(burnish::Model::load(argv[1]), data, "mine.onnx", options);

  // This flatters the model unless the data has a test part.
  const burnish::Model mine = burnish::Model::load("mine.onnx");
  const burnish::Evaluation scores = burnish::evaluate(mine, data);
  print_metrics(scores.task, scores.metrics);
  print_metrics("int8", burnish::quantize(mine, data, "small.onnx").after.metrics);

  const burnish::Session session(burnish::Model::load("small.onnx"));
  const bool takes_texts = session.model().metadata().contains("burnish.tokenizer");
  for (const std::string& input : std::vector<std::string>(argv + 3, argv + argc)) {
    const auto answers = takes_texts ? burnish::predict_texts(session, {{input}}) : burnish::predict(session, {input});
    std::puts(input.c_str());
    for (const burnish::Prediction& one : answers[0]) print_prediction(one);
  }
} catch (const burnish::Error& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}
