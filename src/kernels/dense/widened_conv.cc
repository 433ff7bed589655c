// A convolution that writes too few channels to fill a vector, as one whose channels are a block of neighbouring
// pixels. Its filters hold the real ones once for each pixel of the block, shifted, with zeros around them.
#include "kernels/activate.h"
#include "kernels/dense/block.h"
#include "kernels/dense/conv.h"

namespace burnish::kernels::dense {
namespace {

/// One axis of a pass, whose outputs are taken in blocks.
struct BlockedAxis {
  /// From block to block, the window moves by `steps` of the pass's own steps.
  BlockedAxis(const Window& window, ConvPass pass, int64_t steps, int64_t inputs, int64_t outputs)
      : original(window),
        transposed(pass == ConvPass::InputGrad),
        block(transposed ? steps * window.stride : steps),
        blocks(ceil_div(outputs, block)) {
    if (transposed) {
      const int64_t reach_back = window.size - 1 - window.pad_before;
      wide.pad_before = reach_back >= 0 ? reach_back / window.stride : -ceil_div(-reach_back, window.stride);
      wide.size = wide.pad_before + (block - 1 + window.pad_before) / window.stride + 1;
      wide.stride = steps;
    } else {
      wide = {window.size + (steps - 1) * window.stride, steps * window.stride, 1, window.pad_before};
    }
    wide.pad_after = std::max<int64_t>((blocks - 1) * wide.stride + wide.size - wide.pad_before - inputs, 0);
  }

  /// The tap of the real filter that joins a tap of the wide one to a place in the block, or -1.
  int64_t real_tap(int64_t wide_tap, int64_t place) const {
    const int64_t tap = transposed ? place + original.pad_before - (wide_tap - wide.pad_before) * original.stride
                                   : wide_tap - place * original.stride;
    return tap >= 0 && tap < original.size ? tap : -1;
  }

  Window original;
  bool transposed;
  int64_t block;
  int64_t blocks;
  Window wide;
};

struct Widening {
  Widening(const ConvShape& shape, ConvPass pass, int64_t steps)
      : batch(shape.batch),
        in(pass == ConvPass::Forward ? shape.x : shape.y),
        out(pass == ConvPass::Forward ? shape.y : shape.x),
        rows(shape.rows, pass, 1, in.height, out.height),
        columns(shape.columns, pass, steps, in.width, out.width) {}

  int64_t channels() const { return rows.block * columns.block * out.channels; }
  ConvShape shape() const { return {batch, in, {rows.blocks, columns.blocks, channels()}, 1, rows.wide, columns.wide}; }

  int64_t batch;
  ImageShape in;
  ImageShape out;
  BlockedAxis rows;
  BlockedAxis columns;
};

class WidenedConv final : public Gemm {
 public:
  WidenedConv(const Widening& widening, const GemmOptions& options)
      : pool_(options.pool),
        widening_(widening),
        shape_(widening.shape()),
        wide_(make_direct_conv(shape_, ConvPass::Forward, options)),
        filter_floats_(round_up(shape_.y.channels * shape_.x.channels * shape_.taps(), 16)),
        bias_floats_(round_up(shape_.y.channels, 16)),
        block_floats_(round_up(shape_.batch * shape_.y.height * shape_.y.width * shape_.y.channels, 16)) {}

  std::string name() const override { return "widened"; }
  int64_t scratch_floats() const override {
    return std::max(filter_floats_, bias_floats_ + block_floats_) + wide_->scratch_floats();
  }
  int64_t packed_floats() const override { return wide_->packed_floats(); }
  std::string packed_format() const override {
    std::string format = name() + wide_->packed_format();
    for (const BlockedAxis* axis : {&widening_.rows, &widening_.columns}) {
      const int64_t shift = axis->transposed ? axis->original.pad_before : -1;
      format += to_string(Shape{shift, axis->original.size, axis->original.stride, axis->block});
    }
    return format;
  }

