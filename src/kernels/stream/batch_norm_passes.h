// Batch norm's passes over some rows, on the calling thread.
#pragma once

#include "kernels/stream/batch_norm.h"

namespace burnish::kernels {

/// Vectors with an entry for each channel, padded with zeros to a multiple of 16.
struct ChannelTerms {
  /// The activation's argument is (x - mean)·factor + bias.
  float* mean;
  float* factor;
  float* bias;
  /// dx = g·factor + (x - mean)·deviation_factor + offset, where g is dy times the activation's derivative.
  float* deviation_factor;
  float* offset;
};

/// Two float64 sums for each channel, padded likewise, and float32 buffers in which a few rows at a time are summed
/// first.
struct ChannelSums {
  double* first;
  double* second;
  float* first_run;
  float* second_run;
};

/// The rows of one call. `other` is the residual, which may be null, or dy. The result may be the memory of `other`.
struct NormRows {
  const float* x;
  const float* other;
  float* result;
  int64_t count;
  bool streams;
};

constexpr bool keeps_gradient(Activation::Kind kind) {
  return kind != Activation::Kind::None && kind != Activation::Kind::Clamp;
}

/// Finds a value near each channel's mean.
void choose_origin(const BatchNorm& norm, const float* x, int64_t rows, float* origin);
/// Sums x - origin and its square: squares of x itself would cancel where the mean is large.
void sum_moments(const BatchNorm& norm, const float* x, int64_t rows, const float* origin, const ChannelSums& sums);
void normalize_channels(const BatchNorm& norm, const NormRows& rows, const ChannelTerms& terms);

/// Sums g and g·(x - mean). Under `keeps_gradient`, g is the result.
void sum_gradients(const BatchNorm& norm, const NormRows& rows, const ChannelTerms& terms, const ChannelSums& sums);
void differentiate_channels(const BatchNorm& norm, const NormRows& rows, const ChannelTerms& terms);

}  // namespace burnish::kernels
