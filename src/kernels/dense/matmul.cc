#include <cstdlib>

#include "kernels/dense/bf16.h"
#include "kernels/dense/blocked_gemm.h"
#include "kernels/dense/gemm.h"
#include "kernels/dense/microkernel.h"
#include "kernels/dense/pack.h"

namespace burnish::kernels::dense {
namespace {

using Packing = BlockedGemm::Packing;

Matrix matrix_of(const float* data, int64_t item, const Shape& batch, const Shape& strides) {
  return {data + batch_offset(item, batch, strides), strides[batch.size()], strides[batch.size() + 1]};
}

/// The leading axes of b without its broadcasts.
Shape distinct_batch(const MatMulShape& shape) {
  Shape sizes = shape.batch;
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    if (shape.b_strides[axis] == 0) sizes[axis] = 1;
  }
  return sizes;
}

bool has_contiguous_rows(const Shape& strides) { return strides.back() == 1; }
bool has_contiguous_columns(const Shape& strides) { return strides[strides.size() - 2] == 1; }

Packing choose_packing(const MatMulShape& shape, const GemmOptions& options, bool rewrites_b) {
  if (options.constant_weights) return Packing::Prepacked;
  const int64_t readers = shape.rows * (element_count(shape.batch) / element_count(distinct_batch(shape)));
  // Packing beforehand costs a trip through memory, and saves each further block of rows from packing again.
  if (readers > 384 && shape.depth < 2 * readers) return Packing::Prepacked;
  if (rewrites_b) return Packing::PerBlock;
  const bool whole_vectors = has_contiguous_rows(shape.b_strides) && shape.columns % tile_shape().lanes == 0 &&
                             shape.b_strides[shape.batch.size()] != 0;
  const bool is_narrow = shape.b_strides[shape.batch.size()] == shape.columns &&
                         (shape.columns <= 80 || (shape.columns <= 256 && shape.rows <= 48));
  // Only the widest panels of a B that is in the cache can be read in place a third time.
  const bool is_cheap = tile_shape().lanes == 16 && shape.columns * shape.depth <= 8 * cache_floats();
  return whole_vectors && (shape.rows <= (is_cheap ? 3 : 2) * TileShape::kMr || is_narrow) ? Packing::InPlace
                                                                                           : Packing::PerBlock;
}

bool uses_bf16(const MatMulShape& shape, const GemmOptions& options) {
  return options.bf16 && bf16_pays(shape.columns, shape.depth) &&
         (options.constant_weights || shape.rows >= kRowsThatRepayBf16);
}

bool uses_pairs(const MatMulShape& shape, const GemmOptions& options) {
  return !uses_bf16(shape, options) &&
         pairing_overhead(shape.rows, shape.columns, shape.depth, options.constant_weights) < options.pairing_budget;
}

class MatMul : public Gemm {
 public:
  MatMul(const MatMulShape& shape, const GemmOptions& options)
      : shape_(shape),
        pool_(options.pool),
        panels_(shape.columns),
        bf16_(uses_bf16(shape, options)),
        paired_(uses_pairs(shape, options)),
        zeros_(allowed_zeros(has_contiguous_rows(shape.a_strides), options.constant_weights)),
        packing_(choose_packing(shape, options, bf16_ || paired_)),
        distinct_(distinct_batch(shape)),
        packed_strides_(dense_strides(distinct_)),
        gemm_({element_count(shape.batch), shape.rows, shape.columns, shape.depth, has_contiguous_rows(shape.a_strides),
               packing_, bf16_, paired_},
              pool_) {
    for (size_t axis = 0; axis < distinct_.size(); ++axis)
      packed_strides_[axis] *= distinct_[axis] > 1 ? item_floats() : 0;
  }

  std::string name() const override { return bf16_ ? "bf16" : paired_ ? "paired" : ""; }
  int64_t scratch_floats() const override { return gemm_.scratch_floats(); }
  int64_t packed_floats() const override {
    return packing_ == Packing::Prepacked ? element_count(distinct_) * item_floats() : 0;
  }
  std::string packed_format() const override {
    return "panels " + name() + to_string(Shape{panels_.usual_width(), shape_.depth, shape_.b_strides.back()});
  }

