// Random mobile networks, chained at any size, against the float64 reference of the graph as it was built.
#include "base/chain.h"

#include "autodiff/autodiff.h"
#include "compiler/graphs.h"
#include "passes/passes.h"
#include "passes/stages.h"
#include "support/trials.h"

namespace burnish::testing {
namespace {

class MobileNetwork : public Sample {
 public:
  MobileNetwork(unsigned first_seed, bool learns) : dice_(first_seed), learns_(learns) {
    seed = 1000 * first_seed;
    Value x = input({dice_.between(1, 3), dice_.between(12, 30), dice_.between(12, 24), dice_.among({3, 8, 20})});
    if (x.dim(3) == 3) x = activated(convolved(x, 8, window(3, 2), 1));
    Values outputs;
    for (int64_t blocks = dice_.between(1, 2); blocks > 0; --blocks) x = block(x, outputs);
    outputs.push_back(x);
    if (learns) {
      Values seeds;
      for (const Value output : outputs) seeds.push_back(constant(output.shape()));
      for (const Value gradient : autodiff::gradients(outputs, seeds, graph->inputs())) outputs.push_back(gradient);
    }
    graph->set_outputs(outputs);
  }

 private:
  Value weight(const Shape& shape) { return learns_ && !dice_.one_in(6) ? input(shape) : constant(shape); }

  Window window(int64_t size, int64_t stride) {
    return {size, stride, 1, dice_.between(size / 2 - 1, size / 2), dice_.between(size / 2, size - 1)};
  }

  Value convolved(Value x, int64_t channels, Window window, int64_t groups) {
    const Value y = conv(x, weight({channels, x.dim(3) / groups, window.size, window.size}), {window, window, groups});
    if (!learns_ || dice_.one_in(5)) return y + weight({channels});
    return batch_norm(y, weight({channels}), weight({channels}), 1e-3F)[0];
  }

  /// A clamp's derivative jumps, so in training float32 and float64 could take different sides. Its bounds then lie
  /// where few values are.
  Value activated(Value x) {
    using Kind = Activation::Kind;
    const Activation choices[] = {{Kind::Silu}, {Kind::Tanh}, {Kind::Clamp, learns_ ? -1.5F : 0, 6}};
    return activate(x, choices[dice_.between(0, 2)]);
  }

  /// Now and then, an image inside the block is an output too.
  Value block(Value x, Values& outputs) {
    const int64_t wide = dice_.among({16, 24, 36, 80});
    const auto tapped = [&](Value image) { return dice_.one_in(8) ? outputs.emplace_back(image) : image; };
    Value y = tapped(activated(convolved(x, wide, {}, 1)));
    Window sliding = dice_.one_in(2) ? Window{3, 1, 1, 1, 1} : window(dice_.among({3, 5}), dice_.between(1, 3));
    if (dice_.one_in(8)) sliding = {3, 1, 2, 2, 2};
    y = tapped(activated(convolved(y, wide, sliding, wide)));
    if (dice_.one_in(2)) y = tapped(y * sigmoid(conv(mean(y, {1, 2}), weight({wide, wide, 1, 1}), {})));
    y = convolved(y, dice_.one_in(3) ? 72 : static_cast<int64_t>(x.dim(3)), {}, 1);
    return y.shape() == x.shape() ? y + x : y;
  }

  SeededDice dice_;
  bool learns_;
};

/// The number of steps in the longest chain.
size_t check_chained(const Sample& sample, int threads, int64_t cached_floats,
                     Precision precision = Precision::Float32) {
  const GraphPtr fused = passes::fuse(*sample.graph, true, cached_floats);
  const std::shared_ptr<Runtime> runtime = engine::open_runtime({.threads = threads, .precision = precision});
  const Program program(*fused, *runtime);
  const std::vector<Tensor> got = program.run(sample.feeds);
  const std::vector<Tensor> again = program.run(sample.feeds);
  const std::vector<Tensor> want = reference_run(*sample.graph, sample.feeds);
  for (size_t i = 0; i < want.size(); ++i) {
    EXPECT_TRUE(is_close(again[i], got[i], 0)) << "output " << i;
    // A norm cancels the gradients of some weights before it, which leaves only rounding errors to compare.
    const std::vector<double> values = to_doubles(want[i]);
    if (std::ranges::all_of(values, [](double value) { return std::abs(value) < 1e-6; })) continue;
    EXPECT_TRUE(is_close(got[i], want[i], precision == Precision::Float32 ? 1e-4 : 0.1)) << "output " << i;
  }
  size_t longest = 0;
  for (const Node& node : fused->nodes()) {
    if (node.op == Op::Chain) longest = std::max(longest, node.attrs<ChainAttrs>().chain->steps.size());
  }
  return longest;
}

void check_networks(bool learns, size_t wanted_steps) {
  size_t longest = 0;
  for (unsigned seed = 1; seed <= 40 && !::testing::Test::HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    // The threads' caches are so small that an image takes from one band to one for each row.
    const int threads = 1 + static_cast<int>(seed % 3) * static_cast<int>(seed % 3);
    longest = std::max(longest, check_chained(MobileNetwork(seed, learns), threads, int64_t{300} << seed % 6));
  }
  EXPECT_GE(longest, wanted_steps);
}

TEST(Chains, InferenceFollowsTheDefinition) { check_networks(false, 3); }

TEST(Chains, TrainingFollowsTheDefinition) { check_networks(true, 5); }

TEST(Chains, TheyRunInBFloat16) {
  for (unsigned seed = 1; seed <= 4; ++seed) check_chained(MobileNetwork(seed, false), 2, 1000, Precision::BFloat16);
}

TEST(Chains, ANormThatNoStepReadsCanStillBeComputedAgain) {
  Sample sample;
  const Window window{3, 1, 1, 1, 1};
  const Value y = conv(sample.input({2, 12, 12, 4}), sample.input({16, 4, 1, 1}), {});
  const Value normalized =
      activate(batch_norm(y, sample.input({16}), sample.input({16}), 1e-3F)[0], {Activation::Kind::Silu});
  const Value z = conv(normalized, sample.input({32, 16, 3, 3}), {window, window});
  sample.graph->set_outputs(autodiff::gradients({z}, {z}, sample.graph->inputs()));
  const GraphPtr recomputed =
      passes::recompute_activations(*passes::form_chains(*passes::fuse_epilogues(*sample.graph), 1000, 1), 0);
  ASSERT_NE(recomputed, nullptr);
  sample.expect_same_results(Program(*recomputed, *engine::open_runtime({.threads = 1})).run(sample.feeds), 1e-4);
}

TEST(Chains, AMobileBlockKeepsItsWideImagesOutOfMemory) {
  Sample sample;
  const Window window{3, 1, 1, 1, 1};
  const Value wide = relu(conv(sample.input({1, 128, 32, 4}), sample.constant({64, 4, 1, 1}), {}));
  const Value filtered = relu(conv(wide, sample.constant({64, 1, 3, 3}), {window, window, 64}));
  sample.graph->set_outputs({conv(filtered, sample.constant({4, 64, 1, 1}), {})});
  EXPECT_EQ(check_chained(sample, 1, 1 << 15), 3);
  const std::shared_ptr<Runtime> runtime = engine::open_runtime({.threads = 1});
  EXPECT_LT(Program(*passes::fuse(*sample.graph, true, 1 << 15), *runtime).arena_bytes(),
            wide.size() * sizeof(float) / 2);
}

}  // namespace
}  // namespace burnish::testing
