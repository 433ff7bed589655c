#include "burnish/fold.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <cstring>

#include "kernels/fold_batch_norm.h"
#include "stream/operation_trial.h"

namespace burnish::testing {
namespace {

constexpr double kEpsilon = 1e-4;

/// One set of operands, given in NCHW order, with its results in float64.
class FoldCase {
 public:
  FoldCase(Shape shape, FoldKind kind, FoldLayout layout, DType dtype) : kind_(kind), layout_(layout) {
    const bool has_one_channel = kind == FoldKind::Conv && shape.size() == 3;
    channels_ = has_one_channel ? 1 : shape[0];
    if (layout == FoldLayout::NHWC) std::rotate(shape.end() - 3, shape.end() - 2, shape.end());
    Draw draw(element_count(shape));
    weights_ = draw.tensor(shape, -1, 1, dtype);
    exact_weights_ = to_doubles(weights_);
    variance_ = draw.tensor({channels_}, 0, 1, dtype);
    for (Tensor* vector : {&mean_, &bias_, &gamma_, &beta_}) *vector = draw.tensor({channels_}, -1, 1, dtype);
  }

  void check(const std::string& device, bool in_place, bool has_bias, bool has_gamma, bool has_beta) const {
    const Tensor weights = weights_.clone();
    const FoldOptions options{has_bias ? bias_.clone() : Tensor(),
                              has_gamma ? gamma_ : Tensor(),
                              has_beta ? beta_ : Tensor(),
                              kEpsilon,
                              kind_,
                              layout_,
                              in_place,
                              device};
    const FoldedWeights folded = fuse_batch_norm(weights, mean_, variance_, options);
    ASSERT_EQ(folded.weights.shape(), weights.shape());
    ASSERT_EQ(folded.weights.dtype(), weights.dtype());
    ASSERT_EQ(folded.bias.dtype(), weights.dtype());
    EXPECT_EQ(folded.weights.data() == weights.data(), in_place);
    EXPECT_EQ(folded.bias.data() == options.bias.data(), in_place && has_bias);
    EXPECT_TRUE(in_place || std::memcmp(weights.data(), weights_.data(), weights.bytes()) == 0);

    const double tolerance = weights.dtype() == DType::Float32 ? 0.001 : 0.2;
    std::vector<double> scale;
    for (int64_t c = 0; c < channels_; ++c) {
      scale.push_back((has_gamma ? at(gamma_, c) : 1) / std::sqrt(at(variance_, c) + kEpsilon));
      const double bias = ((has_bias ? at(bias_, c) : 0) - at(mean_, c)) * scale[c] + (has_beta ? at(beta_, c) : 0);
      ASSERT_NEAR(at(folded.bias, c), bias, tolerance);
    }
    const Tensor got = folded.weights.as(DType::Float64);
    const double* values = got.values<double>().data();
    const int64_t run = kind_ == FoldKind::Depthwise && layout_ == FoldLayout::NHWC ? 1 : got.size() / channels_;
    double error = 0;
    for (int64_t i = 0, c = 0; i < got.size(); c = c + 1 == channels_ ? 0 : c + 1) {
      for (const int64_t end = i + run; i < end; ++i) {
        const double difference = std::abs(values[i] - exact_weights_[i] * scale[c]);
        error = difference <= error || std::isnan(error) ? error : difference;
      }
    }
    EXPECT_LE(error, tolerance);
  }

 private:
  static double at(const Tensor& vector, int64_t index) { return to_doubles(vector)[index]; }

