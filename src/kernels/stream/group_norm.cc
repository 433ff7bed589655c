#include "kernels/stream/group_norm.h"

#include <cmath>

#include "kernels/stream/batch_norm.h"
#include "kernels/stream/batch_norm_passes.h"
#include "kernels/stream/reducer.h"

namespace burnish::kernels {
namespace {

/// Where there are enough images each thread takes whole ones, which then stay in its cache between the passes.
bool shares_images(const GroupNorm& norm, int threads) {
  return norm.images % threads == 0 || norm.images >= 4 * threads;
}

/// The passes over one image, and their scratch memory.
class ImageNorm {
 public:
  ImageNorm(const GroupNorm& norm, int threads, std::byte* memory)
      : norm_(norm),
        width_(norm.channels / norm.groups),
        parts_(std::min(norm.pixels, task_count(norm.pixels * norm.channels, threads))),
        pitch_(round_up(norm.channels, 16)),
        means_(reinterpret_cast<double*>(memory)),
        variances_(behind(means_)),
        passes_({norm.pixels, norm.channels, norm.epsilon}, parts_, behind(variances_)) {}

  size_t bytes() const { return 2 * pitch_ * sizeof(double) + passes_.bytes(); }

  void forward(const float* x, const float* scale, const float* bias, float* y, ThreadPool& pool) const {
    measure(x, scale, pool);
    const ChannelTerms terms = passes_.terms();
    for (int64_t c = 0; c < norm_.channels; ++c)
      terms.bias[c] = static_cast<float>((bias != nullptr ? bias[c] : 0) - rest_of_mean(c) * terms.factor[c]);
    for_each_part(pool, [&](int64_t, int64_t first, int64_t pixels) {
      passes_.normalize(x + first, nullptr, y + first, pixels, false);
    });
  }

  /// `dscale` and `dbias` are this image's own.
  void backward(const LayerNorm::Gradients& op, ThreadPool& pool) const {
    measure(op.x, op.scale, pool);
    for_each_part(pool, [&](int64_t part, int64_t first, int64_t pixels) {
      passes_.clear(part);
      passes_.add_gradients(part, op.dy + first, op.x + first, nullptr, pixels);
    });
    set_gradient_terms(op, passes_.total_gradients(pool));
    // In pieces, so that the residual finds the result in the cache.
    const int64_t piece = grain_for(norm_.channels) * 4;
    for_each_part(pool, [&](int64_t, int64_t first, int64_t pixels) {
      for (; pixels > 0; first += piece * norm_.channels, pixels -= piece) {
        passes_.differentiate(op.dy + first, op.x + first, op.dx + first, std::min(piece, pixels), false);
        if (op.residual != nullptr)
          add_floats(op.residual + first, op.dx + first, std::min(piece, pixels) * norm_.channels);
      }
    });
  }

 private:
  void for_each_part(ThreadPool& pool, FunctionRef<void(int64_t part, int64_t first, int64_t pixels)> task) const {
    pool.run(parts_, [&](int64_t part, int) {
      const Range own = share_of(norm_.pixels, part, parts_);
      task(part, own.begin * norm_.channels, own.size());
    });
  }

  /// There is no memory yet where only `bytes` is asked for.
  double* behind(double* channels) const { return channels == nullptr ? nullptr : channels + pitch_; }
  /// What rounding the mean to float32 has left out.
  double rest_of_mean(int64_t c) const { return means_[c] - passes_.terms().mean[c]; }
  double inverse_deviation(int64_t c) const { return 1 / std::sqrt(variances_[c] + norm_.epsilon); }

  /// Gives each channel its group's statistics, and sets its mean and factor.
  void measure(const float* x, const float* scale, ThreadPool& pool) const {
    for_each_part(pool, [&](int64_t part, int64_t first, int64_t pixels) {
      passes_.clear(part);
      passes_.add_moments(part, x + first, pixels);
    });
    passes_.merge_moments(means_, variances_, pool);
    const ChannelTerms terms = passes_.cleared_terms();
    for (int64_t first = 0; first < norm_.channels; first += width_) {
      double mean = 0;
      double variance = 0;
      for (int64_t c = first; c < first + width_; ++c) mean += means_[c];
      mean /= static_cast<double>(width_);
      for (int64_t c = first; c < first + width_; ++c)
        variance += variances_[c] + (means_[c] - mean) * (means_[c] - mean);
      std::fill_n(means_ + first, width_, mean);
      std::fill_n(variances_ + first, width_, variance / static_cast<double>(width_));
      std::fill_n(terms.mean + first, width_, static_cast<float>(mean));
      const double inverse = inverse_deviation(first);
      for (int64_t c = first; c < first + width_; ++c)
        terms.factor[c] = static_cast<float>(scale != nullptr ? scale[c] * inverse : inverse);
    }
  }

