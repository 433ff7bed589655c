#include <gmock/gmock.h>

#include <cmath>

#include "base/json.h"
#include "burnish/predict.h"
#include "support/tensors.h"

namespace burnish {
namespace {

/// Gives each token its row of a table with two columns, and then applies the `nodes`. The metadata is the `record`.
Session session_for_texts(const std::string& nodes, const std::string& sizes, Json record) {
  record["burnish.preprocess"] = R"({"max_length": 8})";
  record["burnish.tokenizer"] = R"({"pre_tokenizer": {"type": "BertPreTokenizer"}, "model": {"type": "WordPiece",
      "unk_token": "[UNK]", "continuing_subword_prefix": "##", "max_input_chars_per_word": 100,
      "vocab": {"[UNK]": 0, "good": 1, "bad": 2}}})";
  std::string text = R"(ir_version: 8 opset_import { version: 17 } graph {
      input { name: "input_ids"
              type { tensor_type { elem_type: 7 shape { dim { dim_param: "n" } dim { dim_param: "length" } } } } }
      initializer { name: "table" data_type: 1 dims: [3, 2] float_data: [0, 0, 0, 4, 3, 0] }
      node { op_type: "Gather" input: ["table", "input_ids"] output: "rows" })";
  text += nodes + R"(output { name: "y" type { tensor_type { elem_type: 1 shape { dim { dim_param: "n" } )" + sizes;
  text += "} } } } }";
  for (const auto& [key, value] : record.items())
    text += "metadata_props { key: " + Json(key).dump() + " value: " + value.dump() + " }";
  return Session(Model::from_text(text));
}

TEST(PredictTexts, RanksTheClassesOfEachText) {
  const Session session = session_for_texts(
      R"(node { op_type: "ReduceMean" input: "rows" output: "y" attribute { name: "axes" type: INTS ints: 1 }
                attribute { name: "keepdims" type: INT i: 0 } })",
      "dim { dim_value: 2 }", {{"burnish.task", "classify"}, {"burnish.labels", R"(["no", "yes"])"}});
  const auto answers = predict_texts(session, {{"good good bad good"}, {"bad"}}, {.top = 2});
  ASSERT_EQ(answers.size(), 2);
  ASSERT_EQ(answers[0].size(), 2);
  EXPECT_EQ(answers[0][0].label, "yes");
  EXPECT_NEAR(answers[0][0].probability, 1 / (1 + std::exp(0.75 - 3)), 1e-6);
  EXPECT_EQ(answers[1][0].label, "no");
  EXPECT_NEAR(answers[1][0].probability, 1 / (1 + std::exp(-3.0)), 1e-6);
  EXPECT_TRUE(predict_texts(session, {}).empty());
  EXPECT_THAT([&] { predict(session, {"good"}); }, testing::FailsWith("pass texts to `predict_texts`"));
  EXPECT_THAT([&] { predict_texts(session, {{"good", "bad"}}); }, testing::FailsWith("one text at a time"));
}

TEST(PredictTexts, GivesAnEmbeddersVector) {
  const Session session =
      session_for_texts(R"(node { op_type: "Identity" input: "rows" output: "y" })",
                        R"(dim { dim_param: "length" } dim { dim_value: 2 })", {{"burnish.task", "embed"}});
  const auto answers = predict_texts(session, {{"good bad"}});
  EXPECT_THAT(testing::to_doubles(answers.at(0).at(0).embedding),
              ::testing::Pointwise(::testing::DoubleNear(1e-6), {0.6, 0.8}));
}

}  // namespace
}  // namespace burnish
