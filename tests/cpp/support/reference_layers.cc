#include <algorithm>
#include <cmath>

#include "base/numbers.h"
#include "support/reference_parts.h"

namespace burnish::testing::reference {
namespace {

void finish_product(const Epilogue& epilogue, const Arrays& x, Arrays& y) {
  for (int64_t i = 0; i < y[0].size(); ++i) {
    double sum = y[0][i];
    if (x[kBiasSlot]) sum += x[kBiasSlot][i % y[0].shape().back()];
    if (x[kResidualSlot]) sum += x[kResidualSlot][i];
    if (epilogue.saves_preactivation) y[1][i] = sum;
    y[0][i] = activated(epilogue.activation, sum) *
              (epilogue.backward_activation ? derivative(epilogue.backward_activation, x[kSavedActivationSlot][i]) : 1);
  }
}

void run_matmul(const Array& a, const Array& b, Array& y) {
  const DType dtype = y.type.dtype;
  const int64_t depth = a.shape().back();
  for_each_index(y.shape(), [&](const Shape& index) {
    Shape row = index;
    Shape column = index;
    row.back() = column[column.size() - 2] = 0;
    const Number* left = a.items.data() + a.position(row);
    const Number* right = b.items.data() + b.position(column);
    const int64_t width = b.shape().back();
    Number sum;
    for (int64_t k = 0; k < depth; ++k) sum.real += left[k].real * right[k * width].real;
    for (int64_t k = 0; k < depth && !is_float(dtype); ++k) {
      sum = combined(Combine::Sum, dtype, sum, combined(Combine::Product, dtype, left[k], right[k * width]));
    }
    y.at(index) = sum;
  });
}

int64_t source_of(const Window& window, int64_t output, int64_t tap) {
  return output * window.stride + tap * window.dilation - window.pad_before;
}

struct Tap {
  int64_t index;
  /// Counts the pixels of all images.
  int64_t pixel;
};

struct Patch {
  std::vector<Tap> inside;
  /// The positions inside the image or its padding.
  int64_t padded = 0;
};

/// Calls `visit` with each pixel of the result and its window.
void for_each_patch(const Window& rows, const Window& columns, const Shape& image, const Shape& result,
                    FunctionRef<void(int64_t pixel, const Patch& patch)> visit) {
  int64_t pixel = 0;
  for_each_index({result[0], result[1], result[2]}, [&](const Shape& at) {
    Patch patch;
    for (int64_t tap = 0; tap < rows.size * columns.size; ++tap) {
      const int64_t row = source_of(rows, at[1], tap / columns.size);
      const int64_t column = source_of(columns, at[2], tap % columns.size);
      patch.padded += row < image[1] + rows.pad_after && column < image[2] + columns.pad_after ? 1 : 0;
      if (row < 0 || row >= image[1] || column < 0 || column >= image[2]) continue;
      patch.inside.push_back({tap, (at[0] * image[1] + row) * image[2] + column});
    }
    visit(pixel++, patch);
  });
}

/// Calls `term(x, filter, y)` with the positions of each term of y = Σ x·filter.
template <typename Term>
void for_each_conv_term(const ConvAttrs& attrs, const Shape& image, const Shape& result, Term term) {
  const int64_t inputs = image[3] / attrs.groups;
  const int64_t outputs = result[3] / attrs.groups;
  const int64_t taps = attrs.rows.size * attrs.columns.size;
  for_each_patch(attrs.rows, attrs.columns, image, result, [&](int64_t pixel, const Patch& patch) {
    for (const Tap tap : patch.inside) {
      for (int64_t o = 0; o < result[3]; ++o) {
        const int64_t first = tap.pixel * image[3] + o / outputs * inputs;
        for (int64_t c = 0; c < inputs; ++c)
          term(first + c, (o * inputs + c) * taps + tap.index, pixel * result[3] + o);
      }
    }
  });
}

void run_conv(Op op, const ConvAttrs& attrs, const Array& a, const Array& b, Array& y) {
  if (op == Op::Conv) {
    for_each_conv_term(attrs, a.shape(), y.shape(), [&](int64_t i, int64_t f, int64_t o) { y[o] += a[i] * b[f]; });
  } else if (op == Op::ConvInputGrad) {
    for_each_conv_term(attrs, y.shape(), a.shape(), [&](int64_t i, int64_t f, int64_t o) { y[i] += a[o] * b[f]; });
  } else {
    for_each_conv_term(attrs, a.shape(), b.shape(), [&](int64_t i, int64_t f, int64_t o) { y[f] += a[i] * b[o]; });
  }
}

/// Calls `term(x, y, weight)` with the positions of each term of y = Σ x·weight.
void for_each_pool_term(const PoolAttrs& attrs, const Array& x, const Shape& image, const Shape& result,
                        FunctionRef<void(int64_t, int64_t, double)> term) {
  const int64_t channels = image[3];
  for_each_patch(attrs.rows, attrs.columns, image, result, [&](int64_t pixel, const Patch& patch) {
    const auto count = static_cast<double>(attrs.kind == PoolKind::Average ? patch.inside.size() : patch.padded);
    for (int64_t c = 0; c < channels; ++c) {
      int64_t best = -1;
      for (const Tap tap : patch.inside) {
        const int64_t at = tap.pixel * channels + c;
        if (attrs.kind != PoolKind::Max) {
          term(at, pixel * channels + c, 1 / count);
        } else if (best < 0 || x[at] > x[best] || (std::isnan(x[at]) && !std::isnan(x[best]))) {
          best = at;
        }
      }
      if (best >= 0) term(best, pixel * channels + c, 1);
    }
  });
}

/// The elements that one mean and variance cover: a channel for BatchNorm, a row or a group for LayerNorm.
struct Group {
  int64_t first;
  int64_t step;
  int64_t count;
  /// So many neighbours lie at each step.
  int64_t run = 1;