  /// With n the normalized x and g = dy·scale, dx = (g - mean(g) - n·mean(g·n)) / deviation.
  void set_gradient_terms(const LayerNorm::Gradients& op, const ChannelSums& sums) const {
    const ChannelTerms terms = passes_.terms();
    for (int64_t first = 0; first < norm_.channels; first += width_) {
      const double inverse = inverse_deviation(first);
      const double rest = rest_of_mean(first);
      double gradient = 0;
      double product = 0;
      for (int64_t c = first; c < first + width_; ++c) {
        const double dscale = (sums.second[c] - rest * sums.first[c]) * inverse;
        const double weight = (op.scale != nullptr ? op.scale[c] : 1) / static_cast<double>(norm_.pixels * width_);
        op.dscale[c] = static_cast<float>(dscale);
        op.dbias[c] = static_cast<float>(sums.first[c]);
        gradient += weight * sums.first[c];
        product += weight * dscale;
      }
      const double slope = -inverse * inverse * product;
      std::fill_n(terms.deviation_factor + first, width_, static_cast<float>(slope));
      std::fill_n(terms.offset + first, width_, static_cast<float>(-inverse * gradient - rest * slope));
    }
  }

  const GroupNorm& norm_;
  int64_t width_;
  int64_t parts_;
  int64_t pitch_;
  double* means_;
  double* variances_;
  BatchNormPasses passes_;
};

size_t image_norms_bytes(const GroupNorm& norm, int threads) {
  return shares_images(norm, threads) ? threads * ImageNorm(norm, 1, nullptr).bytes()
                                      : ImageNorm(norm, threads, nullptr).bytes();
}

void for_each_image(const GroupNorm& norm, std::byte* scratch, ThreadPool& pool,
                    FunctionRef<void(int64_t image, const ImageNorm& passes, ThreadPool& pool)> task) {
  if (!shares_images(norm, pool.size())) {
    for (int64_t image = 0; image < norm.images; ++image) task(image, {norm, pool.size(), scratch}, pool);
    return;
  }
  const size_t each = ImageNorm(norm, 1, nullptr).bytes();
  pool.run(norm.images, [&](int64_t image, int worker) {
    ThreadPool serial(1);
    task(image, {norm, 1, scratch + worker * each}, serial);
  });
}

}  // namespace

size_t GroupNorm::scratch_bytes(int threads) const {
  return image_norms_bytes(*this, threads) + images * 2 * channels * sizeof(float);
}

void GroupNorm::forward(const float* x, const float* scale, const float* bias, float* y, std::byte* scratch,
                        ThreadPool& pool) const {
  for_each_image(*this, scratch, pool, [&](int64_t image, const ImageNorm& passes, ThreadPool& own) {
    passes.forward(x + image * pixels * channels, scale, bias, y + image * pixels * channels, own);
  });
}

void GroupNorm::backward(const LayerNorm::Gradients& operands, std::byte* scratch, ThreadPool& pool) const {
  auto* sums = reinterpret_cast<float*>(scratch + image_norms_bytes(*this, pool.size()));
  for_each_image(*this, scratch, pool, [&](int64_t image, const ImageNorm& passes, ThreadPool& own) {
    const int64_t first = image * pixels * channels;
    float* dscale = sums + image * 2 * channels;
    passes.backward({operands.dy + first, operands.x + first, operands.scale,
                     operands.residual != nullptr ? operands.residual + first : nullptr, operands.dx + first, dscale,
                     dscale + channels},
                    own);
  });
  add_parts(sums, images, 2 * channels, pool);
  std::copy_n(sums, channels, operands.dscale);
  std::copy_n(sums + channels, channels, operands.dbias);
}

}  // namespace burnish::kernels
