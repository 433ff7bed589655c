// All three passes of a convolution with narrow groups, by the diagonals of their filters.
#include <bit>

#include "kernels/dense/block.h"
#include "kernels/dense/conv.h"
#include "kernels/dense/indirection.h"
#include "kernels/dense/narrow_groups.h"
#include "kernels/dense/pack.h"

namespace burnish::kernels::dense {
namespace {

// A block's pixels are read once for each vector of channels, and should stay in the cache meanwhile.
constexpr int64_t kNarrowBlockRows = 96;

class NarrowPass : public Gemm {
 public:
  NarrowPass(const ConvShape& shape, ConvPass pass, ThreadPool& pool)
      : pool_(pool),
        indirection_(shape, pass),
        channels_(shape.x.channels),
        size_(channels_ / shape.groups),
        taps_(shape.taps()),
        lanes_(tile_shape().lanes),
        vectors_(ceil_div(channels_, lanes_)),
        worker_floats_(indirection_.scratch_floats(kNarrowBlockRows)) {}

  std::string name() const override { return "narrow"; }

 protected:
  /// Of the diagonals of one vector of channels, for one tap.
  int64_t tap_floats() const { return size_ * lanes_; }
  int64_t wanted(int64_t pixels, int64_t taps) const {
    return wanted_tasks(static_cast<double>(pixels) * vectors_ * tap_floats() * (taps + 2), pool_.size());
  }
  /// The place in its group that is `by` after a channel's own.
  int64_t shifted(int64_t channel, int64_t by) const { return (channel + by) & (size_ - 1); }
  /// Where the filters have the first tap from one place in a channel's group to another.
  int64_t filter_offset(int64_t channel, int64_t from, int64_t to) const {
    return (((channel & -size_) + to) * size_ + from) * taps_;
  }

  /// Calls `visit(groups, vector)` for some vectors of a block's pixels. `result` has a row for each pixel of the
  /// output.
  template <typename Visit>
  void for_each_vector_of(const Phase& phase, const Grid::Block& block, OperandA a, const float* image, Matrix result,
                          const Visit& visit) const {
    const bool has_whole_pixels = block.panels.size() == vectors_;
    const PrefetchRange input =
        has_whole_pixels ? indirection_.input_after(phase, block.rows, image) : PrefetchRange{image};
    const PrefetchRange output =
        has_whole_pixels ? indirection_.output_after(block.rows, result.data, result.row_stride) : input;
    for (int64_t vector = block.panels.begin; vector < block.panels.end; ++vector) {
      a.indirection_offset = vector * lanes_;
      a.depth = std::min(lanes_, channels_ - vector * lanes_);
      visit(NarrowGroups{a, size_, input.part(vectors_, vector), output.part(vectors_, vector)}, vector);
    }
  }

  ThreadPool& pool_;
  Indirection indirection_;
  int64_t channels_;
  int64_t size_;
  int64_t taps_;
  int64_t lanes_;
  int64_t vectors_;
  int64_t worker_floats_;
};

/// The packed filters are [vector][tap, through all phases][diagonal][lane].
class NarrowConv final : public NarrowPass {
 public:
  NarrowConv(const ConvShape& shape, ConvPass pass, ThreadPool& pool)
      : NarrowPass(shape, pass, pool), transposed_(pass == ConvPass::InputGrad) {}

  int64_t scratch_floats() const override { return worker_floats_ * pool_.size(); }
  int64_t packed_floats() const override { return vectors_ * taps_ * tap_floats(); }
  std::string packed_format() const override {
    return name() + to_string(Shape{transposed_, lanes_}) + indirection_.format();
  }

  void pack(const float* b, float* packed, float* /*scratch*/) const override {
    Shape order;
    for (int64_t index = 0; index < indirection_.phases(); ++index) {
      const Phase phase = indirection_.phase(index);
      for (int64_t tap = 0; tap < phase.taps(); ++tap) order.push_back(indirection_.filter_index(phase, tap));
    }
    pool_.run_ranges(vectors_, 4, [&](int64_t begin, int64_t end, int) {
      std::fill(packed + begin * taps_ * tap_floats(), packed + end * taps_ * tap_floats(), 0.F);
      for (int64_t channel = begin * lanes_; channel < std::min(end * lanes_, channels_); ++channel) {
        float* const lane = packed + channel / lanes_ * taps_ * tap_floats() + channel % lanes_;
        for (int64_t k = 0; k < size_; ++k) {
          const int64_t read = shifted(channel, 0);
          const int64_t written = shifted(channel, -k);
          const float* const filter =
              b + (transposed_ ? filter_offset(channel, written, read) : filter_offset(channel, read, written));
          for (size_t tap = 0; tap < order.size(); ++tap) lane[tap * tap_floats() + k * lanes_] = filter[order[tap]];
        }
      }
    });
  }

