#include "kernels/stream/batch_norm.h"

#include <cmath>
#include <cstring>

#include "kernels/stream/batch_norm_passes.h"

namespace burnish::kernels {
namespace {

constexpr int64_t kTermVectors = 5;
constexpr int64_t kPartVectors = 8;

/// A part is small beside the last-level cache, and has enough rows to repay the merging of its sums.
int64_t part_count(const BatchNorm& norm, int threads) {
  constexpr int64_t kLargePart = int64_t{1} << 18;
  constexpr int64_t kMinRows = 64;
  const int64_t elements = norm.rows * norm.channels;
  const int64_t wanted = std::max(task_count(elements, threads), elements / kLargePart);
  const int64_t parts = std::clamp<int64_t>(norm.rows / kMinRows, 1, wanted);
  return parts > threads ? parts - parts % threads : parts;
}

/// Runs the first pass. Each thread takes its parts last to first: it begins with the rows that the kernel before
/// wrote last, and ends with those that the second pass needs first, and both are then in the cache.
void sum_parts(const BatchNorm& norm, const BatchNormPasses& passes, ThreadPool& pool,
               FunctionRef<void(int64_t part, Range rows)> sum) {
  const int64_t parts = part_count(norm, pool.size());
  const int64_t each = std::max<int64_t>(parts / pool.size(), 1);
  pool.run(parts, [&](int64_t index, int) {
    const int64_t part = index / each * each + (each - 1 - index % each);
    passes.clear(part);
    sum(part, share_of(norm.rows, part, parts));
  });
}

float inverse_deviation(const BatchNorm& norm, float variance) { return 1 / std::sqrt(variance + norm.epsilon); }

}  // namespace

// The memory has vectors with an entry for each channel: the terms, and then each part's origin, sums and row count.
struct BatchNormPasses::Part {
  float* origin;
  ChannelSums sums;
  int64_t& rows;
};

size_t BatchNormPasses::bytes() const { return (kTermVectors + parts_ * kPartVectors) * pitch_ * sizeof(float); }

ChannelTerms BatchNormPasses::terms() const {
  return {floats_, floats_ + pitch_, floats_ + 2 * pitch_, floats_ + 3 * pitch_, floats_ + 4 * pitch_};
}

ChannelTerms BatchNormPasses::cleared_terms() const {
  std::memset(floats_, 0, kTermVectors * pitch_ * sizeof(float));
  return terms();
}

BatchNormPasses::Part BatchNormPasses::part_at(int64_t part) const {
  float* start = floats_ + (kTermVectors + part * kPartVectors) * pitch_;
  return {start,
          {reinterpret_cast<double*>(start + pitch_), reinterpret_cast<double*>(start + 3 * pitch_), start + 5 * pitch_,
           start + 6 * pitch_},
          *reinterpret_cast<int64_t*>(start + 7 * pitch_)};
}

int64_t BatchNormPasses::merging_grain() const { return round_up(grain_for(8 * (parts_ + 4)), 16); }

void BatchNormPasses::clear(int64_t part) const {
  std::memset(part_at(part).origin, 0, (kPartVectors - 1) * pitch_ * sizeof(float) + sizeof(int64_t));
}

void BatchNormPasses::add_moments(int64_t part, const float* x, int64_t rows) const {
  const Part own = part_at(part);
  if (own.rows == 0) choose_origin(norm_, x, rows, own.origin);
  own.rows += rows;
  sum_moments(norm_, x, rows, own.origin, own.sums);
}

template <typename Real>
void BatchNormPasses::merge_moments(Real* mean, Real* variance, ThreadPool& pool) const {
  const Part total = part_at(0);
  const double per_row = 1 / static_cast<double>(norm_.rows);
  pool.run_ranges(norm_.channels, merging_grain(), [&](int64_t begin, int64_t end, int) {
    // Every part's sums move to the first part's origin.
    for (int64_t part = 1; part < parts_; ++part) {
      const Part own = part_at(part);
      const auto rows = static_cast<double>(own.rows);
      for (int64_t c = begin; c < end; ++c) {
        const double shift = static_cast<double>(own.origin[c]) - total.origin[c];
        total.sums.first[c] += own.sums.first[c] + rows * shift;
        total.sums.second[c] += own.sums.second[c] + shift * (2 * own.sums.first[c] + rows * shift);
      }
    }
    for (int64_t c = begin; c < end; ++c) {
      const double shift = total.sums.first[c] * per_row;
      mean[c] = static_cast<Real>(total.origin[c] + shift);
      variance[c] = static_cast<Real>(std::max(total.sums.second[c] * per_row - shift * shift, 0.0));
    }
  });
}

template void BatchNormPasses::merge_moments(float*, float*, ThreadPool&) const;
template void BatchNormPasses::merge_moments(double*, double*, ThreadPool&) const;

// Both directions take their terms from here, so that they agree to the last bit on where an activation is flat.
void BatchNormPasses::set_terms(const float* scale, const float* bias, const float* mean, const float* variance) const {
  const ChannelTerms to = cleared_terms();
  std::copy_n(mean, norm_.channels, to.mean);
  std::copy_n(bias, norm_.channels, to.bias);
  for (int64_t c = 0; c < norm_.channels; ++c) to.factor[c] = scale[c] * inverse_deviation(norm_, variance[c]);
}

void BatchNormPasses::normalize(const float* x, const float* residual, float* y, int64_t rows, bool streams) const {
  normalize_channels(norm_, {x, residual, y, rows, streams}, terms());
}

void BatchNormPasses::add_gradients(int64_t part, const float* dy, const float* x, float* g, int64_t rows) const {
  sum_gradients(norm_, {x, dy, g, rows, false}, terms(), part_at(part).sums);
}

ChannelSums BatchNormPasses::total_gradients(ThreadPool& pool) const {
  const ChannelSums total = part_at(0).sums;
  pool.run_ranges(norm_.channels, merging_grain(), [&](int64_t begin, int64_t end, int) {
    for (int64_t part = 1; part < parts_; ++part) {
      const ChannelSums sums = part_at(part).sums;
      for (int64_t c = begin; c < end; ++c) {
        total.first[c] += sums.first[c];
        total.second[c] += sums.second[c];
      }
    }
  });
  return total;
}

void BatchNormPasses::merge_gradients(const float* variance, float* dscale, float* dbias, ThreadPool& pool) const {
  const ChannelSums total = total_gradients(pool);
  for (int64_t c = 0; c < norm_.channels; ++c) {
    dbias[c] = static_cast<float>(total.first[c]);
    dscale[c] = static_cast<float>(total.second[c] * inverse_deviation(norm_, variance[c]));
  }
}

void BatchNormPasses::set_gradient_terms(const float* variance, const float* dscale, const float* dbias) const {
  const ChannelTerms to = terms();
  const double per_row = 1 / static_cast<double>(norm_.rows);
  for (int64_t c = 0; c < norm_.channels; ++c) {
    const double factor = -to.factor[c] * per_row;
    to.deviation_factor[c] = static_cast<float>(factor * dscale[c] * inverse_deviation(norm_, variance[c]));
    to.offset[c] = static_cast<float>(factor * dbias[c]);
  }
}

void BatchNormPasses::differentiate(const float* dy, const float* x, float* dx, int64_t rows, bool streams) const {
  differentiate_channels(norm_, {x, dy, dx, rows, streams}, terms());
}

size_t BatchNorm::scratch_bytes(int threads) const {
  return BatchNormPasses(*this, part_count(*this, threads), nullptr).bytes();
}

void BatchNorm::forward(const Forward& operands, void* scratch, ThreadPool& pool) const {
  const BatchNormPasses passes(*this, part_count(*this, pool.size()), scratch);
  sum_parts(*this, passes, pool,
            [&](int64_t part, Range own) { passes.add_moments(part, operands.x + own.begin * channels, own.size()); });
  passes.merge_moments(operands.mean, operands.variance, pool);
  passes.set_terms(operands.scale, operands.bias, operands.mean, operands.variance);
  const bool streams = bypasses_cache(rows * channels, pool.size());
  pool.run_ranges(rows, grain_for(channels), [&](int64_t begin, int64_t end, int) {
    const int64_t first = begin * channels;
    passes.normalize(operands.x + first, operands.residual != nullptr ? operands.residual + first : nullptr,
                     operands.y + first, end - begin, streams);
  });
}

void BatchNorm::backward(const Backward& operands, void* scratch, ThreadPool& pool) const {
  const BatchNormPasses passes(*this, part_count(*this, pool.size()), scratch);
  passes.set_terms(operands.scale, operands.bias, operands.mean, operands.variance);
  sum_parts(*this, passes, pool, [&](int64_t part, Range own) {
    const int64_t first = own.begin * channels;
    passes.add_gradients(part, operands.dy + first, operands.x + first, operands.dx + first, own.size());
  });
  passes.merge_gradients(operands.variance, operands.dscale, operands.dbias, pool);
  passes.set_gradient_terms(operands.variance, operands.dscale, operands.dbias);
  const float* dy = keeps_gradient(activation.kind) ? operands.dx : operands.dy;
  const bool streams = bypasses_cache(rows * channels, pool.size());
  pool.run_ranges(rows, grain_for(channels), [&](int64_t begin, int64_t end, int) {
    const int64_t first = begin * channels;
    passes.differentiate(dy + first, operands.x + first, operands.dx + first, end - begin, streams);
  });
}

}  // namespace burnish::kernels
