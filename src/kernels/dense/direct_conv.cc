// Convolution and its input gradient as an indirect GEMM (IGEMM): the rows of A are lists of pointers to pixels.

#include "kernels/dense/bf16.h"
#include "kernels/dense/block.h"
#include "kernels/dense/conv.h"
#include "kernels/dense/filters.h"
#include "kernels/dense/indirection.h"
#include "kernels/dense/pack.h"
#include "kernels/dense/pairing.h"

namespace burnish::kernels::dense {
namespace {

class DirectConv : public Gemm {
 public:
  DirectConv(const ConvShape& shape, ConvPass pass, const GemmOptions& options)
      : pool_(options.pool), indirection_(shape, pass), filters_(shape, pass) {
    const int64_t max_depth = indirection_.max_taps() * filters_.inputs();
    const int64_t floats_per_row = std::min<int64_t>(max_depth, 512) + 128;
    block_limits_ = {.max_rows = std::clamp<int64_t>(cache_floats() / floats_per_row, 48, 192),
                     .max_panels = filters_.bundles() * filters_.panels().count()};
    bf16_ = options.bf16 && filters_.bundles() == 1 && bf16_pays_gathered(filters_.outputs(), max_depth);
    if (bf16_) block_limits_ = with_bf16_limits({}, filters_.panels());
    const int64_t phases = std::max<int64_t>(indirection_.phases(), 1);
    const ImageShape& out = indirection_.output();
    paired_ = !bf16_ && filters_.bundles() == 1 &&
              pairing_overhead(shape.batch * out.height * out.width / phases, filters_.outputs(),
                               filters_.taps() * filters_.inputs() / phases,
                               options.constant_weights) < options.pairing_budget;
    if (paired_) block_limits_ = with_pairing_limits(block_limits_, filters_.panels());
    const int64_t row_floats = paired_ ? balanced_row_stride(Balance::kMaxPiece) : bf16_ ? kBf16RowStride : 0;
    rows_offset_ = indirection_.scratch_floats(block_limits_.max_rows);
    worker_floats_ = rows_offset_ + block_limits_.max_rows * row_floats;
  }

  std::string name() const override { return bf16_ ? "direct bf16" : paired_ ? "direct paired" : "direct"; }
  int64_t scratch_floats() const override { return std::max(worker_floats_, filters_.piece_floats()) * pool_.size(); }
  int64_t packed_floats() const override {
    return for_each_phase([](const Phase&, int64_t) {});
  }
  std::string packed_format() const override { return name() + filters_.format() + indirection_.format(); }

  void pack(const float* b, float* packed, float* scratch) const override {
    filters_.for_each_piece(b, pool_, scratch, [&](int64_t bundle, int64_t panel, Range inputs, const float* rows) {
      const int64_t width = filters_.panels().width(panel);
      for_each_phase([&](const Phase& phase, int64_t offset) {
        auto* target = const_cast<float*>(weights(packed + offset, phase, bundle).at(inputs.begin, panel));
        for (int64_t tap = 0; tap < phase.taps(); ++tap, target += filters_.inputs() * width) {
          copy_matrix({rows + indirection_.filter_index(phase, tap) * width, filters_.taps() * width}, inputs.size(),
                      width, target, width);
        }
      });
    });
    for_each_phase([&](const Phase& phase, int64_t offset) {
      const OperandB matrix = weights(packed + offset, phase, 0);
      if (matrix.factors != nullptr) {
        pool_.run(Balance(matrix.panels, matrix.packed_rows).pieces(), [&](int64_t piece, int) {
          balance_piece(matrix, piece, Zeros::None, const_cast<float*>(matrix.factors));
        });
      }
      if (!matrix.bf16) return;
      pool_.run(matrix.panels.count(), [&](int64_t panel, int) {
        narrow_panel(packed + offset, matrix.panels, panel, phase.taps() * filters_.inputs());
      });
    });
  }

  void run(const float* a, const float* b, const Output& output, float* scratch) const override {
    for_each_phase([&](const Phase& phase, int64_t offset) {
      const int64_t pixels = indirection_.pixels(phase);
      const int64_t panels = filters_.bundles() * filters_.panels().count();
      const double work = static_cast<double>(std::max(pixels, TileShape::kMr)) * filters_.bundles() *
                          filters_.panels().padded_columns() * (phase.taps() * filters_.inputs() + 8);
      const Grid grid({1, pixels, panels, indirection_.output().channels, block_limits_.max_rows,
                       block_limits_.max_panels, block_limits_.min_panels},
                      wanted_tasks(work, pool_.size()), pool_.size());
      grid.run(pool_, [&](const Grid::Block& block, int worker) {
        run_block(phase, block, a, b + offset, output, scratch + worker * worker_floats_);
      });
    });
  }

 private:
  /// Visits each with the offset of its packed filters, and returns the size of all.
  int64_t for_each_phase(FunctionRef<void(const Phase&, int64_t offset)> visit) const {
    int64_t offset = 0;
    for (int64_t index = 0; index < indirection_.phases(); ++index) {
      const Phase phase = indirection_.phase(index);
      visit(phase, offset);
      offset += filters_.bundles() * matrix_floats(phase) +
                (paired_ ? Balance(filters_.panels(), packed_rows(phase)).floats() : 0);
    }
    return offset;
  }

  int64_t packed_rows(const Phase& phase) const { return round_up(phase.taps() * filters_.inputs(), bf16_ ? 2 : 1); }
  int64_t matrix_floats(const Phase& phase) const { return packed_rows(phase) * filters_.panels().padded_columns(); }

  OperandB weights(const float* packed, const Phase& phase, int64_t bundle) const {
    return {.data = packed + bundle * matrix_floats(phase),
            .panels = filters_.panels(),
            .packed_rows = packed_rows(phase),
            .bf16 = bf16_ && phase.taps() > 0,
            .factors = paired_ && phase.taps() > 0 ? packed + matrix_floats(phase) : nullptr};
  }

  void run_block(const Phase& phase, const Grid::Block& block, const float* image, const float* packed, Output output,
                 float* own) const {
    OperandA a = indirection_.fill(phase, block.rows, image, filters_.inputs(), output, own);
    const int64_t count = filters_.panels().count();
    for (int64_t bundle = block.panels.begin / count; bundle * count < block.panels.end; ++bundle) {
      const Range panels{std::max<int64_t>(block.panels.begin - bundle * count, 0),
                         std::min(block.panels.end - bundle * count, count)};
      a.indirection_offset = bundle * filters_.inputs();
      multiply(a, weights(packed, phase, bundle), panels, output.at(0, bundle * filters_.outputs()), {},
               own + rows_offset_);
    }
  }

  ThreadPool& pool_;
  Indirection indirection_;
  Filters filters_;
  bool bf16_ = false;
  bool paired_ = false;
  Grid::Shape block_limits_;
  /// Of the narrowed or balanced rows of A.
  int64_t rows_offset_;
  int64_t worker_floats_;
};

}  // namespace

GemmPtr make_direct_conv(const ConvShape& shape, ConvPass pass, const GemmOptions& options) {
  return std::make_unique<DirectConv>(shape, pass, options);
}

}  // namespace burnish::kernels::dense
