#include <numeric>

#include "autodiff/autodiff.h"
#include "base/numbers.h"
#include "passes/passes.h"
#include "primitives/cases.h"
#include "support/reference.h"
#include "support/tensors.h"

namespace burnish::testing {
namespace {

double dot(const Tensor& a, const Tensor& b) {
  const std::vector<double> left = to_doubles(a);
  const std::vector<double> right = to_doubles(b);
  return std::inner_product(left.begin(), left.end(), right.begin(), 0.0);
}

size_t position(const Graph& graph, Value input) {
  return std::find(graph.inputs().begin(), graph.inputs().end(), input) - graph.inputs().begin();
}

/// The derivative of Σ outputs·seeds as one input moves along `direction`.
double central_difference(const Graph& graph, std::vector<Tensor> feeds, const Values& seeds, Value input,
                          const Tensor& direction) {
  constexpr double kStep = 1e-7;
  Tensor& moved = feeds[position(graph, input)];
  const std::vector<double> origin = to_doubles(moved);
  std::vector<Tensor> sides[2];
  for (const int side : {0, 1}) {
    moved = Tensor(input.shape(), origin);
    for (size_t i = 0; i < origin.size(); ++i)
      moved.values<double>()[i] += (side - 0.5) * kStep * direction.values<double>()[i];
    sides[side] = reference_run(graph, feeds);
  }
  double derivative = 0;
  for (size_t output = 0; output < seeds.size(); ++output) {
    if (!seeds[output]) continue;
    const std::vector<double> weights = to_doubles(feeds[position(graph, seeds[output])]);
    for (size_t i = 0; i < weights.size(); ++i) {
      const double before = sides[0][output].values<double>()[i];
      const double after = sides[1][output].values<double>()[i];
      if (after != before) derivative += weights[i] * (after - before) / kStep;
    }
  }
  return derivative;
}

TEST(Gradients, MatchFiniteDifferences) {
  for (const Case& entry : all_cases()) {
    if (entry.kind != Case::Smooth || entry.name.ends_with("large")) continue;
    Operands operands(false);
    Graph& graph = operands.graph();
    const Values outputs = entry.build(operands);
    const Differentiated backward(operands, outputs);
    graph.set_outputs(backward.gradients);
    const std::vector<Tensor> gradients = reference_run(graph, operands.feeds());
    graph.set_outputs(outputs);
    for (size_t i = 0; i < gradients.size(); ++i) {
      const Value target = backward.targets[i];
      ASSERT_EQ(gradients[i].shape(), target.shape()) << entry.name;
      const Tensor direction = random_tensor(target.shape(), 1000 + i, -1, 1, DType::Float64);
      EXPECT_NEAR(dot(gradients[i], direction),
                  central_difference(graph, operands.feeds(), backward.seeds, target, direction),
                  1e-5 * (1 + std::sqrt(dot(gradients[i], gradients[i]))))
          << entry.name << ", float input " << i;
    }
  }
}

class Backpropagation : public ::testing::Test {
 protected:
  /// Of the sum of `y`. They become the graph's outputs.
  Values gradients(Value y, const Values& targets) {
    const Values found = autodiff::gradients({y}, {scalar_like(y, 1)}, targets);
    Values present;
    std::copy_if(found.begin(), found.end(), std::back_inserter(present), [](Value value) { return !!value; });
    o.graph().set_outputs(present);
    return found;
  }
  std::vector<double> gradient(Value y, Value target) {
    gradients(y, {target});
    return to_doubles(reference_run(o.graph(), o.feeds())[0]);
  }
  /// How many such nodes the gradients need.
  int count(Op op) {
    const std::vector<bool> needed = needed_nodes(o.graph(), o.graph().outputs());
    return static_cast<int>(std::count_if(o.graph().nodes().begin(), o.graph().nodes().end(),
                                          [&](const Node& node) { return node.op == op && needed[node.id]; }));
  }
  Value vector(const std::vector<float>& values) {
    return o.given(Tensor({static_cast<int64_t>(values.size())}, values));
  }