  void run(const float* a, const float* b, const Output& output, float* scratch) const override {
    for (int64_t index = 0; index < indirection_.phases(); ++index) {
      const Phase phase = indirection_.phase(index);
      const int64_t pixels = indirection_.pixels(phase);
      // Each block fills an indirection buffer, which several vectors must share.
      const Grid grid({1, pixels, vectors_, channels_, kNarrowBlockRows, vectors_, 4, 24}, wanted(pixels, phase.taps()),
                      pool_.size());
      grid.run(pool_, [&](const Grid::Block& block, int worker) {
        Output own = output;
        const OperandA rows = indirection_.fill(phase, block.rows, a, lanes_, own, scratch + worker * worker_floats_);
        for_each_vector_of(
            phase, block, rows, a, {output.data, output.stride}, [&](const NarrowGroups& groups, int64_t vector) {
              convolve_narrow_groups(groups, b + vector * taps_ * tap_floats(), own.at(0, vector * lanes_));
            });
        if (!own.needs_finish()) return;
        const int64_t first = block.panels.begin * lanes_;
        finish(own.at(0, first), rows.rows, std::min(block.panels.end * lanes_, channels_) - first);
      });
      b += phase.taps() * tap_floats();
    }
  }

 private:
  bool transposed_;
};

/// The pixels are cut into splits, each with a gradient of its own, and those are added in a fixed order.
class NarrowFilterGrad final : public NarrowPass {
 public:
  NarrowFilterGrad(const ConvShape& shape, ThreadPool& pool)
      : NarrowPass(shape, ConvPass::Forward, pool),
        pixels_(indirection_.pixels(indirection_.phase(0))),
        splits_(std::clamp<int64_t>(pixels_ / (2 * kNarrowBlockRows), 1, wanted(pixels_, taps_))),
        shares_(std::min(ceil_div(pool.size(), splits_), vectors_)) {}

  int64_t scratch_floats() const override { return worker_floats_ * pool_.size() + splits_ * split_floats(); }

  void run(const float* dy, const float* x, const Output& output, float* scratch) const override {
    float* const partial = scratch + worker_floats_ * pool_.size();
    pool_.run(splits_ * shares_, [&](int64_t task, int worker) {
      add_split(even_part(pixels_, splits_, task / shares_), even_part(vectors_, shares_, task % shares_), dy, x,
                partial + task / shares_ * split_floats(), scratch + worker * worker_floats_);
    });
    pool_.run_ranges(vectors_, 4, [&](int64_t begin, int64_t end, int) {
      add_parts(partial + begin * taps_ * tap_floats(), (end - begin) * taps_ * tap_floats(), splits_, split_floats());
      for (int64_t channel = begin * lanes_; channel < std::min(end * lanes_, channels_); ++channel) {
        const float* const lane = partial + channel / lanes_ * taps_ * tap_floats() + channel % lanes_;
        for (int64_t k = 0; k < size_; ++k) {
          float* const filter = output.data + filter_offset(channel, shifted(channel, 0), shifted(channel, k));
          for (int64_t tap = 0; tap < taps_; ++tap) filter[tap] = lane[tap * tap_floats() + k * lanes_];
        }
      }
    });
  }

 private:
  int64_t split_floats() const { return vectors_ * taps_ * tap_floats(); }

  void add_split(Range pixels, Range vectors, const float* dy, const float* x, float* gradient, float* own) const {
    const int64_t vector_floats = taps_ * tap_floats();
    std::fill(gradient + vectors.begin * vector_floats, gradient + vectors.end * vector_floats, 0.F);
    for (int64_t first = pixels.begin; first < pixels.end; first += kNarrowBlockRows) {
      Output unused;
      const Phase phase = indirection_.phase(0);
      const Grid::Block block{0, {first, std::min(first + kNarrowBlockRows, pixels.end)}, vectors};
      const OperandA rows = indirection_.fill(phase, block.rows, x, lanes_, unused, own);
      for_each_vector_of(phase, block, rows, x, {dy, channels_}, [&](const NarrowGroups& groups, int64_t vector) {
        add_narrow_filter_grads(groups, {dy + first * channels_ + vector * lanes_, channels_},
                                gradient + vector * vector_floats);
      });
    }
  }

  int64_t pixels_;
  int64_t splits_;
  /// Where the splits are too few for the threads, they also share out the channels.
  int64_t shares_;
};

}  // namespace

bool has_narrow_groups(const ConvShape& shape) {
  const int64_t size = shape.x.channels / shape.groups;
  return shape.groups > 1 && shape.x.channels == shape.y.channels && size > 1 && size < tile_shape().lanes &&
         std::has_single_bit(static_cast<uint64_t>(size));
}

GemmPtr make_narrow_conv(const ConvShape& shape, ConvPass pass, const GemmOptions& options) {
  if (pass == ConvPass::FilterGrad) return std::make_unique<NarrowFilterGrad>(shape, options.pool);
  return std::make_unique<NarrowConv>(shape, pass, options.pool);
}

}  // namespace burnish::kernels::dense
