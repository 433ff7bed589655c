// Convolution and its input gradient as an indirect GEMM (IGEMM): the rows of A are lists of pointers to pixels.

#include "kernels/dense/bf16.h"
#include "kernels/dense/block.h"
#include "kernels/dense/conv.h"
#include "kernels/dense/filters.h"
#include "kernels/dense/pack.h"
#include "kernels/dense/pairing.h"

namespace burnish::kernels::dense {
namespace {

/// Along one axis: the outputs first, first + output_step, ..., of which the j-th reads the inputs
/// j·input_step + offset. The forward pass has one phase; a gradient has one for each remainder of the stride.
struct AxisPhase {
  struct Tap {
    int64_t index;
    int64_t offset;
  };
  int64_t first;
  int64_t output_step;
  int64_t count;
  int64_t input_step;
  std::vector<Tap> taps;
};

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

class DirectConv : public Gemm {
 public:
  DirectConv(const ConvShape& shape, ConvPass pass, const GemmOptions& options)
      : shape_(shape),
        pass_(pass),
        pool_(options.pool),
        in_(pass == ConvPass::Forward ? shape.x : shape.y),
        out_(pass == ConvPass::Forward ? shape.y : shape.x),
        filters_(shape, pass),
        row_phases_(axis_phases(shape.rows, out_.height, pass)),
        column_phases_(axis_phases(shape.columns, out_.width, pass)),
        merged_taps_(merges_taps() ? shape.columns.size : 1),
        zeros_(merged_taps_ * in_.channels) {
    int64_t max_taps = 0;
    for_each_phase([&](const Phase& phase) { max_taps = std::max(max_taps, phase.taps()); });
    const int64_t floats_per_row = std::min<int64_t>(max_taps * filters_.inputs(), 512) + 128;
    block_limits_ = {.max_rows = std::clamp<int64_t>(cache_floats() / floats_per_row, 48, 192),
                     .max_panels = filters_.bundles() * filters_.panels().count()};
    bf16_ = options.bf16 && filters_.bundles() == 1 && bf16_pays(filters_.outputs(), max_taps * filters_.inputs()) &&
            (filters_.inputs() % 2 == 0 || pass == ConvPass::Forward);
    if (bf16_) block_limits_ = with_bf16_limits({}, filters_.panels());
    const int64_t phases = row_phases_.size() * column_phases_.size();
    paired_ = options.pairs && !bf16_ && filters_.bundles() == 1 &&
              pairing_pays(shape.batch * out_.height * out_.width / phases, filters_.outputs(),
                           filters_.taps() * filters_.inputs() / phases, options.constant_weights);
    if (paired_) block_limits_ = with_pairing_limits(block_limits_, filters_.panels());
    const int64_t max_rows = block_limits_.max_rows;
    constexpr int64_t kFloatsPerWord = sizeof(int64_t) / sizeof(float);
    ScratchLayout own;
    own.reserve(max_rows * max_taps / merged_taps_ * kFloatsPerWord);
    index_offset_ = own.reserve(max_rows * kFloatsPerWord);
    edge_offset_ = own.reserve(merged_taps_ > 1 && has_column_padding() ? max_rows * max_taps * in_.channels : 0);
    rows_offset_ = own.reserve(max_rows * (bf16_     ? kBf16RowStride
                                           : paired_ ? balanced_row_stride(Balance::kMaxPiece)
                                                     : 0));
    worker_floats_ = own.size();
  }

  std::string name() const override { return bf16_ ? "direct bf16" : paired_ ? "direct paired" : "direct"; }
  int64_t scratch_floats() const override { return std::max(worker_floats_, filters_.piece_floats()) * pool_.size(); }
  int64_t packed_floats() const override {
    int64_t floats = 0;
    for_each_phase([&](const Phase& phase) { floats += filters_.bundles() * matrix_floats(phase); });
    return floats;
  }

  std::string packed_format() const override {
    Shape order;
    for (const auto* phases : {&row_phases_, &column_phases_}) {
      for (const AxisPhase& phase : *phases) {
        for (const AxisPhase::Tap& tap : phase.taps) order.push_back(tap.index);
        order.push_back(-1);
      }
    }
    return name() + filters_.format() + to_string(order);
  }

  void pack(const float* b, float* packed, float* scratch) const override {
    filters_.for_each_piece(b, pool_, scratch, [&](int64_t bundle, int64_t panel, Range inputs, const float* rows) {
      const int64_t width = filters_.panels().width(panel);
      for_each_phase([&](const Phase& phase) {
        auto* target = const_cast<float*>(weights(packed, phase, bundle).at(inputs.begin, panel));
        for (const AxisPhase::Tap& row : phase.rows.taps) {
          for (const AxisPhase::Tap& column : phase.columns.taps) {
            const float* source = rows + (row.index * shape_.columns.size + column.index) * width;
            copy_matrix({source, filters_.taps() * width}, inputs.size(), width, target, width);
            target += filters_.inputs() * width;
          }
        }
      });
    });
    for_each_phase([&](const Phase& phase) {
      const OperandB matrix = weights(packed, phase, 0);
      if (matrix.factors == nullptr) return;
      pool_.run(Balance(matrix.panels, matrix.packed_rows).pieces(), [&](int64_t piece, int) {
        balance_piece(matrix, piece, Zeros::None, const_cast<float*>(matrix.factors));
      });
    });
    if (!bf16_) return;
    pool_.run(filters_.panels().count(), [&](int64_t panel, int) {
      for_each_phase([&](const Phase& phase) {
        narrow_panel(packed + phase.offset, filters_.panels(), panel, phase.taps() * filters_.inputs());
      });
    });
  }

