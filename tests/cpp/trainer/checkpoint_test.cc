// Checkpoints whose checksum is right and whose record is not.
#include "train/checkpoint/checkpoint.h"

#include "edit/metadata/metadata.h"
#include "model/scratch.h"
#include "onnx/io.h"
#include "support/tensors.h"

namespace burnish::testing {
namespace {

using Checkpoints = InScratchFolder;

TEST_F(Checkpoints, CountsMustBeWholeAndInRange) {
  constexpr const char* kKey = "burnish.checkpoint.record";
  for (const auto& [name, value] : {std::pair("updates", "1e19"),
                                    {"updates", "9223372036854775807"},
                                    {"skipped", "-1"},
                                    {"warmup", "2.5"},
                                    {"accumulate", "4294967298"}}) {
    onnx::Model model = onnx::load("fixtures/checkpoint_v1.onnx");
    const std::string field = '"' + std::string(name) + "\":";
    std::string record = edit::metadata(model, kKey).value();
    const size_t first = record.find(field) + field.size();
    edit::set_metadata(model, kKey, record.replace(first, record.find_first_of(",}", first) - first, value));
    training::seal(model);
    onnx::save(model, at("forged.onnx"));
    EXPECT_THAT([&] { Trainer::resume(at("forged.onnx")); }, FailsWith("is damaged")) << name << " " << value;
  }
}

}  // namespace
}  // namespace burnish::testing
