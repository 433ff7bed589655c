// Operations on images that run band by band, so that what one makes is still in the cache when the next reads it.
#pragma once

#include <vector>

#include "base/activation.h"
#include "base/shape.h"
#include "base/window.h"

namespace burnish {

/// All is float32. An operand or a result marked ? may be kAbsent; its slot is always there. Images are [N, H, W, C],
/// and `norm` stands for a batch norm's scale, bias, mean and variance.
struct ChainStep {
  enum class Kind {
    // As the primitives. An input gradient is depthwise or 1×1.
    Conv,            ///< (x, filters, bias?, residual?, saved?) → y, preactivation?
    ConvInputGrad,   ///< (dy, filters, bias?, residual?, saved?) → dx, preactivation?
    ConvFilterGrad,  ///< (x, dy) → dfilters
    // The two passes of BatchNorm, and those of BatchNormGrad.
    Moments,    ///< (x) → mean, variance
    Normalize,  ///< (x, norm, residual?) → y
    /// (dy, x, norm) → g?, dscale, dbias. g is dy times the activation's derivative, and is there if that is costly.
    GradientSums,
    NormalizeGrad,  ///< (dy, x, norm, dscale, dbias) → dx
    // Squeeze-and-excite, whose gates and sums are [N, 1, 1, C].
    Gate,       ///< (x, gate, offset?) → x·gate + offset
    PixelSums,  ///< (x, factor?) → the sums of x·factor over each image
  };
  static constexpr int kAbsent = -1;

  Kind kind;
  /// Indices into the chain's values.
  std::vector<int> operands;
  std::vector<int> results;
  Activation activation{};
  Activation backward_activation{};
  float epsilon = 0;
  Window rows{};
  Window columns{};
  int64_t groups = 1;

  bool is_convolution() const { return kind <= Kind::ConvFilterGrad; }
  /// Whether a row of the result needs other rows of the first operand than its own.
  bool has_window() const { return rows != Window(); }

  /// Whether that slot is read or written band by band. The others are needed whole, or are sums over all bands.
  bool reads_image(size_t slot) const {
    if (operands[slot] == kAbsent) return false;
    if (kind == Kind::Conv || kind == Kind::ConvInputGrad) return slot == 0 || slot > 2;
    if (kind == Kind::Normalize) return slot == 0 || slot == 5;
    return slot == 0 || (slot == 1 && kind != Kind::Gate);
  }
  bool writes_image(size_t slot) const {
    if (results[slot] == kAbsent) return false;
    if (kind == Kind::GradientSums) return slot == 0;
    return kind != Kind::ConvFilterGrad && kind != Kind::Moments && kind != Kind::PixelSums;
  }
};

/// No step reads a sum that the chain makes. What a window reads is an input, or comes from steps that make nothing
/// but inner images: their rows may be computed twice.
struct Chain {
  /// The shapes of the inputs, of the outputs, and of the inner images, which never exist as a whole.
  std::vector<Shape> values;
  int inputs = 0;
  int outputs = 0;
  std::vector<ChainStep> steps;
  /// How many floats of all images a band should have.
  int64_t band_floats = 0;

  bool is_inner(int value) const { return value >= inputs + outputs; }
  /// A convolution's filters, or their gradient.
  const Shape& filters_of(const ChainStep& step) const {
    return values[step.kind == ChainStep::Kind::ConvFilterGrad ? step.results[0] : step.operands[1]];
  }
  /// The image whose rows the step goes through.
  const Shape& domain_of(const ChainStep& step) const {
    if (step.kind == ChainStep::Kind::ConvFilterGrad) return values[step.operands[1]];
    return values[step.is_convolution() ? step.results[0] : step.operands[0]];
  }

  double multiply_adds() const {
    double total = 0;
    for (const ChainStep& step : steps) {
      if (!step.is_convolution()) continue;
      const Shape& y = step.kind == ChainStep::Kind::ConvInputGrad ? values[step.operands[0]] : domain_of(step);
      total += static_cast<double>(element_count(y, 0, 3)) * static_cast<double>(element_count(filters_of(step)));
    }
    return total;
  }
};

}  // namespace burnish
