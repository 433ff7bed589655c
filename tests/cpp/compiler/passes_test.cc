#include "passes/passes.h"

#include <numbers>

#include "autodiff/autodiff.h"
#include "compiler/graphs.h"
#include "passes/stages.h"

namespace burnish::testing {
namespace {

using Kind = Activation::Kind;

class Passes : public ::testing::Test, public Sample {
 protected:
  /// Runs both groups of passes, and checks that the results stay.
  GraphPtr optimized(const Values& outputs) {
    graph->set_outputs(outputs);
    GraphPtr result = passes::fuse(*passes::simplify(*graph));
    expect_same_results(reference_run(*result, feeds), 2e-6);
    return result;
  }

  Kind recognized(Value y) {
    graph->set_outputs({y});
    const GraphPtr simple = passes::simplify(*graph);
    expect_same_results(reference_run(*simple, feeds), 2e-6);
    const Value result = simple->outputs()[0];
    return result.is(Fn::Activate) ? result.node().attrs<MapAttrs>().activation.kind : Kind::None;
  }

  /// A 3x3 convolution as lowering writes it.
  static Value planar_conv(Value x, Value filters) {
    const Window window{.size = 3, .pad_before = 1, .pad_after = 1};
    return transpose(conv(transpose(x, {0, 2, 3, 1}), filters, {window, window}), {0, 3, 1, 2});
  }
};

TEST_F(Passes, OnlyTheOuterTransposesOfAConvolutionalNetworkStay) {
  const Value first = relu(planar_conv(input({1, 3, 6, 6}), constant({4, 3, 3, 3})) + constant({4, 1, 1}));
  const Value gated = first * sigmoid(mean(first, {2, 3}));
  const Value doubled = reshape(broadcast_to(reshape(gated, {1, 4, 6, 1, 6, 1}), {1, 4, 6, 2, 6, 2}), {1, 4, 12, 12});
  const Value joined = concat({slice(slice(doubled, 2, 0, 6), 3, 1, 6, 2), first}, 1);
  EXPECT_EQ(count(*optimized({planar_conv(joined, constant({2, 8, 3, 3}))}), Op::Transpose), 2);
}

TEST_F(Passes, AFrozenNormAndAResidualJoinTheConvolution) {
  const Value x = planar_conv(input({2, 3, 5, 5}), constant({4, 3, 3, 3}));
  const Value y = (planar_conv(x, constant({4, 4, 3, 3})) + constant({4, 1, 1})) * constant({4, 1, 1});
  EXPECT_EQ(count(*optimized({relu(y + constant({4, 1, 1}) + x)}), Op::Pointwise), 0);
}

TEST_F(Passes, AConvolutionWithTwoReadersIsNotComputedTwice) {
  const Value y = planar_conv(input({1, 3, 5, 5}), constant({4, 3, 3, 3}));
  EXPECT_EQ(count(*optimized({y * constant({4, 1, 1}), y}), Op::Conv), 1);
}

TEST_F(Passes, AGateComputedFromTheDataStaysOutOfTheWeights) {
  const Value x = input({1, 4, 5, 5});
  const GraphPtr result = optimized({planar_conv(x, input({4, 4, 3, 3})) * mean(x, {2, 3})});
  EXPECT_TRUE(result->outputs()[0].operand(0).is(Op::Pointwise));
}

TEST_F(Passes, SpelledOutActivationsAreRecognized) {
  const Value x = input({40}) * 5;
  const double slope = std::sqrt(2 / std::numbers::pi);
  EXPECT_EQ(recognized(sigmoid(x) * x), Kind::Silu);
  EXPECT_EQ(recognized(x * (map(Fn::Erf, {x / std::numbers::sqrt2}) + 1) * 0.5), Kind::Gelu);
  EXPECT_EQ(recognized(0.5 * x * (1 + tanh(slope * (x + 0.044715 * power(x, 3))))), Kind::GeluTanh);
  EXPECT_EQ(recognized(x * clamp(x + 3, 0, 6) / 6), Kind::HardSwish);
  EXPECT_EQ(recognized(x * clamp(x * 0.2 + 0.5, 0, 1)), Kind::None);
  EXPECT_EQ(recognized(x * sigmoid(x * 1.702)), Kind::None);
}

TEST_F(Passes, SpelledOutNormsBecomeOneNode) {
  const Value x = input({3, 8});
  const Value centered = x - mean(x, {-1});
  const Value normalized = centered / sqrt(mean(power(centered, 2), {-1}) + 1e-5) * input({8}) + input({8});
  const GraphPtr result = optimized({normalized, x * power(mean(x * x, {-1}) + 1e-6, -0.5) * constant({8})});
  EXPECT_EQ(count(*result, Op::LayerNorm), 2);
  EXPECT_EQ(count(*result, Op::Pointwise), 0);
}

TEST_F(Passes, SpelledOutAttentionNeedsNoTranspose) {
  const Value qkv = transpose(reshape(input({2, 5, 24}), {2, 5, 3, 2, 4}), {2, 0, 3, 1, 4});
  const auto part = [&](int64_t index) { return squeeze(slice(qkv, 0, index, 1), 0); };
  const Value scores = matmul(part(0) * 0.7, transposed(part(1)) * 0.7) + input({2, 1, 1, 5});
  const Value masked = select(less(constant({5, 5}), 0.8), scores, -3e38);
  const GraphPtr result = optimized({transpose(matmul(softmax(masked, -1), part(2)), {0, 2, 1, 3})});
  EXPECT_EQ(count(*result, Op::Attention), 1);
  EXPECT_EQ(count(*result, Op::Transpose), 0);
}

TEST_F(Passes, LearnedFactorsOfAttentionTakeOnePass) {
  const Value factor = input({1});
  const Value scores = matmul(input({2, 3, 5, 4}) * factor, factor * transposed(input({2, 3, 6, 4})));
  const GraphPtr result = optimized({matmul(softmax(scores, -1), input({2, 3, 6, 4}))});
  EXPECT_EQ(count(*result, Op::Attention), 1);
  const auto is_large_formula = [](const Node& node) { return node.op == Op::Pointwise && node.outputs[0].size() > 1; };
  EXPECT_EQ(std::ranges::count_if(result->nodes(), is_large_formula), 1);
}

TEST_F(Passes, GuardedAttentionGivesZerosForAMaskedRow) {
  const float out = -std::numeric_limits<float>::infinity();
  const Value mask = graph->constant(Tensor({2, 2}, std::vector<float>{0, out, out, out}));
  const Value p = softmax(matmul(input({3, 2, 4}), input({3, 4, 2})) + mask, -1);
  const Value y = matmul(select(logical_not(equal(p, p)), 0, p), input({3, 2, 4}));
  EXPECT_EQ(count(*optimized({y}), Op::Attention), 1);
}

TEST_F(Passes, TokensThatNothingReadsAreNotComputed) {
  const Value x = input({2, 9, 8});
  const auto heads = [&] { return transpose(reshape(matmul(x, constant({8, 8})), {2, 9, 2, 4}), {0, 2, 1, 3}); };
  const Value weights = softmax(matmul(heads(), transposed(heads())) + input({9, 9}), -1);
  const Value mixed =
      layer_norm(x + reshape(transpose(matmul(weights, heads()), {0, 2, 1, 3}), {2, 9, 8}), {}, {}, 1e-5F);
  const Value y = mixed + tanh(matmul(mixed, constant({8, 8})));
  const GraphPtr result = optimized({slice(y, 1, 3, 1), slice(mixed, 1, 4, 1)});
  const auto attention = std::ranges::find(result->nodes(), Op::Attention, &Node::op);
  ASSERT_NE(attention, result->nodes().end());
  EXPECT_EQ(attention->outputs[0].shape(), (Shape{2, 2, 2, 4}));
}

TEST_F(Passes, ABatchNormKeepsItsActivationInBothDirections) {
  const Values weights = {input({2, 3, 3, 4}), input({4}), input({4})};
  const Value y = activate(batch_norm(weights[0], weights[1], weights[2], 1e-5F)[0], {Kind::Silu});
  Values outputs = autodiff::gradients({y}, {input(y.shape())}, weights);
  outputs.push_back(y);
  EXPECT_EQ(count(*optimized(outputs), Op::Pointwise), 0);
}

TEST_F(Passes, RecomputedActivationsGiveTheSameGradientsInLessMemory) {
  Value x = input({128, 96});
  for (int layer = 0; layer < 3; ++layer) {
    x = activate(matmul(layer_norm(x, input({96}), {}, 1e-5F), input({96, 96}) * 0.2), {Kind::Silu});
    x = matmul(relu(batch_norm(matmul(x, input({96, 96})), input({96}), input({96}), 1e-5F)[0]), input({96, 96}));
  }
  graph->set_outputs(autodiff::gradients({x}, {constant(x.shape())}, graph->inputs()));
  const GraphPtr kept = passes::fuse_epilogues(*graph);
  const GraphPtr recomputed = passes::recompute_activations(*kept, 0);
  expect_same_results(reference_run(*recomputed, feeds), 1e-9);
  const std::shared_ptr<Runtime> runtime = engine::open_runtime({.threads = 1});
  EXPECT_LT(Program(*recomputed, *runtime).arena_bytes(), Program(*kept, *runtime).arena_bytes());
}

TEST_F(Passes, ARecurrentLayerMultipliesOnceInEachDirectionOfTime) {
  // Both directions of a layer, with columns that fill no whole panel.
  const Values weights = {input({2, 3, 50}), input({5, 2, 3, 100}), input({2, 50, 100})};
  const auto step = [](Graph&, const Values& states, const Values& entries, const Values& matrices) -> Values {
    const Value gates = matmul(states[0], matrices[0]) + entries[0];
    const Value state = sigmoid(slice(gates, -1, 0, 50)) * tanh(slice(gates, -1, 50, 50));
    return {state, state};
  };
  const Value y = scan(*graph, 5, {weights[0]}, {weights[1]}, {weights[2] * 0.2}, false, step)[1];
  Values outputs = autodiff::gradients({y}, {input(y.shape())}, weights);
  outputs.push_back(y);
  graph->set_outputs(outputs);
  const GraphPtr result = passes::fuse(*graph, true, 1 << 16);
  expect_same_results(Program(*result, *engine::open_runtime({.threads = 2})).run(feeds), 1e-5);
  EXPECT_EQ(count(*result, Op::Scan), 2);
  for (const Node& node : result->nodes()) {
    if (node.op != Op::Scan) continue;
    EXPECT_EQ(count(*node.attrs<ScanAttrs>().body, Op::MatMul), 1);
  }
}

TEST_F(Passes, AnUpdateWithTwoResultsAndASumIsOnePass) {
  const Value weight = input({6, 7});
  const Value velocity = input({6, 7}) * 0.9 + input({6, 7});
  const GraphPtr result = optimized({weight - input({}) * velocity, velocity, sum(velocity * velocity, {0, 1})});
  EXPECT_EQ(count(*result, Op::Pointwise), 1);
  EXPECT_EQ(count(*result, Op::Reduce), 0);
}

}  // namespace
}  // namespace burnish::testing
