#include "kernels/dense/indirection.h"

namespace burnish::kernels::dense {
namespace {

constexpr int64_t kFloatsPerWord = sizeof(int64_t) / sizeof(float);

std::vector<AxisPhase> axis_phases(const Window& window, int64_t outputs, ConvPass pass) {
  if (pass == ConvPass::Forward) {
    AxisPhase phase{0, 1, outputs, window.stride};
    for (int64_t k = 0; k < window.size; ++k) phase.taps.push_back({k, k * window.dilation - window.pad_before});
    return {phase};
  }
  std::vector<AxisPhase> phases;
  for (int64_t first = 0; first < std::min(window.stride, outputs); ++first) {
    phases.push_back({first, window.stride, ceil_div(outputs - first, window.stride), 1});
  }
  for (int64_t k = 0; k < window.size; ++k) {
    const int64_t reach = k * window.dilation - window.pad_before;
    const int64_t first = (reach % window.stride + window.stride) % window.stride;
    if (first < outputs) phases[first].taps.push_back({k, (first - reach) / window.stride});
  }
  return phases;
}

}  // namespace

Indirection::Indirection(const ConvShape& shape, ConvPass pass)
    : shape_(shape),
      in_(pass == ConvPass::Forward ? shape.x : shape.y),
      out_(pass == ConvPass::Forward ? shape.y : shape.x),
      row_phases_(axis_phases(shape.rows, out_.height, pass)),
      column_phases_(axis_phases(shape.columns, out_.width, pass)) {
  if (pass == ConvPass::Forward && shape.groups == 1 && shape.columns.dilation == 1 &&
      (in_.channels < 16 || !has_column_padding())) {
    merged_taps_ = shape.columns.size;
  }
  for (int64_t index = 0; index < phases(); ++index) max_taps_ = std::max(max_taps_, phase(index).taps());
  zeros_.resize(merged_taps_ * in_.channels);
}

int64_t Indirection::filter_index(const Phase& phase, int64_t tap) const {
  const size_t across = phase.columns.taps.size();
  return phase.rows.taps[tap / across].index * shape_.columns.size + phase.columns.taps[tap % across].index;
}

std::string Indirection::format() const {
  Shape order;
  for (const auto* phases : {&row_phases_, &column_phases_}) {
    for (const AxisPhase& phase : *phases) {
      for (const AxisPhase::Tap& tap : phase.taps) order.push_back(tap.index);
      order.push_back(-1);
    }
  }
  return to_string(order);
}

PrefetchRange Indirection::input_after(const Phase& phase, Range pixels, const float* image) const {
  const auto reached = [&](int64_t pixel) {
    const int64_t line = pixel / phase.columns.count;
    const int64_t y = (line % phase.rows.count + 1) * phase.rows.input_step + shape_.rows.span() / 2;
    return ((line / phase.rows.count * in_.height + y) * in_.width) * in_.channels;
  };
  const int64_t first = reached(pixels.end - 1);
  return {image + first, std::max<int64_t>(reached(pixels.end + pixels.size() - 1) - first, 0)};
}

PrefetchRange Indirection::output_after(Range pixels, const float* image, int64_t stride) const {
  return {image + pixels.end * stride, phases() == 1 && stride == out_.channels ? pixels.size() * stride : 0};
}

// The pointers, each row's place in the output, and the copies of edges.
int64_t Indirection::scratch_floats(int64_t rows) const {
  const int64_t edges = merged_taps_ > 1 && has_column_padding() ? max_taps_ * in_.channels : 0;
  return round_up(rows * ((max_taps_ / merged_taps_ + 1) * kFloatsPerWord + edges), 16);
}

OperandA Indirection::fill(const Phase& phase, Range pixels, const float* image, int64_t depth, Output& output,
                           float* scratch) const {
  const int64_t taps = phase.taps() / merged_taps_;
  auto* const indirection = reinterpret_cast<const float**>(scratch);
  auto* const index = reinterpret_cast<int64_t*>(scratch + pixels.size() * taps * kFloatsPerWord);
  float* edges = scratch + pixels.size() * (taps + 1) * kFloatsPerWord;
  const auto& [rows, columns] = phase;
  for (int64_t done = 0; done < pixels.size();) {
    const int64_t line = (pixels.begin + done) / columns.count;
    const int64_t first = (pixels.begin + done) % columns.count;
    const Range run{first, std::min(columns.count, first + pixels.size() - done)};
    const int64_t n = line / rows.count;
    const int64_t i = line % rows.count;
    const int64_t line_start = (n * out_.height + rows.first + i * rows.output_step) * out_.width + columns.first;
    for (int64_t j = run.begin; j < run.end && phases() > 1; ++j)
      index[done + j - first] = line_start + j * columns.output_step;

    const float** entries = indirection + done;
    for (const AxisPhase::Tap& row_tap : rows.taps) {
      const int64_t y = i * rows.input_step + row_tap.offset;
      for (size_t tap = 0; tap < columns.taps.size(); tap += merged_taps_, entries += pixels.size()) {
        if (y < 0 || y >= in_.height) {
          std::fill_n(entries, run.size(), zeros_.data());
        } else {
          edges = fill_run(image + (n * in_.height + y) * in_.width * in_.channels,
                           first * columns.input_step + columns.taps[tap].offset, columns.input_step, run.size(),
                           entries, edges);
        }
      }
    }
    done += run.size();
  }
  if (phases() > 1) {
    output.row_index = index;
  } else {
    output = output.at(pixels.begin, 0);
  }
  return {{}, pixels.size(), merged_taps_ * depth, taps, indirection};
}

/// Points `count` entries at pixels x, x + step, ... of a line. Returns what is left of the room for edges.
float* Indirection::fill_run(const float* line, int64_t x, int64_t step, int64_t count, const float** entries,
                             float* edges) const {
  const int64_t channels = in_.channels;
  const int64_t last_inside = in_.width - merged_taps_;
  for (int64_t j = 0; j < count; ++j, x += step) {
    for (; j < count && x >= 0 && x <= last_inside; ++j, x += step) entries[j] = line + x * channels;
    if (j == count) break;
    const Range inside{std::max<int64_t>(x, 0), std::min(x + merged_taps_, in_.width)};
    entries[j] = inside.size() > 0 ? edges : zeros_.data();
    if (inside.size() <= 0) continue;
    std::fill_n(edges, merged_taps_ * channels, 0.F);
    std::copy_n(line + inside.begin * channels, inside.size() * channels, edges + (inside.begin - x) * channels);
    edges += merged_taps_ * channels;
  }
  return edges;
}

}  // namespace burnish::kernels::dense
