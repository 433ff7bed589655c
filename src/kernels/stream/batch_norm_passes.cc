#include "kernels/stream/batch_norm_passes.h"

#include "kernels/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/stream/batch_norm_passes.cc"
#include <hwy/foreach_target.h>

#include "kernels/math-inl.h"
#include "kernels/stream/doubles-inl.h"
#include "kernels/stream/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace burnish::kernels::HWY_NAMESPACE {
namespace {

using Kind = Activation::Kind;

/// Rows are taken from this many places at once, far apart. A channel's terms are then loaded once for all of them,
/// while memory is still read in the straight runs that the processor prefetches.
constexpr int64_t kStreams = 4;
constexpr int64_t kFloatsPerPage = 1024;
/// Float32 sums go to float64 after this many rows.
constexpr int64_t kRunRows = 256;

constexpr bool is_light(Kind kind) { return !keeps_gradient(kind) || kind == Kind::HardSwish || kind == Kind::Silu; }

/// One vector of channels in a few rows: its elements are at first, first + step, ... A column is *whole* if it has all
/// kStreams rows and all lanes, and then its loop has no branch.
template <bool kWhole>
struct Column {
  int64_t channel;
  Lanes lanes;
  int64_t first;
  int64_t end;
  int64_t step;

  template <typename Body>
  HWY_INLINE void for_each_row(const Body& body) const {
    if constexpr (kWhole) {
      BURNISH_UNROLL for (int k = 0; k < kStreams; ++k) body(first + k * step);
    } else {
      for (int64_t i = first; i < end; i += step) body(i);
    }
  }