  Operands o{false};
};

using ::testing::ElementsAre;

TEST_F(Backpropagation, SumsOverEveryUseOfAWeight) {
  const Value w = o.given(Tensor({1, 1}, std::vector<float>{3}));
  EXPECT_THAT(gradient(matmul(matmul(o.given(Tensor({1, 1}, std::vector<float>{2})), w), w), w), ElementsAre(12));
}

TEST_F(Backpropagation, TiesShareTheGradient) {
  const Value x = vector({2, 1, 2});
  EXPECT_THAT(gradient(reduce(x, Combine::Max, {0}), x), ElementsAre(0.5, 0, 0.5));
  EXPECT_THAT(gradient(maximum(x, vector({2, 0, 3})), x), ElementsAre(0.5, 1, 0));
}

TEST_F(Backpropagation, SmallGradientsSurviveFloat16) {
  const Value x = vector({1});
  EXPECT_THAT(gradient(cast(cast(x, DType::Float16), DType::Float32) * 0x1p-40, x), ElementsAre(0x1p-40));
}

TEST_F(Backpropagation, StepFunctionsAndStatisticsPassNone) {
  const Value x = o.input({4, 2});
  const Value scale = o.input({2});
  EXPECT_FALSE(gradients(floor(x) + cast(cast(x, DType::Int32), DType::Float32), {x})[0]);
  EXPECT_FALSE(gradients(batch_norm(x, scale, scale, 1e-5F)[1], {x})[0]);
  EXPECT_FALSE(gradients(exp(x), {scale})[0]);
}

TEST_F(Backpropagation, ReachesValuesInTheMiddle) {
  const Value hidden = vector({1, 2}) * 3;
  EXPECT_THAT(gradient(hidden * hidden, hidden), ElementsAre(6, 12));
}

TEST_F(Backpropagation, StopsAtTheFirstTargetAndEmitsFiltersFirst) {
  const Value first = o.input({3, 3, 1, 1});
  const Value second = o.input({3, 3, 1, 1});
  const Values found = gradients(conv(conv(o.input({1, 4, 4, 3}), first, {}), second, {}), {first, second});
  EXPECT_EQ(count(Op::ConvInputGrad), 1);
  EXPECT_LT(found[1].node().id, found[0].operand(1).node().id);
}

TEST_F(Backpropagation, JoinsTheSlicesOfASplit) {
  const Value x = o.input({2, 9});
  gradients(slice(x, 1, 6, 3) * slice(x, 1, 0, 3) * slice(x, 1, 3, 3), {x});
  EXPECT_EQ(count(Op::Concat), 1);
  EXPECT_EQ(count(Op::Pad), 0);
}

TEST_F(Backpropagation, ATransposedWeightNeedsNoCopyAndNoSumOverTheBatch) {
  const Value w = o.input({5, 4});
  EXPECT_TRUE(gradients(exp(matmul(o.input({2, 3, 4}), transposed(w))), {w})[0].is(Op::MatMul));
}

TEST_F(Backpropagation, ARecurrentWeightTakesOneProductAndNoSecondForwardScan) {
  const Value w = o.input({4, 4});
  const Value states = scan(o.graph(), 9, {o.input({2, 4})}, {o.input({9, 2, 4})}, {w}, false,
                            [](Graph&, const Values& state, const Values& entries, const Values& weights) -> Values {
                              const Value next = tanh(entries[0] + matmul(state[0], weights[0]));
                              return {next, next};
                            })[1];
  const Value gradient = gradients(states, {w})[0];
  EXPECT_TRUE(gradient.is(Op::MatMul));
  o.graph().set_outputs({states, gradient});
  const GraphPtr fused = passes::fuse(o.graph());
  EXPECT_EQ(std::ranges::count(fused->nodes(), Op::Scan, &Node::op), 2);
}

TEST_F(Backpropagation, NamesEveryNodeWithoutARule) {
  const Value x = o.input({3});
  Value y = x;
  for (const char* name : {"first", "second"}) {
    o.graph().set_origin(std::make_shared<const std::string>(name));
    y = activate_grad(y, x, {Activation::Kind::Tanh});
  }
  EXPECT_THAT([&] { gradients(y, {x}); },
              ::testing::AllOf(FailsWith("first"), FailsWith("second"), FailsWith("Freeze")));
}

}  // namespace
}  // namespace burnish::testing
