// Depthwise convolution, pools and norms, on random shapes.
#include <algorithm>

#include "kernels/stream/tasks.h"
#include "stream/operation_trial.h"

namespace burnish::testing {
namespace {

constexpr double kTolerance = 5e-6;

int64_t any_channels(Draw& draw) { return draw.among<int64_t>({2, 3, 8, 12, 13, 16, 24, 40, 72, 137}); }
Tensor perhaps(Draw& draw, const Shape& shape) { return draw.one_in(2) ? draw.tensor(shape) : Tensor(); }

/// Images x and y with a window between them.
struct Geometry {
  Geometry(Draw& draw, bool is_pool) {
    const bool is_usual = !draw.one_in(3);
    const int64_t size = draw.among<int64_t>({3, 3, 5, 7});
    const int64_t stride = draw.between(1, 2);
    const int64_t channels = any_channels(draw);
    x = y = {draw.between(1, 2), 0, 0, channels};
    for (const int axis : {1, 2}) {
      Window& window = axis == 1 ? rows : columns;
      window = {size, stride, 1, size / 2 - draw.between(0, 1), size / 2};
      if (!is_usual) window = {draw.between(1, 4), draw.between(1, 4), draw.between(1, 3)};
      // A pool's every window meets the image.
      const int64_t max_padding = !is_pool ? 4 : window.dilation == 1 ? window.size - 1 : 0;
      if (!is_usual) window.pad_before = draw.between(0, max_padding);
      if (!is_usual) window.pad_after = draw.between(0, max_padding);
      x[axis] = std::max(draw.between(1, axis == 1       ? 9
                                         : channels > 40 ? 16
                                                         : 45),
                         window.span() - window.pad_before - window.pad_after);
      y[axis] = window.output_size(x[axis]);
    }
  }