  void pack(const float* b, float* packed, float* /*scratch*/) const override {
    const Balance balance(panels_, shape_.depth);
    const Range sample = paired_ ? balance.sample() : Range{};
    const int64_t items = element_count(distinct_);
    const auto pack_piece = [&](int64_t item, int64_t piece, Range panels) {
      const OperandB target{packed + item * item_floats(), panels_, shape_.depth};
      pack_panels(matrix_of(b, item, distinct_, shape_.b_strides), balance.rows(piece), panels, target);
      return target;
    };
    const auto factors = [&](int64_t item) { return packed + item * item_floats() + matrix_floats(); };
    pool_.run_ranges(paired_ ? items * balance.pieces() : 0, 1, [&](int64_t begin, int64_t end, int) {
      for (int64_t i = begin; i < end; ++i) {
        const auto [item, piece] = std::div(i, balance.pieces());
        choose_depth_factors(pack_piece(item, piece, sample), balance, piece, zeros_, factors(item));
      }
    });
    // A group of panels stays in the cache until it is balanced, and a group's rows are long enough for the prefetcher.
    const int64_t groups = ceil_div(panels_.count(), 256 / panels_.usual_width());
    const int64_t grain = ceil_div(16384, shape_.depth * panels_.usual_width());
    pool_.run_ranges(items * groups, grain, [&](int64_t begin, int64_t end, int) {
      for (int64_t i = begin; i < end; ++i) {
        const auto [item, group] = std::div(i, groups);
        const Range panels = even_part(panels_.count(), groups, group);
        for (int64_t piece = 0; piece < balance.pieces(); ++piece) {
          const OperandB target = pack_piece(item, piece, {std::max(panels.begin, sample.end), panels.end});
          for (int64_t panel = panels.begin; panel < panels.end && paired_; ++panel)
            balance_panel(target, balance, piece, panel, zeros_, factors(item));
        }
        for (int64_t panel = panels.begin; panel < panels.end && bf16_; ++panel)
          narrow_panel(packed + item * item_floats(), panels_, panel, shape_.depth);
      }
    });
  }

  void run(const float* a, const float* b, const Output& output, float* scratch) const override {
    const auto operands = [&](int64_t item) {
      const Matrix b_matrix = packing_ == Packing::Prepacked
                                  ? Matrix{b + batch_offset(item, shape_.batch, packed_strides_)}
                                  : matrix_of(b, item, shape_.batch, shape_.b_strides);
      return BlockedGemm::Operands{matrix_of(a, item, shape_.batch, shape_.a_strides), b_matrix,
                                   output.at(item * shape_.rows, 0)};
    };
    gemm_.run(operands, scratch);
  }

 private:
  int64_t matrix_floats() const { return panels_.padded_columns() * shape_.depth; }
  int64_t item_floats() const { return matrix_floats() + (paired_ ? Balance(panels_, shape_.depth).floats() : 0); }

  MatMulShape shape_;
  ThreadPool& pool_;
  Panels panels_;
  bool bf16_;
  bool paired_;
  Zeros zeros_;
  Packing packing_;
  Shape distinct_;
  Shape packed_strides_;
  BlockedGemm gemm_;
};

/// Few rows or one column, with both operands contiguous along the depth: dot products, and nothing to pack.
class DotProducts : public Gemm {
 public:
  static bool suits(const MatMulShape& shape, const GemmOptions& options) {
    return has_contiguous_rows(shape.a_strides) && has_contiguous_columns(shape.b_strides) && shape.depth >= 16 &&
           (shape.columns == 1 || (shape.rows <= 3 && !options.constant_weights));
  }

  DotProducts(const MatMulShape& shape, ThreadPool& pool) : shape_(shape), pool_(pool) {}

  std::string name() const override { return "dots"; }
  int64_t scratch_floats() const override { return 0; }

  void run(const float* a, const float* b, const Output& output, float* /*scratch*/) const override {
    const int64_t runs = ceil_div(shape_.columns == 1 ? shape_.rows : shape_.columns, kRun);
    const int64_t grain = ceil_div(32768, kRun * shape_.depth);
    pool_.run_ranges(element_count(shape_.batch) * runs, grain, [&](int64_t begin, int64_t end, int) {
      for (int64_t i = begin; i < end; ++i) {
        const int64_t item = i / runs;
        run_dots(matrix_of(a, item, shape_.batch, shape_.a_strides),
                 matrix_of(b, item, shape_.batch, shape_.b_strides).transposed(), i % runs * kRun,
                 output.at(item * shape_.rows, 0));
      }
    });
  }

 private:
  static constexpr int64_t kRun = 24;

