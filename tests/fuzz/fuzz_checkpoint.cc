// A checkpoint is resumed, trained on and exported. Whoever makes a file can also make its checksum right.
#include "api/trainer_access.h"
#include "harness.h"
#include "model_mutator.h"
#include "train/checkpoint/checkpoint.h"

void burnish::fuzz::try_input(std::string_view bytes) {
  const std::filesystem::path file = as_file(bytes, "input.onnx");
  Trainer trainer = Trainer::resume(file, {.threads = 1});
  take_step(trainer, Model::load(file));
  trainer.flush();
  learner_of(trainer)->restore_snapshot();
  trainer.export_model();
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t room, unsigned seed) {
  return burnish::fuzz::mutate_model({data, room}, size, seed, &burnish::training::seal);
}