  int64_t operator[](int64_t i) const { return first + i / run * step + i % run; }
  double mean(FunctionRef<double(int64_t)> of) const {
    double sum = 0;
    for (int64_t i = 0; i < count; ++i) sum += of((*this)[i]);
    return sum / static_cast<double>(count);
  }
};

/// The four norm primitives over one group.
class Norm {
 public:
  Norm(const NormAttrs& attrs, const Array& x, const Array& scale, const Array& bias, Group group)
      : attrs_(attrs), x_(x), scale_(scale), bias_(bias), group_(group) {
    mean = attrs.centered ? group.mean([&](int64_t at) { return x[at]; }) : 0;
    variance = group.mean([&](int64_t at) { return (x[at] - mean) * (x[at] - mean); });
  }

  void forward(const Array& residual, Array& y) const {
    for (int64_t i = 0; i < group_.count; ++i) {
      const int64_t at = group_[i];
      y[at] = activated(attrs_.activation, affine(at) + (residual ? residual[at] : 0));
    }
  }

  void backward(const Array& dy, const Array& residual, Arrays& results) const {
    const auto gated = [&](int64_t at) {
      const Activation& activation = attrs_.activation;
      return dy[at] * derivative(activation,
                                 activation.derivative_uses_result() ? activated(activation, affine(at)) : affine(at));
    };
    const double shift = attrs_.centered ? group_.mean([&](int64_t at) { return gated(at) * scale(at); }) : 0;
    const double stretch = group_.mean([&](int64_t at) { return gated(at) * scale(at) * normalized(at); });
    for (int64_t i = 0; i < group_.count; ++i) {
      const int64_t at = group_[i];
      results[0][at] = (gated(at) * scale(at) - shift - normalized(at) * stretch) / deviation();
      if (residual) results[0][at] += residual[at];
      results[1][channel(at)] += gated(at) * normalized(at);
      results[2][channel(at)] += gated(at);
    }
  }

  double mean;
  double variance;

 private:
  int64_t channel(int64_t at) const { return at % x_.shape().back(); }
  double deviation() const { return std::sqrt(variance + attrs_.epsilon); }
  double scale(int64_t at) const { return scale_ ? scale_[channel(at)] : 1; }
  double normalized(int64_t at) const { return (x_[at] - mean) / deviation(); }
  double affine(int64_t at) const { return normalized(at) * scale(at) + (bias_ ? bias_[channel(at)] : 0); }