  void run_dots(Matrix a, Matrix b_columns, int64_t first, const Output& output) const {
    float dots[kRun];
    if (shape_.columns == 1) {
      const int64_t count = std::min(kRun, shape_.rows - first);
      dot_rows(b_columns.data, a.at(first, 0), count, shape_.depth, dots);
      store_sums({dots, 1}, count, 1, output.at(first, 0));
      return finish(output.at(first, 0), count, 1);
    }
    const int64_t count = std::min(kRun, shape_.columns - first);
    for (int64_t row = 0; row < shape_.rows; ++row) {
      dot_rows(a.at(row, 0).data, b_columns.at(first, 0), count, shape_.depth, dots);
      store_sums({dots}, 1, count, output.at(row, first));
    }
    finish(output.at(0, first), shape_.rows, count);
  }

  MatMulShape shape_;
  ThreadPool& pool_;
};

/// A vector or two of rows against a transposed B that changes with each run, as in a recurrent layer's backward step.
/// It computes Cᵀ = Bᵀ·Aᵀ, which reads B in place and transposes only the small A and C.
class TransposedProduct : public Gemm {
 public:
  static bool suits(const MatMulShape& shape, const GemmOptions& options) {
    const int64_t lanes = tile_shape().lanes;
    // Transposing B would cost as much as so many more rows.
    return !options.constant_weights && has_contiguous_columns(shape.b_strides) && shape.rows <= kMaxRows &&
           round_up(shape.rows, lanes) - shape.rows <= lanes * 3 / 8 && shape.depth >= 64 && shape.depth <= 4096 &&
           shape.columns >= 4 * shape.rows;
  }

  TransposedProduct(const MatMulShape& shape, ThreadPool& pool)
      : shape_(shape),
        pool_(pool),
        panels_(round_up(shape.rows, tile_shape().lanes)),
        // Each share of the columns packs A again.
        shares_(std::min({ceil_div(pool.size(), element_count(shape.batch)), ceil_div(shape.columns, kRun / 2),
                          wanted_tasks(static_cast<double>(shape.rows) * shape.columns * shape.depth, pool.size())})),
        worker_floats_(round_up((shape.depth + 2 * kRun) * panels_.padded_columns(), 16)) {}

  std::string name() const override { return "transposed"; }
  int64_t scratch_floats() const override { return worker_floats_ * pool_.size(); }

  void run(const float* a, const float* b, const Output& output, float* scratch) const override {
    pool_.run(element_count(shape_.batch) * shares_, [&](int64_t task, int worker) {
      const int64_t item = task / shares_;
      run_share(matrix_of(a, item, shape_.batch, shape_.a_strides), matrix_of(b, item, shape_.batch, shape_.b_strides),
                even_part(shape_.columns, shares_, task % shares_), output.at(item * shape_.rows, 0),
                scratch + worker * worker_floats_);
    });
  }

 private:
  static constexpr int64_t kMaxRows = 32;
  static constexpr int64_t kRun = 96;

  void run_share(Matrix a, Matrix b, Range columns, const Output& output, float* own) const {
    const int64_t width = panels_.padded_columns();
    float* const sums = own + shape_.depth * width;
    float* const rows = sums + kRun * width;
    copy_matrix(a.transposed(), shape_.depth, shape_.rows, own, width, true);
    for (int64_t first = columns.begin; first < columns.end; first += kRun) {
      const int64_t count = std::min(kRun, columns.end - first);
      multiply({b.at(0, first).transposed(), count, shape_.depth},
               {.data = own, .panels = panels_, .row_stride = width}, panels_.all(), {sums, width});
      copy_matrix({sums, 1, width}, shape_.rows, count, rows, kRun);
      store_sums({rows, kRun}, shape_.rows, count, output.at(0, first));
      finish(output.at(0, first), shape_.rows, count);
    }
  }

  MatMulShape shape_;
  ThreadPool& pool_;
  Panels panels_;
  int64_t shares_;
  int64_t worker_floats_;
};

}  // namespace

int64_t batch_offset(int64_t item, const Shape& sizes, const Shape& strides) {
  int64_t offset = 0;
  for (size_t axis = sizes.size(); axis-- > 0 && item > 0; item /= sizes[axis])
    offset += item % sizes[axis] * strides[axis];
  return offset;
}

GemmPtr make_matmul(const MatMulShape& shape, const GemmOptions& options) {
  if (DotProducts::suits(shape, options)) return std::make_unique<DotProducts>(shape, options.pool);
  if (TransposedProduct::suits(shape, options)) return std::make_unique<TransposedProduct>(shape, options.pool);
  return std::make_unique<MatMul>(shape, options);
}

}  // namespace burnish::kernels::dense