  void run(const float* a, const float* b, const Output& output, float* scratch) const override {
    for_each_phase([&](const Phase& phase) {
      const int64_t pixels = shape_.batch * phase.rows.count * phase.columns.count;
      const int64_t panels = filters_.bundles() * filters_.panels().count();
      const double work = static_cast<double>(std::max(pixels, TileShape::kMr)) * filters_.bundles() *
                          filters_.panels().padded_columns() * (phase.taps() * filters_.inputs() + 8);
      const Grid grid({1, pixels, panels, out_.channels, block_limits_.max_rows, block_limits_.max_panels,
                       block_limits_.min_panels},
                      wanted_tasks(work, pool_.size()), pool_.size());
      grid.run(pool_, [&](const Grid::Block& block, int worker) {
        run_block(phase, block, a, b, output, scratch + worker * worker_floats_);
      });
    });
  }

 private:
  struct Phase {
    const AxisPhase& rows;
    const AxisPhase& columns;
    /// Of its packed filters.
    int64_t offset;

    int64_t taps() const { return static_cast<int64_t>(rows.taps.size() * columns.taps.size()); }
  };

  /// Whether the pixels that a phase writes lie apart.
  bool is_strided() const { return row_phases_.size() * column_phases_.size() > 1; }
  bool has_column_padding() const { return shape_.columns.pad_before > 0 || shape_.columns.pad_after > 0; }

  /// A row of the filter can count as one tap where its pixels are adjacent in memory. At the image's edges they must
  /// be copied for that.
  bool merges_taps() const {
    return pass_ == ConvPass::Forward && shape_.groups == 1 && shape_.columns.dilation == 1 &&
           (in_.channels < 16 || !has_column_padding());
  }

  void for_each_phase(FunctionRef<void(const Phase&)> visit) const {
    int64_t offset = 0;
    for (const AxisPhase& rows : row_phases_) {
      for (const AxisPhase& columns : column_phases_) {
        const Phase phase{rows, columns, offset};
        visit(phase);
        offset += filters_.bundles() * matrix_floats(phase);
      }
    }
  }

  int64_t matrix_floats(const Phase& phase) const {
    return phase.taps() * filters_.matrix_floats() +
           (paired_ ? Balance(filters_.panels(), phase.taps() * filters_.inputs()).floats() : 0);
  }

  OperandB weights(const float* packed, const Phase& phase, int64_t bundle) const {
    const float* const data = packed + phase.offset + bundle * phase.taps() * filters_.matrix_floats();
    return {.data = data,
            .panels = filters_.panels(),
            .packed_rows = phase.taps() * filters_.inputs(),
            .bf16 = bf16_ && phase.taps() > 0,
            .factors = paired_ && phase.taps() > 0 ? data + phase.taps() * filters_.matrix_floats() : nullptr};
  }

  void run_block(const Phase& phase, const Grid::Block& block, const float* image, const float* packed, Output output,
                 float* own) const {
    auto* const indirection = reinterpret_cast<const float**>(own);
    auto* const index = reinterpret_cast<int64_t*>(own + index_offset_);
    fill_indirection(phase, block.rows, image, indirection, index, own + edge_offset_);
    if (is_strided()) {
      output.row_index = index;
    } else {
      output = output.at(block.rows.begin, 0);
    }
    OperandA a{{}, block.rows.size(), merged_taps_ * filters_.inputs(), phase.taps() / merged_taps_, indirection};
    const int64_t count = filters_.panels().count();
    for (int64_t bundle = block.panels.begin / count; bundle * count < block.panels.end; ++bundle) {
      const Range panels{std::max<int64_t>(block.panels.begin - bundle * count, 0),
                         std::min(block.panels.end - bundle * count, count)};
      a.indirection_offset = bundle * filters_.inputs();
      multiply(a, weights(packed, phase, bundle), panels, output.at(0, bundle * filters_.outputs()), {},
               own + rows_offset_);
    }
  }

  /// Fills the indirection buffer for the phase's `pixels`, and `index` with the place of each in the output.
  void fill_indirection(const Phase& phase, Range pixels, const float* image, const float** indirection, int64_t* index,
                        float* edges) const {
    const auto& [rows, columns, offset] = phase;
    for (int64_t done = 0; done < pixels.size();) {
      const int64_t line = (pixels.begin + done) / columns.count;
      const int64_t first = (pixels.begin + done) % columns.count;
      const Range run{first, std::min(columns.count, first + pixels.size() - done)};
      const int64_t n = line / rows.count;
      const int64_t i = line % rows.count;
      const int64_t line_start = (n * out_.height + rows.first + i * rows.output_step) * out_.width + columns.first;
      for (int64_t j = run.begin; j < run.end && is_strided(); ++j)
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
  }

  /// Points `count` entries at pixels x, x + step, ... of a line. Returns what is left of the room for edges.
  float* fill_run(const float* line, int64_t x, int64_t step, int64_t count, const float** entries,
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

  ConvShape shape_;
  ConvPass pass_;
  ThreadPool& pool_;
  ImageShape in_;
  ImageShape out_;
  Filters filters_;
  std::vector<AxisPhase> row_phases_;
  std::vector<AxisPhase> column_phases_;
  int64_t merged_taps_;
  std::vector<float> zeros_;
  bool bf16_ = false;
  bool paired_ = false;
  Grid::Shape block_limits_;
  int64_t index_offset_;
  int64_t edge_offset_;
  /// Of the narrowed or balanced rows of A.
  int64_t rows_offset_;
  int64_t worker_floats_;
};

}  // namespace

GemmPtr make_direct_conv(const ConvShape& shape, ConvPass pass, const GemmOptions& options) {
  return std::make_unique<DirectConv>(shape, pass, options);
}

}  // namespace burnish::kernels::dense
