#include "burnish/string_codes.h"

#include <gmock/gmock.h>

#include "burnish/error.h"
#include "burnish/session.h"

namespace burnish {
namespace {

using ::testing::ElementsAre;

constexpr const char* kColorsToSignals = R"(
  ir_version: 8 opset_import { domain: "ai.onnx.ml" version: 2 }
  graph {
    input { name: "color" type { tensor_type { elem_type: 8 } } }
    output { name: "signal" type { tensor_type { elem_type: 8 } } }
    node {
      op_type: "LabelEncoder" domain: "ai.onnx.ml" input: "color" output: "signal"
      attribute { name: "keys_strings" type: STRINGS strings: ["red", "green"] }
      attribute { name: "values_strings" type: STRINGS strings: ["stop", "go"] }
    }
  })";

TEST(StringCodes, TranslateASessionsInputsAndOutputs) {
  const Model model = Model::from_text(kColorsToSignals);
  const StringCodes codes(model);
  EXPECT_EQ(model.inputs()[0].dtype, DType::Int64);
  const Tensor colors = codes.encode({"green", "blue", "red"});
  EXPECT_THAT(codes.decode(Session(model).run({{"color", colors}})[0]), ElementsAre("go", "_Unused", "stop"));
  EXPECT_THROW(codes.decode(colors), Error);
}

}  // namespace
}  // namespace burnish