  HWY_INLINE void write(Floats v, float* to, bool streams) const {
    if (!kWhole && streams) return stream(v, to);
    lanes.store(v, to);
  }
};

/// Calls `body(column)` until all rows are covered, and `pause()` after every kRunRows rows and at the end. Only light
/// arithmetic repays the code of whole columns, and not where it waits for stores to memory.
template <bool kIsLight, typename Body, typename Pause>
HWY_INLINE void for_each_column(int64_t rows, int64_t channels, bool to_memory, const Body& body, const Pause& pause) {
  // An odd distance keeps the streams out of each other's cache sets, unless each row is whole pages.
  const int64_t streams = channels % kFloatsPerPage == 0 ? 1 : kStreams;
  const int64_t distance = ceil_div(rows, streams) | 1;
  const int64_t step = distance * channels;
  const int64_t end = rows * channels;
  const int64_t each = kRunRows / streams;
  const int64_t whole_rows = to_memory || kLanes == 1 ? 0 : rows - (kStreams - 1) * distance;
  for (int64_t run = 0; run < distance; run += each) {
    for (int64_t row = run; row < std::min(distance, run + each); ++row) {
      const int64_t first = row * channels;
      int64_t c = 0;
      if constexpr (kIsLight) {
        for (; row < whole_rows && c + kLanes <= channels; c += kLanes)
          body(Column<true>{c, Lanes(kLanes), first + c, end, step});
      }
      for (; c < channels; c += kLanes) body(Column<false>{c, Lanes(channels - c), first + c, end, step});
    }
    pause();
  }
}

HWY_NOINLINE void end_run(const ChannelSums& sums, int64_t channels) {
  for (int64_t c = 0; c < channels; c += kLanes) {
    add_to_doubles(load(sums.first_run + c), sums.first + c, kLanes);
    add_to_doubles(load(sums.second_run + c), sums.second + c, kLanes);
    store(zeros(), sums.first_run + c);
    store(zeros(), sums.second_run + c);
  }
}

/// `add(column, first, second)` adds a column's terms to the two sums.
template <bool kIsLight, typename Add>
HWY_INLINE void sum_columns(int64_t rows, int64_t channels, const ChannelSums sums, const Add& add) {
  const auto add_column = [&](const auto& column) BURNISH_INLINE_LAMBDA {
    Floats first = zeros();
    Floats second = zeros();
    add(column, first, second);
    store(first + load(sums.first_run + column.channel), sums.first_run + column.channel);
    store(second + load(sums.second_run + column.channel), sums.second_run + column.channel);
  };
  for_each_column<kIsLight>(rows, channels, false, add_column,
                            [&]() BURNISH_INLINE_LAMBDA { end_run(sums, channels); });
}

/// `compute(column, write)` calls `write(result, position)` for each of a column's rows.
template <bool kIsLight, typename Compute>
HWY_INLINE void write_columns(const NormRows rows, int64_t channels, const Compute& compute) {
  const bool streams = rows.streams && rows.result != rows.other && can_stream(rows.result, channels);
  const auto write_column = [&](const auto& column) BURNISH_INLINE_LAMBDA {
    compute(column, [&](Floats v, int64_t i) BURNISH_INLINE_LAMBDA { column.write(v, rows.result + i, streams); });
  };
  for_each_column<kIsLight>(rows.count, channels, streams, write_column, [] {});
  if (streams) finish_streaming();
}

void origin_pass(const BatchNorm& norm, const float* x, int64_t rows, float* origin) {
  const int64_t samples = std::min<int64_t>(rows, 8);
  const int64_t spacing = rows / samples * norm.channels;
  for (int64_t c = 0; c < norm.channels; c += kLanes) {
    const Lanes lanes(norm.channels - c);
    // The samples are averaged as differences from the first, so that a constant channel has a variance of exactly 0.
    const Floats base = lanes.load(x + c);
    Floats total = zeros();
    for (int64_t i = 1; i < samples; ++i) total = total + (lanes.load(x + c + i * spacing) - base);
    store(base + total / splat(static_cast<float>(samples)), origin + c);
  }
}

void moments_pass(const BatchNorm& norm, const float* x, int64_t rows, const float* origin, const ChannelSums& sums) {
  const auto add = [&](const auto& column, Floats& sum, Floats& squares) BURNISH_INLINE_LAMBDA {
    const Floats center = load(origin + column.channel);
    column.for_each_row([&](int64_t i) BURNISH_INLINE_LAMBDA {
      const Floats deviation = column.lanes.load(x + i) - center;
      sum = sum + deviation;
      squares = hn::MulAdd(deviation, deviation, squares);
    });
  };
  sum_columns<true>(rows, norm.channels, sums, add);
}

template <typename Function>
HWY_NOINLINE void normalize_with(const Function activate, int64_t channels, const NormRows rows,
                                 const ChannelTerms terms) {
  const auto compute = [&](const auto& column, const auto& write) BURNISH_INLINE_LAMBDA {
    const Floats mean = load(terms.mean + column.channel);
    const Floats factor = load(terms.factor + column.channel);
    const Floats bias = load(terms.bias + column.channel);
    column.for_each_row([&](int64_t i) BURNISH_INLINE_LAMBDA {
      Floats z = hn::MulAdd(column.lanes.load(rows.x + i) - mean, factor, bias);
      if (rows.other != nullptr) z = z + column.lanes.load(rows.other + i);
      write(activate(z), i);
    });
  };
  write_columns<is_light(Function::kind)>(rows, channels, compute);
}

void normalize_pass(const BatchNorm& norm, const NormRows& rows, const ChannelTerms& terms) {
  visit_activation(norm.activation, [&](auto activator) BURNISH_INLINE_LAMBDA {
    normalize_with(activator, norm.channels, rows, terms);
  });
}

template <typename Function>
HWY_NOINLINE void sum_gradients_with(const Function activator, int64_t channels, const NormRows rows,
                                     const ChannelTerms terms, const ChannelSums& sums) {
  const auto add = [&](const auto& column, Floats& sum, Floats& products) BURNISH_INLINE_LAMBDA {
    const Floats mean = load(terms.mean + column.channel);
    const Floats factor = load(terms.factor + column.channel);
    const Floats bias = load(terms.bias + column.channel);
    column.for_each_row([&](int64_t i) BURNISH_INLINE_LAMBDA {
      const Floats deviation = column.lanes.load(rows.x + i) - mean;
      const Floats g = activator.gradient_at(column.lanes.load(rows.other + i), hn::MulAdd(deviation, factor, bias));
      if constexpr (keeps_gradient(Function::kind)) column.lanes.store(g, rows.result + i);
      sum = sum + g;
      products = hn::MulAdd(g, deviation, products);
    });
  };
  sum_columns<is_light(Function::kind)>(rows.count, channels, sums, add);
}

void gradients_pass(const BatchNorm& norm, const NormRows& rows, const ChannelTerms& terms, const ChannelSums& sums) {
  visit_activation(norm.activation, [&](auto activator) BURNISH_INLINE_LAMBDA {
    sum_gradients_with(activator, norm.channels, rows, terms, sums);
  });
}

template <typename Function>
HWY_NOINLINE void differentiate_with(const Function activator, int64_t channels, const NormRows rows,
                                     const ChannelTerms terms) {
  write_columns<true>(rows, channels, [&](const auto& column, const auto& write) BURNISH_INLINE_LAMBDA {
    const Floats mean = load(terms.mean + column.channel);
    const Floats factor = load(terms.factor + column.channel);
    const Floats bias = load(terms.bias + column.channel);
    const Floats deviation_factor = load(terms.deviation_factor + column.channel);
    const Floats offset = load(terms.offset + column.channel);
    column.for_each_row([&](int64_t i) BURNISH_INLINE_LAMBDA {
      const Floats deviation = column.lanes.load(rows.x + i) - mean;
      const Floats g = activator.gradient_at(column.lanes.load(rows.other + i), hn::MulAdd(deviation, factor, bias));
      write(hn::MulAdd(g, factor, hn::MulAdd(deviation, deviation_factor, offset)), i);
    });
  });
}

void differentiate_pass(const BatchNorm& norm, const NormRows& rows, const ChannelTerms& terms) {
  const auto [kind, low, high] = norm.activation;
  if (kind == Kind::Clamp) return differentiate_with(Activator<Kind::Clamp>{low, high}, norm.channels, rows, terms);
  differentiate_with(Activator<Kind::None>{}, norm.channels, rows, terms);
}

}  // namespace
}  // namespace burnish::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace burnish::kernels {

HWY_EXPORT(origin_pass);
HWY_EXPORT(moments_pass);
HWY_EXPORT(normalize_pass);
HWY_EXPORT(gradients_pass);
HWY_EXPORT(differentiate_pass);

void choose_origin(const BatchNorm& norm, const float* x, int64_t rows, float* origin) {
  HWY_DYNAMIC_DISPATCH(origin_pass)(norm, x, rows, origin);
}

void sum_moments(const BatchNorm& norm, const float* x, int64_t rows, const float* origin, const ChannelSums& sums) {
  HWY_DYNAMIC_DISPATCH(moments_pass)(norm, x, rows, origin, sums);
}

void normalize_channels(const BatchNorm& norm, const NormRows& rows, const ChannelTerms& terms) {
  HWY_DYNAMIC_DISPATCH(normalize_pass)(norm, rows, terms);
}

void sum_gradients(const BatchNorm& norm, const NormRows& rows, const ChannelTerms& terms, const ChannelSums& sums) {
  HWY_DYNAMIC_DISPATCH(gradients_pass)(norm, rows, terms, sums);
}

void differentiate_channels(const BatchNorm& norm, const NormRows& rows, const ChannelTerms& terms) {
  HWY_DYNAMIC_DISPATCH(differentiate_pass)(norm, rows, terms);
}

}  // namespace burnish::kernels
#endif
