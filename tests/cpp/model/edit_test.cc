// The edits that training uses. tests/python/test_optimize.py and test_heads.py judge written files by ONNX Runtime.
#include "api/inspect.h"
#include "api/model_access.h"
#include "edit/heads/head.h"
#include "edit/heads/logits.h"
#include "edit/metadata/metadata.h"
#include "edit/nodes.h"
#include "edit/weights/weights.h"
#include "support/tensors.h"

namespace burnish::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using Activation = edit::Logits::Activation;

/// From x [1, 2] to the last node's output.
onnx::Model model_of(std::vector<onnx::Node> nodes, const TensorMap& stored = {}, int64_t opset = 17) {
  onnx::Model model{.ir_version = 8, .opsets = {{"", opset}}};
  model.graph.inputs = {{"x", onnx::ValueInfo::Kind::Tensor, onnx::ElementType::Float32, {{{1}, {2}}}}};
  model.graph.outputs = {{nodes.back().outputs[0]}};
  model.graph.nodes = std::move(nodes);
  for (const auto& [name, tensor] : stored) model.graph.initializers.push_back(edit::make_stored(name, tensor));
  return model;
}

onnx::Node node(std::string type, std::vector<std::string> inputs, std::string output) {
  return {.op_type = std::move(type), .inputs = std::move(inputs), .outputs = {std::move(output)}};
}

Tensor floats(Shape shape, const std::vector<float>& values) { return {std::move(shape), values}; }

onnx::Model classifier() {
  return model_of({node("Relu", {"x"}, "features"), node("MatMul", {"features", "w"}, "product"),
                   node("Add", {"b", "product"}, "logits"), node("Softmax", {"logits"}, "y")},
                  {{"w", floats({2, 2}, {1, 2, 3, 4})}, {"b", floats({2}, {5, 6})}});
}

TEST(Weights, IdentityOutputsBecomeTensorsOfTheirOwn) {
  onnx::Model model =
      model_of({node("Identity", {"a"}, "b"), node("Identity", {"b"}, "c"), node("Sum", {"x", "a", "b", "c"}, "y")},
               {{"a", floats({2}, {1, 2})}});
  edit::untie_weights(model);
  edit::replace_tensors(model, {{"b", floats({2}, {3, 4})}});
  TensorMap stored = edit::stored_tensors(model);
  EXPECT_THAT(to_doubles(stored["a"]), ElementsAre(1, 2));
  EXPECT_THAT(to_doubles(stored["b"]), ElementsAre(3, 4));
  EXPECT_THAT(to_doubles(stored["c"]), ElementsAre(1, 2));
}

TEST(Weights, ReplacementsTakeTheFilesType) {
  onnx::Model model = model_of({edit::make_constant_node(edit::make_stored("w", Tensor(DType::Float16, {1})))});
  edit::replace_tensors(model, {{"w", floats({1}, {0.5})}});
  EXPECT_EQ(edit::stored_tensors(model)["w"].values<Float16>()[0].bits, 0x3800);
  EXPECT_THAT([&] { edit::replace_tensors(model, {{"w", floats({1}, {1e5})}}); }, FailsWith("float16"));
  EXPECT_THAT([&] { edit::replace_tensors(model, {{"w", floats({}, {1})}}); }, FailsWith("shape [1]"));
  EXPECT_THAT([&] { edit::replace_tensors(model, {{"v", floats({1}, {1})}}); }, FailsWith("no tensor \"v\""));
}

TEST(Labels, AreAJsonListOfAnyText) {
  onnx::Model model;
  edit::set_labels(model, {"old"});
  edit::set_labels(model, {"\"a\\", "猫\n"});
  EXPECT_THAT(edit::labels(model), ElementsAre("\"a\\", "猫\n"));
  EXPECT_EQ(model.metadata.size(), 1);
  EXPECT_THAT([&] { edit::set_labels(model, {"\xff"}); }, FailsWith("UTF-8"));
  edit::set_metadata(model, "burnish.labels", "[1]");
  EXPECT_THAT([&] { edit::labels(model); }, FailsWith<ModelError>("not a JSON list"));
}

TEST(Head, ReportsItsWeightsAndFeatures) {
  const edit::Head head = edit::find_head(classifier());
  EXPECT_EQ(head.features, "features");
  EXPECT_THAT(head.weights, ElementsAre("w", "b"));
  EXPECT_EQ(head.classes, 2);
}

