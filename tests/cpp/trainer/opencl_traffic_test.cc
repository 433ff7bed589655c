// What passes between the host and an OpenCL device in a step. The functions here stand in for the loader's, count, and
// hand each call on.
#include "api/trainer_access.h"
#include "burnish/trainer.h"
#include "support/opencl_loader.h"
#include "support/tensors.h"

using burnish::testing::hand_on;

namespace {

struct Traffic {
  int waits = 0;
  size_t uploaded = 0;
  size_t downloaded = 0;
} traffic;

/// If not 0, the status that every command is said to have ended with.
int forced_status = 0;

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): OpenCL's names
extern "C" {

int clFinish(void* queue) {
  ++traffic.waits;
  return hand_on<int>(__func__, queue);
}

int clGetEventInfo(void* event, unsigned name, size_t bytes, void* value, size_t* written) {
  const int result = hand_on<int>(__func__, event, name, bytes, value, written);
  if (forced_status != 0) *static_cast<int*>(value) = forced_status;
  return result;
}

void* clCreateBuffer(void* context, uint64_t flags, size_t bytes, void* contents, int* status) {
  if (contents != nullptr) traffic.uploaded += bytes;
  return hand_on<void*>(__func__, context, flags, bytes, contents, status);
}

int clEnqueueWriteBuffer(void* queue, void* buffer, unsigned blocks, size_t offset, size_t bytes, const void* source,
                         unsigned event_count, const void* events, void* event) {
  if (blocks != 0) ++traffic.waits;
  traffic.uploaded += bytes;
  return hand_on<int>(__func__, queue, buffer, blocks, offset, bytes, source, event_count, events, event);
}

int clEnqueueReadBuffer(void* queue, void* buffer, unsigned blocks, size_t offset, size_t bytes, void* target,
                        unsigned event_count, const void* events, void* event) {
  if (blocks != 0) ++traffic.waits;
  traffic.downloaded += bytes;
  return hand_on<int>(__func__, queue, buffer, blocks, offset, bytes, target, event_count, events, event);
}
}
// NOLINTEND(readability-identifier-naming)

namespace burnish::testing {
namespace {

constexpr int64_t kChannels = 1000;

/// y = BatchNormalization(table[index]), with two rows in the table.
Model normalized_table() {
  const auto stored = [](const std::string& name, const std::string& dimensions, int64_t count) {
    std::string text = "initializer { name: '" + name + "' data_type: 1 dims: " + dimensions;
    for (int64_t i = 0; i < count; ++i) text += " float_data: " + std::to_string(1 + i % 7);
    return text + "}";
  };
  const std::string channels = std::to_string(kChannels);
  std::string tensors = stored("table", "[2, " + channels + "]", 2 * kChannels);
  for (const char* name : {"scale", "bias", "mean", "var"}) tensors += stored(name, channels, kChannels);
  return Model::from_text(R"(
    ir_version: 8 opset_import { version: 17 }
    graph {
      node { op_type: "Gather" input: ["table", "index"] output: "h" }
      node { op_type: "BatchNormalization" input: ["h", "scale", "bias", "mean", "var"] output: "y" }
      input { name: "index" type { tensor_type { elem_type: 7 shape { dim { dim_param: "N" } } } } }
      output { name: "y" type { tensor_type { elem_type: 1 } } })" +
                          tensors + "}");
}

struct Regime {
  const char* name;
  Sgd optimizer;
  int accumulate;
};

class OpenClStep : public ::testing::TestWithParam<Regime> {
 protected:
  void step(int64_t index, float target) {
    trainer_.step({{"index", Tensor({2}, std::vector<int64_t>{0, index})}},
                  Tensor({2, kChannels}, std::vector(2 * kChannels, target)));
  }

  std::vector<std::vector<double>> everything() const {
    std::map<std::string, TensorMap> maps = trainer_.optimizer_state();
    maps["<weights>"] = trainer_.weights();
    maps["<statistics>"] = trainer_.statistics();
    const training::Counters counters = learner_of(trainer_)->counters();
    std::vector<std::vector<double>> all = {{1.0 * counters.group.steps, static_cast<double>(counters.updates)}};
    for (const auto& [owner, tensors] : maps) {
      for (const auto& [name, tensor] : tensors) all.push_back(to_doubles(tensor));
    }
    return all;
  }

  Trainer trainer_{normalized_table(),
                   {.loss = Loss::MeanSquaredError,
                    .optimizer = GetParam().optimizer,
                    .accumulate = GetParam().accumulate,
                    .compute = {.device = "opencl"}}};
};

TEST_P(OpenClStep, UploadsTheBatchReadsTheLossAndWaitsOnce) {
  constexpr size_t kBatch = 2 * sizeof(int64_t) + 2 * kChannels * sizeof(float);
  // A seed, and some numbers for each of three weights: far less than any weight or statistic.
  constexpr size_t kSettings = 320;
  // The loss, the verdict on the gradients, and the record of an index out of range.
  constexpr size_t kReport = 4 + 4 + 16;
  step(1, 0);
  for (const float target : {1.0F, 2.0F, 3.0F, NAN, 4.0F}) {
    traffic = {};
    step(1, target);
    EXPECT_EQ(traffic.waits, 1);
    EXPECT_THAT(traffic.uploaded, ::testing::AllOf(::testing::Ge(kBatch), ::testing::Le(kBatch + kSettings)));
    EXPECT_EQ(traffic.downloaded, kReport);
  }
  EXPECT_EQ(trainer_.skipped_steps(), 1);
}

TEST_P(OpenClStep, ChangesNothingIfAnIndexIsOutOfRange) {
  for (int turn = 0; turn < 3; ++turn) {
    const auto before = everything();
    EXPECT_THAT([&] { step(2, 1); }, FailsWith("index 2 is out of range"));
    EXPECT_TRUE(everything() == before);
    step(1, 1);
    EXPECT_FALSE(everything() == before);
  }
}

TEST_P(OpenClStep, ChangesNothingIfTheGradientIsNotFinite) {
  for (int i = 0; i < GetParam().accumulate; ++i) step(1, 1);
  const auto before = everything();
  const bool drops_singly = GetParam().optimizer.state == Sgd::State::Combined;
  for (int i = GetParam().accumulate; i-- > 0;) step(1, i == 0 || drops_singly ? INFINITY : 2);
  EXPECT_TRUE(everything() == before);
}

TEST_P(OpenClStep, FailsIfTheDriverEndsAKernel) {
  step(1, 1);
  forced_status = -5;
  EXPECT_THAT([&] { step(1, 1); }, FailsWith("gave up on its work (error -5)"));
  forced_status = 0;
}

INSTANTIATE_TEST_SUITE_P(, OpenClStep,
                         ::testing::Values(Regime{"clipped", {.momentum = 0.9, .clip_norm = 1}, 1},
                                           Regime{"accumulated", {.momentum = 0.9, .clip_norm = 1}, 2},
                                           Regime{"combined", {.momentum = 0.9, .state = Sgd::State::Combined}, 2}),
                         [](const auto& test) { return test.param.name; });

}  // namespace
}  // namespace burnish::testing