  void pack(const float* b, float* packed, float* scratch) const override {
    const auto& [batch, in, out, rows, columns] = widening_;
    const int64_t real_taps = rows.original.size * columns.original.size;
    float* to = scratch;
    for (int64_t channel = 0; channel < shape_.y.channels; ++channel) {
      const int64_t output = channel % out.channels;
      const int64_t place = channel / out.channels;
      for (int64_t input = 0; input < in.channels; ++input) {
        const float* const filter =
            b + (rows.transposed ? input * out.channels + output : output * in.channels + input) * real_taps;
        for (int64_t i = 0; i < rows.wide.size; ++i) {
          const int64_t row = rows.real_tap(i, place / columns.block);
          for (int64_t j = 0; j < columns.wide.size; ++j) {
            const int64_t column = columns.real_tap(j, place % columns.block);
            *to++ = row < 0 || column < 0 ? 0 : filter[row * columns.original.size + column];
          }
        }
      }
    }
    wide_->pack(scratch, packed, scratch + filter_floats_);
  }

  void run(const float* a, const float* b, const Output& output, float* scratch) const override {
    const ImageShape& out = widening_.out;
    const int64_t channels = shape_.y.channels;
    for (int64_t i = 0; i < channels && output.bias != nullptr; ++i) scratch[i] = output.bias[i % out.channels];
    float* const blocks = scratch + bias_floats_;
    wide_->run(a, b, {blocks, channels, output.bias != nullptr ? scratch : nullptr}, blocks + block_floats_);

    // A signal is a single line, so the tasks are pieces of lines.
    const int64_t across = shape_.y.width;
    pool_.run_ranges(shape_.batch * out.height * across, 1024, [&](int64_t begin, int64_t end, int) {
      for (int64_t line = begin / across; line * across < end; ++line) {
        const int64_t first = line * across;
        write_line(blocks, line, {std::max<int64_t>(begin - first, 0), std::min(end - first, across)}, output);
      }
    });
  }

 private:
  /// Moves the pixels that some blocks have of one line of the image to their places, with the rest of the epilogue.
  void write_line(const float* blocks, int64_t line, Range part, const Output& output) const {
    const auto& [batch, in, out, rows, columns] = widening_;
    const int64_t y = line % out.height;
    const int64_t first_block = (line / out.height * rows.blocks + y / rows.block) * columns.blocks + part.begin;
    const float* from = blocks + first_block * shape_.y.channels + y % rows.block * columns.block * out.channels;
    const int64_t pixels = std::min(part.end * columns.block, out.width) - part.begin * columns.block;
    const Output to = output.at(line * out.width + part.begin * columns.block, 0);
    // Where pixels lie side by side, a run of them is treated as one.
    const bool is_dense = to.stride == out.channels && (to.residual == nullptr || to.residual_stride == out.channels);
    for (int64_t first = 0; first < pixels; first += columns.block, from += shape_.y.channels) {
      const int64_t count = std::min(columns.block, pixels - first);
      const int64_t floats = is_dense ? count * out.channels : out.channels;
      for (int64_t run = 0; run < (is_dense ? 1 : count); ++run) {
        const float* const sums = from + run * floats;
        float* const target = to.sum_target() + (first + run) * to.stride;
        if (to.residual == nullptr) {
          std::copy_n(sums, floats, target);
        } else {
          std::transform(sums, sums + floats, to.residual + (first + run) * to.residual_stride, target, std::plus());
        }
      }
    }
    const Patch patch = is_dense ? Patch{1, pixels * out.channels, to.stride} : Patch{pixels, out.channels, to.stride};
    if (to.clamps()) activate(to.activation, to.data, to.data, patch);
    finish(to, patch.rows, patch.columns);
  }

  ThreadPool& pool_;
  Widening widening_;
  ConvShape shape_;
  GemmPtr wide_;
  int64_t filter_floats_;
  int64_t bias_floats_;
  int64_t block_floats_;
};

}  // namespace

bool can_widen(const ConvShape& shape, ConvPass pass) {
  constexpr int64_t kLongestStride = 32;  // which bounds the size of the wide filters
  const auto fits = [](const Window& w) { return w.dilation == 1 && w.stride <= kLongestStride && w.pad_before >= 0; };
  return pass != ConvPass::FilterGrad && shape.groups == 1 && fits(shape.rows) && fits(shape.columns);
}

ConvShape widened_shape(const ConvShape& shape, ConvPass pass, int64_t steps) {
  return Widening(shape, pass, steps).shape();
}

GemmPtr make_widened_conv(const ConvShape& shape, ConvPass pass, int64_t steps, const GemmOptions& options) {
  return std::make_unique<WidenedConv>(Widening(shape, pass, steps), options);
}

}  // namespace burnish::kernels::dense
