#include "kernels/fold_batch_norm.h"

#include <array>
#include <cmath>

#include "base/error.h"
#include "kernels/stream/tasks.h"

#include "kernels/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/fold_batch_norm.cc"
#include <hwy/foreach_target.h>

#include "kernels/stream/half-inl.h"

HWY_BEFORE_NAMESPACE();
namespace burnish::kernels::HWY_NAMESPACE {
namespace {

/// y = x·scale, with one factor for all if `step` is 0, or one for each element if it is 1.
template <typename T, int kStep>
HWY_INLINE void scale_run(const T* x, const float* scale, T* y, int64_t count) {
  const float first = *scale;
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) store(load(x + i) * (kStep == 0 ? splat(first) : load(scale + i)), y + i);
  for (; i < count; ++i) y[i] = convert<T>(convert<float>(x[i]) * scale[i * kStep]);
}

/// Scales elements [begin, end), whose factors repeat every `period` runs of `run` elements.
template <typename T>
void scale_range(const T* x, const float* scale, int64_t period, int64_t run, T* y, int64_t begin, int64_t end) {
  int64_t channel = begin / run % period;
  int64_t skipped = begin % run;
  while (begin < end) {
    const int64_t count = std::min(end - begin, run == 1 ? period - channel : run - skipped);
    if (run == 1) {
      scale_run<T, 1>(x + begin, scale + channel, y + begin, count);
    } else {
      scale_run<T, 0>(x + begin, scale + channel, y + begin, count);
    }
    channel = run == 1 || channel + 1 == period ? 0 : channel + 1;
    skipped = 0;
    begin += count;
  }
}

void scale_elements(DType dtype, const void* x, const float* scale, int64_t period, int64_t run, void* y, Range range) {
  if (dtype == DType::Float16) {
    scale_range(static_cast<const Float16*>(x), scale, period, run, static_cast<Float16*>(y), range.begin, range.end);
  } else {
    scale_range(static_cast<const float*>(x), scale, period, run, static_cast<float*>(y), range.begin, range.end);
  }
}

}  // namespace
}  // namespace burnish::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace burnish::kernels {

HWY_EXPORT(scale_elements);

namespace {

/// Runs shorter than this many elements are too short for vectors.
constexpr int64_t kLongRun = 512;

/// The vector as float64, or `absent` for each channel.
Tensor read_vector(const Tensor& vector, const char* name, int64_t channels, double absent) {
  if (!vector) return {{channels}, std::vector<double>(channels, absent)};
  require(vector.size() == channels, "{} has {} elements but the weights have {} output channels; give one for each",
          name, vector.size(), channels);
  return vector.as(DType::Float64);
}

void scale_doubles(const double* x, FoldShape shape, const double* scale, double* y, ThreadPool& pool) {
  pool.run_ranges(shape.outer * shape.channels, grain_for(shape.inner), [=](int64_t begin, int64_t end, int) {
    for (int64_t run = begin; run < end; ++run) {
      const double factor = scale[run % shape.channels];
      for (int64_t i = run * shape.inner; i < (run + 1) * shape.inner; ++i) y[i] = x[i] * factor;
    }
  });
}

}  // namespace

FoldedNorm fold_parameters(const BatchNormParameters& parameters, int64_t channels) {
  require(parameters.mean && parameters.variance,
          "a batch norm cannot be folded without its mean and variance; give both");
  const Tensor vectors[] = {read_vector(parameters.mean, "the mean", channels, 0),
                            read_vector(parameters.variance, "the variance", channels, 1),
                            read_vector(parameters.bias, "the bias", channels, 0),
                            read_vector(parameters.gamma, "gamma", channels, 1),
                            read_vector(parameters.beta, "beta", channels, 0)};
  const auto [mean, variance, bias, gamma, beta] =
      std::array{vectors[0].values<double>(), vectors[1].values<double>(), vectors[2].values<double>(),
                 vectors[3].values<double>(), vectors[4].values<double>()};
  FoldedNorm folded{Tensor(DType::Float64, {channels}), Tensor(DType::Float64, {channels})};
  const std::span<double> scale = folded.scale.values<double>();
  const std::span<double> shift = folded.bias.values<double>();
  for (int64_t c = 0; c < channels; ++c) {
    const double spread = variance[c] + parameters.epsilon;
    require(spread > 0,
            "variance + epsilon is {} for channel {}, and must be positive; check the variance, or raise epsilon",
            spread, c);
    scale[c] = gamma[c] / std::sqrt(spread);
    shift[c] = (bias[c] - mean[c]) * scale[c] + beta[c];
  }
  return folded;
}

void scale_channels(const Tensor& weights, FoldShape shape, const Tensor& scale, Tensor& folded, ThreadPool& pool) {
  if (weights.size() == 0) return;
  const double* exact = scale.values<double>().data();
  if (weights.dtype() == DType::Float64) {
    return scale_doubles(weights.values<double>().data(), shape, exact, folded.values<double>().data(), pool);
  }
  // Where short runs come round again, a table with a factor for each element joins them into long ones.
  const bool by_element = shape.inner == 1 || (shape.outer >= 8 && shape.inner < kLongRun);
  const int64_t copies = by_element ? shape.inner : 1;
  const int64_t rounds = by_element ? ceil_div(kLongRun, shape.channels * copies) : 1;
  std::vector<float> factors;
  factors.reserve(rounds * shape.channels * copies);
  for (int64_t round = 0; round < rounds; ++round) {
    for (int64_t c = 0; c < shape.channels; ++c) {
      for (int64_t i = 0; i < copies; ++i) factors.push_back(static_cast<float>(exact[c]));
    }
  }
  pool.run_ranges(weights.size(), kTaskElements, [&](int64_t begin, int64_t end, int) {
    HWY_DYNAMIC_DISPATCH(scale_elements)
    (weights.dtype(), weights.data(), factors.data(), std::ssize(factors), shape.inner / copies, folded.data(),
     {begin, end});
  });
}

Tensor fold_batch_norm(const Tensor& weights, FoldShape shape, const BatchNormParameters& parameters, Tensor& folded,
                       ThreadPool& pool) {
  const FoldedNorm norm = fold_parameters(parameters, shape.channels);
  scale_channels(weights, shape, norm.scale, folded, pool);
  return norm.bias.as(weights.dtype());
}

}  // namespace burnish::kernels
#endif
