// Fine-tunes an image classifier on a folder per class, and tries the result on one more image.
//
//   g++ -std=c++20 -Iinclude examples/classify_images.cc -Lbuild/lib -lburnish -Wl,-rpath,$PWD/build/lib -o classify
//   ./classify model.onnx photos/ new.jpg
#include <burnish/burnish.h>

#include <cstdio>

int main(int argc, char** argv) try {
  if (argc != 4) {
    std::fprintf(stderr, "usage: %s MODEL FOLDER IMAGE\n", argv[0]);
    return 2;
  }
  burnish::TrainOptions options;
  options.callbacks.on_note = [](const std::string& note) { std::puts(note.c_str()); };
  options.callbacks.on_epoch = [](const burnish::EpochResult& epoch) {
    std::printf("epoch %d: loss %.3f, %.1f%% right\n", epoch.epoch, epoch.loss, 100 * epoch.val_accuracy.value_or(0));
    return true;
  };
  burnish::train(burnish::Model::load(argv[1]), argv[2], "mine.onnx", options);

  const burnish::Session session(burnish::Model::load("mine.onnx"));
  const auto predictions = burnish::predict(session, {argv[3]}, {.top = 2});
  for (const burnish::Prediction& guess : predictions[0]) {
    std::printf("%s: %.1f%%\n", guess.label.c_str(), 100 * guess.probability);
  }
} catch (const burnish::Error& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}