  FoldKind kind_;
  FoldLayout layout_;
  int64_t channels_;
  Tensor weights_, mean_, variance_, bias_, gamma_, beta_;
  std::vector<double> exact_weights_;
};

void check_every_combination(const std::vector<Shape>& shapes, const std::string& device) {
  for (const Shape& shape : shapes) {
    for (int layer = 0; layer < (shape.size() == 3 ? 8 : 4); ++layer) {
      const FoldCase fold(shape, layer & 4 ? FoldKind::Depthwise : FoldKind::Conv,
                          layer & 2 ? FoldLayout::NHWC : FoldLayout::NCHW, layer & 1 ? DType::Float16 : DType::Float32);
      for (int options = 0; options < 16; ++options) {
        SCOPED_TRACE(to_string(shape) + ", layer " + std::to_string(layer) + ", options " + std::to_string(options));
        fold.check(device, options & 1, options & 2, options & 4, options & 8);
      }
    }
  }
}

const std::vector<Shape> kSmallShapes{{7, 7, 1},    {4, 5, 2},    {5, 7, 7},       {37, 13, 27},
                                      {3, 1, 7, 2}, {3, 5, 7, 7}, {2, 37, 13, 27}, {3, 21, 64, 128}};
const std::vector<Shape> kLargeShapes{{3, 240, 320},    {2, 653, 383},    {13, 123, 721},
                                      {3, 3, 123, 320}, {3, 2, 413, 383}, {2, 13, 123, 517}};

TEST(Fold, MatchesFloat64InEveryCombination) {
  for_each_instruction_set([] { check_every_combination(kSmallShapes, "cpu"); });
}

TEST(Fold, MatchesFloat64OnOpenCl) { check_every_combination(kSmallShapes, "opencl"); }

TEST(SlowFold, MatchesFloat64OnLargeShapes) {
  if (std::getenv("BURNISH_SLOW_TESTS") == nullptr) GTEST_SKIP() << "set BURNISH_SLOW_TESTS to run it";
  for (const char* device : {"cpu", "opencl"}) check_every_combination(kLargeShapes, device);
}

TEST(Fold, ScalesAMiddleAxis) {
  ThreadPool pool(3);
  for_each_seed(40, [&](Draw& draw) {
    const kernels::FoldShape shape{draw.among({1, 3, 40}), draw.among({1, 5, 33}), draw.among({1, 4, 9, 600})};
    const DType dtype = draw.among({DType::Float32, DType::Float64});
    Tensor weights = draw.tensor({shape.outer, shape.channels, shape.inner}, -1, 1, dtype);
    const Tensor scale = draw.tensor({shape.channels}, -1, 1, DType::Float64);
    std::vector<double> want = to_doubles(weights);
    for (size_t i = 0; i < want.size(); ++i) want[i] *= scale.values<double>()[i / shape.inner % shape.channels];
    kernels::scale_channels(weights, shape, scale, weights, pool);
    EXPECT_TRUE(is_close(weights, Tensor(weights.shape(), want), dtype == DType::Float64 ? 0 : 2e-7));
  });
}

TEST(Fold, RefusesWhatDoesNotFitAndWritesNothing) {
  const Tensor weights = random_tensor({2, 3, 1, 1}, 1);
  const Tensor before = weights.clone();
  const Tensor ones({2}, std::vector<float>{1, 1});
  const auto folding = [&](const Tensor& variance, FoldOptions options = {}) {
    options.in_place = true;
    return [=] { fuse_batch_norm(weights, ones, variance, options); };
  };
  EXPECT_THAT(folding(ones.as(DType::Float16)), FailsWith("the variance is float16 but the weights are float32"));
  EXPECT_THAT(folding(ones, {.gamma = random_tensor({3}, 2)}), FailsWith("gamma has 3 elements"));
  EXPECT_THAT(folding(Tensor({2}, std::vector<float>{1, 0}), {.epsilon = 0}), FailsWith("for channel 1"));
  EXPECT_THAT(folding(Tensor({2}, std::vector<float>{NAN, 1})), FailsWith("must be positive"));
  EXPECT_THAT(folding(Tensor()), FailsWith("without its mean and variance"));
  EXPECT_THAT(folding(ones, {.kind = FoldKind::Depthwise}), FailsWith("[C, H, W]"));
  EXPECT_THAT(folding(ones, {.device = "abacus"}), FailsWith("abacus"));
  EXPECT_THAT([&] { fuse_batch_norm(weights.as(DType::Float64), ones, ones); }, FailsWith("float32 or float16"));
  EXPECT_TRUE(is_close(weights, before, 0));
}

void check_overflow(const char* device) {
  for (int variant = 0; variant < 8; ++variant) {
    const DType dtype = variant & 1 ? DType::Float16 : DType::Float32;
    const float large = variant & 1 ? 300 : 2e36;
    const FoldOptions options{.in_place = (variant & 2) != 0, .device = device};
    const auto pair = [&](float first, float second) { return Tensor({2}, std::vector{first, second}).as(dtype); };
    const auto weights_with = [&](float value) {
      std::vector<float> values(2 * 37, 1);
      values[variant & 4 ? 40 : 73] = value;  // inside a vector, or after the last
      return Tensor({2, 37, 1, 1}, values).as(dtype);
    };
    const Tensor weights = weights_with(-large);
    EXPECT_THAT([&] { fuse_batch_norm(weights, pair(0, 0), pair(1, 0), options); }, FailsWith("channel 1 a weight"));
    EXPECT_THAT([&] { fuse_batch_norm(weights, pair(large, 0), pair(0, 1), options); }, FailsWith("channel 0 a bias"));
    EXPECT_TRUE(is_close(weights, weights_with(-large), 0));
    const Tensor folded = fuse_batch_norm(weights_with(INFINITY), pair(0, 0), pair(1, 0), options).weights;
    EXPECT_EQ(std::ranges::count(to_doubles(folded), INFINITY), 1);
  }
}

TEST(Fold, RefusesAResultThatItsTypeCannotHold) {
  for_each_instruction_set([] { check_overflow("cpu"); });
}

TEST(Fold, RefusesAResultThatItsTypeCannotHoldOnOpenCl) { check_overflow("opencl"); }

}  // namespace
}  // namespace burnish::testing
