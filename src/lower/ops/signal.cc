// Fourier transforms, and the tables that go with them.
#include <cmath>
#include <numbers>

#include "lower/arrays.h"
#include "lower/fourier.h"
#include "lower/operator.h"

namespace burnish::lower {
namespace {

/// ONNX keeps the parts on a last axis.
Complex to_complex(Value x) {
  require(is_float(x.dtype()) && (x.dim(-1) == 1 || x.dim(-1) == 2),
          "its signal must be float, with a last axis of 1 or 2");
  return {entry(x, -1, 0), x.dim(-1) == 2 ? entry(x, -1, 1) : Value()};
}

Value from_complex(Complex x) { return stack({x.real, x.imaginary}, -1); }

int64_t checked_length(int64_t length, std::string_view what) {
  require(length >= 1, "its {} must be at least 1, not {}", what, length);
  check_table_size(length);
  return length;
}

/// The bins that a one-sided spectrum leaves out mirror those that it has, and add as much to the real signal.
Value real_signal(Complex spectrum, int64_t length) {
  std::vector<double> shares(length / 2 + 1, 2.0 / static_cast<double>(length));
  shares.front() /= 2;
  if (length % 2 == 0) shares.back() /= 2;
  const Value share = table(spectrum.real.graph(), spectrum.real.dtype(), {std::ssize(shares)}, shares);
  const auto [real, imaginary] = with_length(spectrum, std::ssize(shares));
  const Complex weighted{real * share, imaginary ? imaginary * share : Value()};
  return fourier_transform(with_length(weighted, length), 1, length).real;
}

Value lower_dft(const Context& node) {
  const Value x = node.input(0);
  const int64_t given_axis =
      node.has_input(2) ? node.host_integer(2) : node.integer("axis", node.opset() < 20 ? 1 : -2);
  const int64_t axis = normalize_axis(given_axis, x.rank());
  require(axis < x.rank() - 1, "its axis cannot be the last, which holds the real and imaginary parts");
  const bool inverse = node.flag("inverse");
  const bool onesided = node.flag("onesided");
  const int64_t natural = inverse && onesided ? 2 * (x.dim(axis) - 1) : x.dim(axis);
  const int64_t length = checked_length(node.has_input(1) ? node.host_integer(1) : natural, "length");

  const Complex signal = to_complex(move_axis(x, axis, -2));
  if (inverse && onesided) return move_axis(unsqueeze(real_signal(signal, length), -1), -2, axis);
  const int64_t bins = onesided ? length / 2 + 1 : length;
  const Value y = from_complex(fourier_transform(with_length(signal, length), inverse ? 1 : -1, bins));
  return move_axis(inverse ? y / static_cast<double>(length) : y, -2, axis);
}

Value lower_stft(const Context& node) {
  // PyTorch's exporter leaves out the last axis of a real signal.
  const Value x = node.input(0).rank() == 2 ? unsqueeze(node.input(0), -1) : node.input(0, 3);
  const Value window = node.has_input(2) ? node.input(2, 1) : Value();
  const int64_t step = checked_length(node.host_integer(1), "frame step");
  const int64_t natural = window ? window.size() : x.dim(1);
  const int64_t length = checked_length(node.has_input(3) ? node.host_integer(3) : natural, "frame length");
  require(!window || window.size() == length, "its window must be as long as a frame");
  require(length <= x.dim(1), "its signal is shorter than one frame of {}", length);

  const Dims frames = {(x.dim(1) - length) / step + 1, length};
  const Value samples = positions(x.graph(), frames, 0) * static_cast<double>(step) + positions(x.graph(), frames, 1);
  const Value framed = gather(x, samples, 1);
  const Complex signal = to_complex(window ? framed * unsqueeze(window, -1) : framed);
  return from_complex(fourier_transform(signal, -1, node.flag("onesided", true) ? length / 2 + 1 : length));
}

ElementType table_type(const NodeInfo& node, size_t /*output*/) {
  return type_attribute(node, "output_datatype", ElementType::Float32);
}

Value output_table(const Context& node, const Shape& shape, const std::vector<double>& numbers) {
  return table(node.graph(), working_type(table_type(node, 0)), shape, numbers);
}

/// a - b·cos(angle) + c·cos(2·angle), over one turn.
Value cosine_window(const Context& node, double a, double b, double c) {
  const int64_t size = node.host_integer(0);
  check_table_size(size);
  const auto period = static_cast<double>(std::max<int64_t>(node.flag("periodic", true) ? size : size - 1, 1));
  std::vector<double> window(size);
  for (int64_t i = 0; i < size; ++i) {
    const double angle = 2 * std::numbers::pi * static_cast<double>(i) / period;
    window[i] = a - b * std::cos(angle) + c * std::cos(2 * angle);
  }
  return output_table(node, {size}, window);
}

Value lower_hann_window(const Context& node) { return cosine_window(node, 0.5, 0.5, 0); }
Value lower_blackman_window(const Context& node) { return cosine_window(node, 0.42, 0.5, 0.08); }

Value lower_hamming_window(const Context& node) {
  if (node.opset() < 29) return cosine_window(node, 25.0 / 46, 21.0 / 46, 0);
  return cosine_window(node, node.real("alpha", 0.54F), node.real("beta", 0.46F), 0);
}

Value lower_mel_weight_matrix(const Context& node) {
  const int64_t bands = checked_length(node.host_integer(0), "count of bands");
  const int64_t length = checked_length(node.host_integer(1), "DFT length");
  const auto rate = static_cast<double>(checked_length(node.host_integer(2), "sample rate"));
  const int64_t bins = length / 2 + 1;
  check_table_size(bins * bands);
  const auto to_mel = [](double hertz) { return 2595 * std::log10(1 + hertz / 700); };
  const double low = to_mel(node.host_real(3));
  const double step = (to_mel(node.host_real(4)) - low) / static_cast<double>(bands + 2);
  std::vector<int64_t> edges;
  for (int64_t i = 0; i < bands + 2; ++i) {
    const double hertz = 700 * (std::pow(10, (low + step * static_cast<double>(i)) / 2595) - 1);
    const double bin = std::floor(static_cast<double>(length + 1) * hertz / rate);
    require(step >= 0 && bin >= 0 && bin < bins, "its edges must rise from 0 to half the sample rate at most");
    edges.push_back(static_cast<int64_t>(bin));
  }

  // Each band is a triangle that peaks at its middle edge.
  std::vector<double> weights(bins * bands);
  for (int64_t band = 0; band < bands; ++band) {
    const int64_t peak = edges[band + 1];
    weights[peak * bands + band] = 1;
    for (int64_t bin = edges[band] + 1; bin < edges[band + 2]; ++bin) {
      const int64_t foot = edges[bin <= peak ? band : band + 2];
      weights[bin * bands + band] = static_cast<double>(bin - foot) / static_cast<double>(peak - foot);
    }
  }
  return output_table(node, {bins, bands}, weights);
}

constexpr Traits kTable{.types = table_type, .settings = inputs_at(0, 1, 2, 3, 4), .differentiable = false};

const Family kSignalFamily("Signals", {
                                          {"DFT", lower_dft},
                                          {"STFT", lower_stft, {.settings = inputs_at(2)}},
                                          {"HannWindow", lower_hann_window, kTable},
                                          {"HammingWindow", lower_hamming_window, kTable},
                                          {"BlackmanWindow", lower_blackman_window, kTable},
                                          {"MelWeightMatrix", lower_mel_weight_matrix, kTable},
                                      });

}  // namespace
}  // namespace burnish::lower