  Window rows;
  Window columns;
  Shape x;
  Shape y;
};

void check_depthwise(Draw& draw, Op op) {
  const Geometry g(draw, false);
  const Shape& result = op == Op::Conv ? g.y : g.x;
  ConvAttrs attrs{g.rows, g.columns, g.x[3], g.x[1], g.x[2]};
  if (draw.one_in(2)) attrs.epilogue.activation = draw.activation();
  if (draw.one_in(3)) attrs.epilogue.backward_activation = draw.activation();
  attrs.epilogue.saves_preactivation = draw.one_in(4);
  OperationTrial trial{op,
                       attrs,
                       {draw.tensor(op == Op::Conv ? g.x : g.y), draw.tensor({g.x[3], 1, g.rows.size, g.columns.size}),
                        perhaps(draw, {g.x[3]}), perhaps(draw, result),
                        attrs.epilogue.backward_activation ? draw.tensor(result) : Tensor()}};
  trial.constant_filters = draw.one_in(2);
  if (trial.inputs[kResidualSlot] && draw.one_in(2)) trial.aliases = {{0, kResidualSlot}};
  trial.check(draw.threads(), kTolerance);
}

TEST(Depthwise, Convolves) {
  for_each_seed(150, [](Draw& draw) { check_depthwise(draw, Op::Conv); });
}

TEST(Depthwise, GivesTheInputGradient) {
  for_each_seed(150, [](Draw& draw) { check_depthwise(draw, Op::ConvInputGrad); });
}

TEST(Depthwise, GivesTheFilterGradient) {
  for_each_seed(120, [](Draw& draw) {
    const Geometry g(draw, false);
    OperationTrial{Op::ConvFilterGrad, ConvAttrs{g.rows, g.columns, g.x[3]}, {draw.tensor(g.x), draw.tensor(g.y)}}
        .check(draw.threads(), kTolerance);
  });
}

TEST(Pool, FollowsItsDefinitionBothWays) {
  for_each_seed(100, [](Draw& draw) {
    const Geometry g(draw, true);
    const PoolKind kind = draw.among({PoolKind::Max, PoolKind::Max, PoolKind::Average, PoolKind::AverageWithPadding});
    const PoolAttrs attrs{kind, g.rows, g.columns, g.x[1], g.x[2]};
    const Tensor x = draw.tensor(g.x, -9, 9, DType::Int32).as(DType::Float32);  // with ties
    OperationTrial{Op::Pool, attrs, {x}}.check(draw.threads(), kTolerance);
    OperationTrial{Op::PoolGrad, attrs, {draw.tensor(g.y), kind == PoolKind::Max ? x : Tensor()}}.check(draw.threads(),
                                                                                                        kTolerance);
  });
}

TEST(BatchNorm, FollowsItsDefinitionBothWays) {
  for_each_seed(80, [](Draw& draw) {
    const int64_t channels = draw.one_in(10) ? 1024 : any_channels(draw);
    const Shape shape{draw.among<int64_t>({5, 9, 70, 333, 60000 / channels}), channels};
    const NormAttrs attrs{.activation = draw.activation()};
    const Tensor x = draw.tensor(shape, -1, 3);
    const Tensor scale = draw.tensor({channels});
    const Tensor bias = draw.tensor({channels});
    const OperationTrial forward{Op::BatchNorm, attrs, {x, scale, bias, perhaps(draw, shape)}};
    forward.check(draw.threads(), kTolerance);
    const std::vector<Tensor> statistics = forward.run(1);
    OperationTrial backward{
        Op::BatchNormGrad, attrs, {draw.tensor(shape, -1, 2), x, scale, bias, statistics[1], statistics[2]}};
    if (draw.one_in(2)) backward.aliases = {{0, 0}};
    backward.check(draw.threads(), 4 * kTolerance);
  });
}

TEST(BatchNorm, KeepsASmallVarianceBesideALargeMean) {
  Draw draw(1);
  const Tensor x = draw.tensor({20000, 3}, 9999, 10001);
  const OperationTrial trial{Op::BatchNorm, NormAttrs{}, {x, draw.tensor({3}), draw.tensor({3})}};
  for (const int threads : {1, 4}) {
    EXPECT_THAT(to_doubles(trial.run(threads)[2]), ::testing::Each(::testing::DoubleNear(1.0 / 3, 0.01)));
  }
}

// Too large for the reference. An image alone is small enough for ordinary stores, and must give the same.
TEST(LargeResults, AreTheSameWhenWrittenPastTheCache) {
  Draw draw(1);
  const Tensor image = draw.tensor({1, 30, 30, 32});
  const auto repeated = [](const Tensor& one) {
    Tensor batch(DType::Float32, {128, 30, 30, 32});
    for (float* to = batch.values<float>().data(); to != std::to_address(batch.values<float>().end());) {
      to = std::copy_n(one.values<float>().data(), one.size(), to);
    }
    return batch;
  };
  const Tensor images = repeated(image);
  ASSERT_TRUE(kernels::bypasses_cache(images.size(), 2));
  const Window window{3, 1, 1, 1, 1};
  const Tensor filters = draw.tensor({32, 1, 3, 3});
  const Tensor vector = draw.tensor({32}, 1, 2);
  const auto trials = [&](const Tensor& x) {
    const Formula square{{{Fn::Mul, DType::Float32, {0, 0}}}, {1}};
    return std::vector<OperationTrial>{{Op::Conv, ConvAttrs{window, window, 32}, {x, filters}},
                                       {Op::Pointwise, PointwiseAttrs{x.shape(), square}, {x}},
                                       {Op::BatchNorm, NormAttrs{}, {x, vector, vector}},
                                       {Op::BatchNormGrad, NormAttrs{}, {x, x, vector, vector, vector, vector}}};
  };
  for (size_t i = 0; i < trials(image).size(); ++i) {
    EXPECT_TRUE(is_close(trials(images)[i].run(2)[0], repeated(trials(image)[i].run(2)[0]), kTolerance)) << i;
  }
}

Shape any_rows(Draw& draw) {
  const int64_t length = draw.among<int64_t>({3, 7, 8, 16, 17, 31, 96, 197, 5003});
  return {draw.among<int64_t>({1, 5, 40000 / length}), length};
}

TEST(LayerNorm, FollowsItsDefinitionBothWays) {
  for_each_seed(60, [](Draw& draw) {
    const Shape shape = any_rows(draw);
    const NormAttrs attrs{.centered = !draw.one_in(3)};
    const double mean = draw.among({0.0, 1000.0});
    const Tensor x = draw.tensor(shape, mean - 1, mean + 1);
    const Tensor scale = perhaps(draw, {shape[1]});
    OperationTrial{Op::LayerNorm, attrs, {x, scale, perhaps(draw, {shape[1]})}}.check(draw.threads(), kTolerance);
    OperationTrial backward{Op::LayerNormGrad, attrs, {draw.tensor(shape), x, scale, perhaps(draw, shape)}};
    if (draw.one_in(2)) backward.aliases = {{0, 0}};
    backward.check(draw.threads(), 4 * kTolerance);
  });
}

TEST(GroupNorm, FollowsItsDefinitionBothWays) {
  for_each_seed(40, [](Draw& draw) {
    const NormAttrs attrs{.groups = draw.among({1, 2, 5, 32})};
    const Shape shape{draw.between(1, 5), draw.among({7, 50, 300}), attrs.groups * draw.among({1, 3, 8})};
    const double mean = draw.among({0.0, 1000.0});
    const Tensor x = draw.tensor(shape, mean - 1, mean + 1);
    const Tensor scale = perhaps(draw, {shape[2]});
    OperationTrial{Op::LayerNorm, attrs, {x, scale, perhaps(draw, {shape[2]})}}.check(draw.threads(), kTolerance);
    OperationTrial backward{Op::LayerNormGrad, attrs, {draw.tensor(shape), x, scale, perhaps(draw, shape)}};
    if (draw.one_in(2)) backward.aliases = {{0, 0}};
    backward.check(draw.threads(), 4 * kTolerance);
  });
}

TEST(Softmax, FollowsItsDefinition) {
  for_each_seed(80, [](Draw& draw) {
    const double center = draw.among({-500.0, 0.0, 500.0});
    Tensor x = draw.tensor(any_rows(draw), center - 9, center + 9);
    if (draw.one_in(2)) x.values<float>()[draw.between(0, x.size() - 1)] = draw.among({-HUGE_VALF, -1e30F, NAN});
    OperationTrial trial{Op::Softmax, SoftmaxAttrs{draw.one_in(2)}, {x}};
    if (draw.one_in(2)) trial.aliases = {{0, 0}};
    trial.check(draw.threads(), kTolerance);
  });
}

}  // namespace
}  // namespace burnish::testing