TEST(Head, KeepsKnownClassesByName) {
  onnx::Model model = classifier();
  edit::set_labels(model, {"cat", "dog"});
  EXPECT_THAT(edit::replace_head(model, {3, {"ant", "dog", "cat"}}).weights, ElementsAre("w", "b"));
  const auto small = ::testing::AllOf(::testing::Ne(0), ::testing::DoubleNear(0, 0.02));
  EXPECT_THAT(to_doubles(edit::stored_tensors(model)["w"]), ElementsAre(small, 2, 1, small, 4, 3));
  EXPECT_THAT(to_doubles(edit::stored_tensors(model)["b"]), ElementsAre(0, 6, 5));
  EXPECT_THAT(edit::labels(model), ElementsAre("ant", "dog", "cat"));
}

TEST(Head, FollowsItsSeed) {
  const auto weights = [](uint64_t seed) {
    onnx::Model model = classifier();
    edit::replace_head(model, {.classes = 2, .seed = seed});
    return to_doubles(edit::stored_tensors(model)["w"]);
  };
  EXPECT_EQ(weights(1), weights(1));
  EXPECT_NE(weights(1), weights(2));
}

TEST(Head, NamesWhatIsInTheWay) {
  const auto refuses = [](onnx::Node last, const std::string& cause) {
    onnx::Model model = classifier();
    model.graph.nodes.back() = std::move(last);
    model.graph.initializers.push_back(edit::make_stored("flat", Tensor({2}, std::vector<int64_t>{-1, 1})));
    EXPECT_THAT([&] { edit::replace_head(model, {3}); }, FailsWith(cause));
  };
  refuses(node("Concat", {"logits", "x"}, "y"), "Concat node \"y\"");
  refuses(node("Add", {"logits", "x"}, "y"), "\"x\" reaches the output");
  refuses(node("Reshape", {"logits", "flat"}, "y"), "several axes");
  refuses(node("Relu", {"y"}, "y"), "no layer");
  EXPECT_THAT([] { edit::find_head(classifier(), "z"); }, FailsWith("its outputs are y"));
}

TEST(Logits, AreFoundBehindTheLastActivation) {
  const auto find = [](std::vector<onnx::Node> nodes, int64_t opset = 17) {
    const edit::Logits logits =
        edit::find_logits(model_of(std::move(nodes), {{"one", Tensor({1}, std::vector<int64_t>{1})}}, opset));
    return std::tuple(logits.activation, logits.value, logits.axis);
  };
  using std::tuple;
  EXPECT_EQ(find({node("Relu", {"x"}, "y")}), tuple(Activation::None, "y", -1));
  EXPECT_EQ(find({node("Softmax", {"x"}, "y")}, 11), tuple(Activation::Softmax, "x", 1));
  EXPECT_EQ(find({node("Sigmoid", {"x"}, "p"), node("Flatten", {"p"}, "f"), node("Cast", {"f"}, "y")}),
            tuple(Activation::Sigmoid, "x", -1));
  EXPECT_EQ(find({node("Softmax", {"x"}, "p"), node("Log", {"p"}, "y")}), tuple(Activation::LogSoftmax, "x", -1));
  EXPECT_EQ(find({node("Exp", {"x"}, "e"), node("ReduceSum", {"e", "one"}, "s"), node("Div", {"e", "s"}, "y")}),
            tuple(Activation::Softmax, "x", 1));
}

TEST(Inspect, ListsOperatorsAndWeights) {
  const Inspection found = inspect(ModelAccess::wrap(classifier()));
  EXPECT_EQ(found.opset, 17);
  EXPECT_EQ(found.operators.at("MatMul"), 1);
  EXPECT_EQ(found.weights.size(), 2);
  EXPECT_THAT(found.cannot_run, IsEmpty());
  EXPECT_THAT(found.cannot_train, IsEmpty());
}

TEST(Inspect, NamesObstacles) {
  onnx::Model foreign = classifier();
  foreign.graph.nodes[0].domain = "com.example";
  const Inspection found = inspect(ModelAccess::wrap(foreign));
  EXPECT_THAT(found.cannot_run, ElementsAre(HasSubstr("com.example")));
  EXPECT_EQ(found.weights.size(), 2);
  EXPECT_THAT(inspect(ModelAccess::wrap(model_of({node("Relu", {"x"}, "y")}))).cannot_train,
              ElementsAre(HasSubstr("no stored float tensor")));
}

}  // namespace
}  // namespace burnish::testing
