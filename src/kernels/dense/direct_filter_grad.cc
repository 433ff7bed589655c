// The filters' gradient as dyᵀ times the windows of x, a row for each pixel of dy.
#include "kernels/dense/blocked_gemm.h"
#include "kernels/dense/conv.h"
#include "kernels/dense/filters.h"
#include "kernels/dense/pack.h"

namespace burnish::kernels::dense {
namespace {

class DirectFilterGrad : public Gemm {
 public:
  DirectFilterGrad(const ConvShape& shape, const GemmOptions& options)
      : shape_(shape),
        pool_(options.pool),
        filters_(shape, ConvPass::FilterGrad),
        window_floats_(filters_.partial_row_floats()),
        paired_(shape.groups == 1 &&
                pairing_overhead(filters_.outputs(), window_floats_, shape.batch * shape.y.height * shape.y.width,
                                 false) < options.pairing_budget),
        gemm_({filters_.bundles(), filters_.outputs(), window_floats_, shape.batch * shape.y.height * shape.y.width,
               false, BlockedGemm::Packing::Gathered, false, paired_},
              pool_) {}

  std::string name() const override { return paired_ ? "direct paired" : "direct"; }
  int64_t scratch_floats() const override { return gemm_.scratch_floats() + filters_.partial_floats(); }

  void run(const float* dy, const float* x, const Output& output, float* scratch) const override {
    float* const partial = scratch + gemm_.scratch_floats();
    const auto operands = [&](int64_t bundle) {
      const int64_t first = bundle * filters_.outputs();
      return BlockedGemm::Operands{
          {dy + first, 1, shape_.y.channels}, {}, {partial + first * window_floats_, window_floats_}};
    };
    const auto gather_windows = [&](int64_t bundle, Range pixels, Range columns, float* target, int64_t stride) {
      columns.end = std::min(columns.end, filters_.taps() * filters_.inputs());
      gather(x + bundle * filters_.inputs(), pixels, columns, target, stride);
    };
    const BlockedGemm::Gather gather_ref = gather_windows;
    gemm_.run(operands, scratch, &gather_ref);
    filters_.write_gradient(partial, 1, pool_, output.data);
  }

 private:
  /// Writes `columns` of the windows, which are ordered [tap][input], one line of dy at a time.
  void gather(const float* x, Range pixels, Range columns, float* target, int64_t stride) const {
    const int64_t inputs = filters_.inputs();
    const int64_t lanes = filters_.panels().lanes();
    const Window& across = shape_.columns;
    // Where the pixels under a row of the filter follow each other, they are copied as one.
    const int64_t merged = filters_.bundles() == 1 && across.dilation == 1 ? across.size : 1;
    if (columns.size() % lanes != 0) {
      static constexpr float kZero = 0;
      copy_matrix({&kZero, 0}, pixels.size(), 1, target + columns.size() / lanes * lanes, stride, true);
    }
    for (int64_t pixel = pixels.begin; pixel < pixels.end;) {
      const int64_t line = pixel / shape_.y.width;
      const int64_t first = pixel % shape_.y.width;
      const int64_t count = std::min(shape_.y.width - first, pixels.end - pixel);
      for (int64_t column = columns.begin; column < columns.end;) {
        const int64_t tap = column / (merged * inputs) * merged;
        const Range part{column - tap * inputs, std::min(merged * inputs, columns.end - tap * inputs)};
        const int64_t y = line % shape_.y.height * shape_.rows.stride + tap / across.size * shape_.rows.dilation -
                          shape_.rows.pad_before;
        const bool is_inside = y >= 0 && y < shape_.x.height;
        const int64_t start = (line / shape_.y.height * shape_.x.height + y) * shape_.x.width * shape_.x.channels;
        // Later parts overwrite the padding of earlier ones, so it needs only room.
        const bool pad = column - columns.begin + round_up(part.size(), lanes) <= stride;
        gather_run(is_inside ? x + start : nullptr,
                   first * across.stride + tap % across.size * across.dilation - across.pad_before, count, merged, part,
                   {target + column - columns.begin, stride}, pad);
        column += part.size();
      }
      target += count * stride;
      pixel += count;
    }
  }

  /// For `count` windows from pixel `x` of a line on, copies `part` of the floats of `merged` pixels.
  void gather_run(const float* line, int64_t x, int64_t count, int64_t merged, Range part, const Output& target,
                  bool pad) const {
    const int64_t step = shape_.columns.stride;
    const int64_t channels = shape_.x.channels;
    const int64_t room = shape_.x.width - merged - x;
    const int64_t first_whole = x >= 0 ? 0 : std::min(count, ceil_div(-x, step));
    const int64_t end_whole = line == nullptr || room < 0 ? 0 : std::min(count, room / step + 1);
    for (int64_t i = 0; i < count; ++i) {
      float* const row = target.data + i * target.stride;
      const int64_t start = (x + i * step) * channels + part.begin;
      if (i == first_whole && i < end_whole) {
        copy_matrix({line + start, step * channels}, end_whole - i, part.size(), row, target.stride, pad);
        i = end_whole - 1;
        continue;
      }
      std::fill_n(row, part.size(), 0.F);
      const Range inside{std::max<int64_t>(start, 0), std::min(start + part.size(), shape_.x.width * channels)};
      if (line != nullptr && merged > 1 && inside.size() > 0) {
        std::copy_n(line + inside.begin, inside.size(), row + inside.begin - start);
      }
    }
  }

  ConvShape shape_;
  ThreadPool& pool_;
  Filters filters_;
  int64_t window_floats_;
  bool paired_;
  BlockedGemm gemm_;
};

}  // namespace

GemmPtr make_direct_filter_grad(const ConvShape& shape, const GemmOptions& options) {
  return std::make_unique<DirectFilterGrad>(shape, options);
}

}  // namespace burnish::kernels::dense
