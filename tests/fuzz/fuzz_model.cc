// A model, binary or text: it is loaded, inspected, run once, optimized and written, and trained for one step.
#include "api/inspect.h"
#include "burnish/burnish.h"
#include "harness.h"
#include "model_mutator.h"

void burnish::fuzz::try_input(std::string_view bytes) {
  const Model model = Model::load(as_file(bytes, bytes.starts_with("ir_version") ? "input.prototxt" : "input.onnx"));
  Inspection inspection;
  succeeds([&] { inspection = inspect(model); });
  const bool runs = succeeds([&] { Session(model, {.threads = 1}).run(feeds_for(model)); });
  succeeds([&] { optimize(model, {.check = false}).to_bytes(); });
  if (!runs || inspection.weights.empty()) return;
  Trainer trainer(model, {.loss = Loss::MeanSquaredError, .compute = {.threads = 1}});
  take_step(trainer, model);
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t room, unsigned seed) {
  return burnish::fuzz::mutate_model({data, room}, size, seed, [](burnish::onnx::Model& /*model*/) {});
}

extern "C" size_t LLVMFuzzerCustomCrossOver(const uint8_t* first, size_t first_size, const uint8_t* second,
                                            size_t second_size, uint8_t* result, size_t room, unsigned seed) {
  return burnish::fuzz::cross_models({first, first_size}, {second, second_size}, {result, room}, seed);
}