  const NormAttrs& attrs_;
  const Array& x_;
  const Array& scale_;
  const Array& bias_;
  Group group_;
};

void run_norm(Op op, const NormAttrs& attrs, const Arrays& x, Arrays& y) {
  if (x[0].size() == 0) return;
  const Array none;
  const int64_t width = x[0].shape().back();
  const int64_t rows = x[0].size() / width;
  for (int64_t c = 0; c < width && op == Op::BatchNorm; ++c) {
    const Norm norm(attrs, x[0], x[1], x[2], {c, width, rows});
    norm.forward(x[3], y[0]);
    y[1][c] = norm.mean;
    y[2][c] = norm.variance;
  }
  for (int64_t c = 0; c < width && op == Op::BatchNormGrad; ++c) {
    Norm norm(attrs, x[1], x[2], x[3], {c, width, rows});
    norm.mean = x[4][c];
    norm.variance = x[5][c];
    norm.backward(x[0], none, y);
  }
  const int64_t pixels = attrs.groups > 0 ? rows / x[0].shape()[0] : 1;
  const int64_t groups = std::max<int64_t>(attrs.groups, 1);
  const int64_t run = width / groups;
  for (int64_t index = 0; index < rows / pixels * groups; ++index) {
    const Group group{index / groups * pixels * width + index % groups * run, width, pixels * run, run};
    if (op == Op::LayerNorm) Norm(attrs, x[0], x[1], x[2], group).forward(none, y[0]);
    if (op == Op::LayerNormGrad) Norm(attrs, x[1], x[2], none, group).backward(x[0], x[3], y);
  }
}

double log_sum_exp(const std::vector<double>& row) {
  const double top = *std::max_element(row.begin(), row.end());
  double sum = 0;
  for (const double value : row) sum += std::exp(value - top);
  return top + std::log(sum);
}

void run_softmax(bool log, const Array& x, Array& y) {
  std::vector<double> row(x.shape().back());
  for (int64_t first = 0; first < x.size(); first += x.shape().back()) {
    for (size_t i = 0; i < row.size(); ++i) row[i] = x[first + i];
    const double total = log_sum_exp(row);
    for (size_t i = 0; i < row.size(); ++i) y[first + i] = log ? row[i] - total : std::exp(row[i] - total);
  }
}

/// The position of the vector of one token and head, in an array of [B, tokens, H, width].
int64_t vector_at(const Array& x, int64_t batch, int64_t token, int64_t head) {
  return ((batch * x.shape()[1] + token) * x.shape()[2] + head) * x.shape()[3];
}

double dot(const Array& a, int64_t at_a, const Array& b, int64_t at_b) {
  double sum = 0;
  for (int64_t i = 0; i < a.shape()[3]; ++i) sum += a[at_a + i] * b[at_b + i];
  return sum;
}

void add_scaled(Array& to, int64_t at_to, double factor, const Array& from, int64_t at_from) {
  for (int64_t i = 0; i < to.shape()[3]; ++i) to[at_to + i] += factor * from[at_from + i];
}

void run_attention(bool backward, double scale, const Arrays& x, Arrays& y) {
  const Array* operands = &x[backward ? 1 : 0];
  const Array &q = operands[0], &k = operands[1], &v = operands[2], &mask = operands[3];
  for_each_index({q.shape()[0], q.shape()[2], q.shape()[1]}, [&](const Shape& row) {
    const int64_t b = row[0], h = row[1], s = row[2];
    const int64_t query = vector_at(q, b, s, h);
    std::vector<double> scores(k.shape()[1]);
    for (int64_t t = 0; t < scores.size(); ++t) {
      scores[t] = scale * dot(q, query, k, vector_at(k, b, t, h)) + (mask ? mask.at({b, h, s, t}).real : 0);
    }
    // Beside the lowest finite number, the logarithm of the sum would vanish.
    const double top = *std::max_element(scores.begin(), scores.end());
    if (backward && std::ranges::count(scores, -INFINITY) == std::ssize(scores)) return;
    for (double& score : scores) score -= top;
    const double total = log_sum_exp(scores);
    const int64_t result = vector_at(backward ? x[0] : y[0], b, s, h);
    if (!backward) y[1].at(row).real = top + total;
    for (int64_t t = 0; t < scores.size(); ++t) {
      const double weight = std::exp(scores[t] - total);
      const int64_t key = vector_at(k, b, t, h);
      const int64_t value = vector_at(v, b, t, h);
      if (!backward) {
        add_scaled(y[0], result, weight, v, value);
        continue;
      }
      const double dscore = scale * weight * (dot(x[0], result, v, value) - dot(x[0], result, x[5], result));
      add_scaled(y[0], query, dscore, k, key);
      add_scaled(y[1], key, dscore, q, query);
      add_scaled(y[2], value, weight, x[0], result);
    }
  });
}

}  // namespace

void run_layer(const Node& node, const Arrays& x, Arrays& y) {
  switch (node.op) {
    case Op::MatMul: run_matmul(x[0], x[1], y[0]); return finish_product(node.attrs<Epilogue>(), x, y);
    case Op::Conv:
    case Op::ConvInputGrad:
      run_conv(node.op, node.attrs<ConvAttrs>(), x[0], x[1], y[0]);
      return finish_product(node.attrs<ConvAttrs>().epilogue, x, y);
    case Op::ConvFilterGrad: return run_conv(node.op, node.attrs<ConvAttrs>(), x[0], x[1], y[0]);
    case Op::Pool:
      return for_each_pool_term(node.attrs<PoolAttrs>(), x[0], x[0].shape(), y[0].shape(),
                                [&](int64_t i, int64_t o, double weight) { y[0][o] += weight * x[0][i]; });
    case Op::PoolGrad:
      return for_each_pool_term(node.attrs<PoolAttrs>(), x[1], y[0].shape(), x[0].shape(),
                                [&](int64_t i, int64_t o, double weight) { y[0][i] += weight * x[0][o]; });
    case Op::Softmax: return run_softmax(node.attrs<SoftmaxAttrs>().log, x[0], y[0]);
    case Op::Attention:
    case Op::AttentionGrad:
      return run_attention(node.op == Op::AttentionGrad, node.attrs<AttentionAttrs>().scale, x, y);
    default: return run_norm(node.op, node.attrs<NormAttrs>(), x, y);
  }
}

}  // namespace burnish::testing::reference
