#include "kernels/dense/blocked_gemm.h"

#include "kernels/dense/bf16.h"
#include "kernels/dense/microkernel.h"
#include "kernels/dense/pack.h"

namespace burnish::kernels::dense {
namespace {

using Packing = BlockedGemm::Packing;
using GemmShape = BlockedGemm::Shape;

// The side of a large block, in rows or columns.
constexpr int64_t kLargeBlock = 384;
// Up to this many columns, the microkernel reads a transposed A in place.
constexpr int64_t kFewColumns = 80;
// Otherwise A is packed so many rows at a time, which stay in the second-level cache.
constexpr int64_t kBandRows = 16 * TileShape::kMr;

constexpr int64_t kFloatsBeyondCaches = 4 << 20;

bool packs_a(const GemmShape& shape) {
  return !shape.contiguous_a_rows && (shape.columns > kFewColumns || shape.paired) && !shape.bf16;
}

struct BandedBlock {
  int64_t side;
  int64_t depth;
};

/// The block size for a GEMM that packs A. The caches of processors with AVX-512 can hold a block's sums and its next
/// piece. Smaller caches cannot, and there a large block amortizes the packing best. Balancing needs a
/// longer piece to amortize it.
BandedBlock banded_block(const GemmShape& shape) {
  if (shape.paired) return {kLargeBlock, 288};
  return tile_shape().lanes == 16 ? BandedBlock{kLargeBlock, 160} : BandedBlock{2 * kLargeBlock, 384};
}

bool has_small_weights(const GemmShape& shape) { return shape.depth * shape.columns <= cache_floats() / 2; }

double multiply_adds(const GemmShape& shape, const Panels& panels) {
  // A few rows take as long as MR of them, since B must come from memory.
  return static_cast<double>(shape.batch * std::max(shape.rows, TileShape::kMr)) * panels.padded_columns() *
         shape.depth;
}

int64_t choose_piece_depth(const GemmShape& shape) {
  if (shape.bf16) return std::min(shape.depth, kBf16Piece);
  if (shape.packing == Packing::Prepacked && shape.paired) {
    return std::min(shape.depth, Balance(Panels(shape.columns), shape.depth).piece_depth());
  }
  if (shape.packing == Packing::Prepacked && shape.contiguous_a_rows) return shape.depth;
  if (shape.packing == Packing::InPlace && shape.columns > 256) return std::min<int64_t>(shape.depth, 32);
  const int64_t most = packs_a(shape) ? banded_block(shape).depth : shape.contiguous_a_rows ? 256 : 128;
  // The microkernel is fastest on a depth that is a multiple of four, and the paired one on a multiple of three.
  return std::min(shape.depth, round_up(ceil_div(shape.depth, ceil_div(shape.depth, most)), shape.paired ? 3 : 4));
}

Grid::Shape grid_shape(const GemmShape& shape, const Panels& panels, int64_t piece_depth, int64_t splits) {
  Grid::Shape result{shape.batch * splits, shape.rows, panels.count(), shape.columns};
  // Weights that fit in the cache are cheap to read twice, while rows that another core has written can be slow.
  result.prefers_rows = shape.packing == Packing::Prepacked && shape.depth * shape.columns <= cache_floats();
  if (shape.bf16) return with_bf16_limits(result, panels);
  if (shape.packing == Packing::Prepacked) {
    const int64_t floats_per_row = std::min<int64_t>(piece_depth, 1024) + std::min<int64_t>(shape.columns, 256);
    result.max_rows = std::clamp<int64_t>(cache_floats() * 3 / 4 / floats_per_row, 48, kLargeBlock);
    // Rows that stream from memory are fetched a block ahead, which works best when that is not far.
    if (has_small_weights(shape) && shape.rows * (shape.depth + shape.columns) > kFloatsBeyondCaches) {
      result.max_rows = std::min<int64_t>(result.max_rows, 96);
    }
    result.max_panels = panels.count();
    if (shape.paired) result = with_pairing_limits(result, panels);
    if (!shape.contiguous_a_rows) result.min_panels = kLargeBlock / panels.usual_width();
  } else {
    // Each block packs its operands, a cost that only large blocks amortize.
    result.max_rows = packs_a(shape) ? banded_block(shape).side : kLargeBlock;
    result.max_panels = result.max_rows / panels.usual_width();
    if (shape.rows > 48) result.min_panels = kLargeBlock / panels.usual_width();
    result.min_rows = kLargeBlock / 2;
  }
  return result;
}

int64_t choose_splits(const GemmShape& shape, const Panels& panels, int64_t piece_depth, int threads) {
  const Grid::Shape whole = grid_shape(shape, panels, piece_depth, 1);
  const int64_t blocks = shape.batch * ceil_div(shape.rows, whole.max_rows) * ceil_div(whole.panels, whole.max_panels);
  const int64_t wanted = wanted_tasks(multiply_adds(shape, panels), threads) / blocks;
  // Each split writes a result of its own, which must be small beside the operands that it reads.
  const int64_t min_depth = std::max<int64_t>(512, 4 * std::min(shape.rows, shape.columns));
  const bool is_long = shape.depth >= 2 * std::max(shape.rows, shape.columns);
  if (shape.paired && piece_depth == shape.depth) return 1;
  const int64_t splits = is_long
                             ? std::clamp<int64_t>(shape.depth / std::max(min_depth, shape.paired ? piece_depth : 0), 1,
                                                   std::max<int64_t>(wanted, 1))
                             : 1;
  // Splits are whole pieces, and a few of those would leave them uneven.
  const int64_t pieces = ceil_div(shape.depth, piece_depth);
  if (pieces > 1 && pieces < 4 * splits && pieces % splits != 0 && shape.rows >= 48) return 1;
  return splits > threads ? splits / threads * threads : splits;
}

void multiply_in_bands(const OperandA& a, const OperandB& b, Range panels, const Output& output,
                       const PrefetchHints& hints, float* copy, float* scratch) {
  const int64_t stride = spread_stride(a.depth);
  const int64_t bands = ceil_div(a.rows, kBandRows);
  for (int64_t band = 0; band < bands; ++band) {
    const Range tiles = even_part(ceil_div(a.rows, TileShape::kMr), bands, band);
    const Range rows{tiles.begin * TileShape::kMr, std::min(tiles.end * TileShape::kMr, a.rows)};
    copy_matrix(a.matrix.at(rows.begin, 0), rows.size(), a.depth, copy, stride);
    multiply({{copy, stride}, rows.size(), a.depth}, b, panels, output.at(rows.begin, 0),
             {hints.weights, hints.first.part(bands, band), hints.second.part(bands, band)}, scratch);
  }
}

}  // namespace

BlockedGemm::BlockedGemm(const Shape& shape, ThreadPool& pool)
    : shape_(shape),
      pool_(pool),
      panels_(shape.columns),
      piece_depth_(choose_piece_depth(shape)),
      splits_(choose_splits(shape, panels_, piece_depth_, pool.size())),
      grid_(grid_shape(shape, panels_, piece_depth_, splits_), wanted_tasks(multiply_adds(shape, panels_), pool.size()),
            pool.size()) {
  ScratchLayout own;
  if (packs_a(shape)) own.reserve(std::min(grid_.largest_rows(), kBandRows) * spread_stride(piece_depth_));
  const int64_t rows = packs_a(shape) ? std::min(grid_.largest_rows(), kBandRows) : grid_.largest_rows();
  balanced_offset_ = own.reserve(rows * (shape.bf16     ? kBf16RowStride
                                         : shape.paired ? balanced_row_stride(piece_depth_)
                                                        : 0));
  const bool packs_b = shape.packing == Packing::PerBlock || shape.packing == Packing::Gathered;
  b_offset_ = own.reserve(packs_b ? piece_depth_ * spread_stride(panels_.widest(grid_.largest_panels())) : 0);
  const Panels widest(panels_.widest(grid_.largest_panels()));
  factors_offset_ = own.reserve(packs_b && shape.paired ? Balance(widest, piece_depth_).floats() : 0);
  worker_floats_ = own.size();
  scratch_floats_ =
      worker_floats_ * pool.size() + (splits_ > 1 ? shape.batch * splits_ * shape.rows * shape.columns : 0);
}

void BlockedGemm::run(FunctionRef<Operands(int64_t)> operands, float* scratch, const Gather* gather) const {
  float* const partial = scratch + worker_floats_ * pool_.size();
  grid_.run(pool_, [&](const Grid::Block& block, int worker) {
    Operands own = operands(block.repeat / splits_);
    if (splits_ > 1) own.output = {partial + block.repeat * shape_.rows * shape_.columns, shape_.columns};
    run_block(own, block, scratch + worker * worker_floats_, gather);
  });
  if (splits_ > 1) add_splits(operands, partial);
}

void BlockedGemm::run_block(const Operands& operands, const Grid::Block& block, float* own,
                            const Gather* gather) const {
  // Splits are whole pieces, unless the depth is all one piece.
  const int64_t unit = piece_depth_ < shape_.depth ? piece_depth_ : 1;
  const Range units = even_part(ceil_div(shape_.depth, unit), splits_, block.repeat % splits_);
  const Range split{units.begin * unit, std::min(units.end * unit, shape_.depth)};
  const bool is_packed = shape_.packing == Packing::Prepacked;
  const Output output = operands.output.at(block.rows.begin, is_packed ? 0 : panels_.first(block.panels.begin));
  for (int64_t first = split.begin; first < split.end; first += piece_depth_) {
    const Range depth{first, std::min(first + piece_depth_, split.end)};
    const OperandB b = pack_b(operands.b, block, depth, own, gather);
    const PrefetchHints hints = prefetch_hints(operands, block, depth, b);
    const OperandA a{operands.a.at(block.rows.begin, depth.begin), block.rows.size(), depth.size()};
    const Range panels = is_packed ? block.panels : b.panels.all();
    const Output piece = output.piece(first == split.begin, depth.end == split.end);
    if (packs_a(shape_)) {
      multiply_in_bands(a, b, panels, piece, hints, own, own + balanced_offset_);
    } else {
      multiply(a, b, panels, piece, hints, own + balanced_offset_);
    }
  }
}

PrefetchHints BlockedGemm::prefetch_hints(const Operands& operands, const Grid::Block& block, Range depth,
                                          const OperandB& packed_b) const {
  const Matrix& a = operands.a;
  const Matrix& b = operands.b;
  const bool has_all_columns = block.panels.size() == panels_.count();
  PrefetchHints result;
  if (shape_.packing != Packing::Prepacked) {
    // The next piece of each operand. Rows that lie apart are worth it only if they fit in the cache.
    const Range columns = panels_.columns(block.panels);
    const bool fits = (block.rows.size() + columns.size()) * depth.size() <= cache_floats();
    const auto next_piece = [&](Matrix operand, Range part) {
      if (operand.data == nullptr || operand.column_stride != 1) return PrefetchRange{};
      const float* const first = operand.at(depth.end, part.begin).data;
      if (operand.row_stride == part.size()) return PrefetchRange{first, depth.size() * part.size()};
      return fits ? PrefetchRange{first, part.size(), depth.size(), operand.row_stride} : PrefetchRange{};
    };
    result.first = next_piece(a.transposed(), block.rows);
    result.second = next_piece(b, columns);
  } else if (shape_.paired) {
    result = paired_hints(operands, block, depth, packed_b);
  } else if (depth.end < shape_.depth) {
    result.weights = packed_b.at(depth.size(), block.panels.begin);
  } else if (has_all_columns && depth.begin == 0 && has_small_weights(shape_)) {
    // The weights stay in the cache, so it is the next block's rows that are worth fetching.
    const Output& c = operands.output;
    if (a.row_stride == shape_.depth) result.first = {a.at(block.rows.end, 0).data, block.rows.size() * a.row_stride};
    if (c.stride == shape_.columns && shape_.depth < 128) {
      result.second = {c.data + block.rows.end * c.stride, block.rows.size() * c.stride};
    }
  }
  return result;
}

/// Balancing reads a piece of all rows at once, with no arithmetic to wait behind. So the next piece, or the next
/// block's first, is fetched beside the weights.
PrefetchHints BlockedGemm::paired_hints(const Operands& operands, const Grid::Block& block, Range depth,
                                        const OperandB& packed_b) const {
  const Matrix& a = operands.a;
  const Output& c = operands.output;
  const bool ends_depth = depth.end == shape_.depth;
  const bool ends_columns = block.panels.end == panels_.count();
  PrefetchHints result{ends_depth ? packed_b.at(-depth.begin, ends_columns ? 0 : block.panels.end)
                                  : packed_b.at(depth.size(), block.panels.begin)};
  if (a.column_stride != 1 || (ends_depth && (!ends_columns || block.rows.end == shape_.rows))) return result;
  const Matrix next = ends_depth ? a.at(block.rows.end, 0) : a.at(block.rows.begin, depth.end);
  result.first = {next.data, piece_depth_, block.rows.size(), a.row_stride};
  if (a.row_stride == piece_depth_) result.first = {next.data, result.first.size()};
  if (block.panels.size() == panels_.count() && c.stride == shape_.columns && shape_.depth < 128)
    result.second = {c.data + block.rows.end * c.stride, block.rows.size() * c.stride};
  return result;
}

/// Unless B is prepacked, the result holds only the block's own columns.
OperandB BlockedGemm::pack_b(Matrix b, const Grid::Block& block, Range depth, float* own, const Gather* gather) const {
  if (shape_.packing == Packing::Prepacked) {
    const float* const factors = b.data + panels_.padded_columns() * shape_.depth;
    return {b.data, panels_, shape_.depth, depth.begin, 0, shape_.bf16, shape_.paired ? factors : nullptr};
  }
  float* const factors = own + factors_offset_;
  own += b_offset_;
  const Range columns = panels_.columns(block.panels);
  const Panels panels(columns.size());
  if (shape_.packing == Packing::Gathered && shape_.paired) {
    const OperandB packed{.data = own, .panels = panels, .packed_rows = depth.size(), .factors = factors};
    for (int64_t panel = 0; panel < panels.count(); ++panel) {
      const Range part = panels.columns(panel);
      (*gather)(block.repeat / splits_, depth, {columns.begin + part.begin, columns.begin + part.end},
                own + part.begin * depth.size(), panels.width(panel));
    }
    balance_piece(packed, 0, Zeros::InRuns, factors);
    return packed;
  }
  if (shape_.packing == Packing::Gathered) {
    const int64_t stride = spread_stride(columns.size());
    (*gather)(block.repeat / splits_, depth, columns, own, stride);
    return {.data = own, .panels = panels, .row_stride = stride};
  }
  const Matrix part = b.at(depth.begin, columns.begin);
  if (shape_.packing == Packing::InPlace) return {.data = part.data, .panels = panels, .row_stride = part.row_stride};
  pack_panels(part, depth.size(), panels, panels.all(), own);
  for (int64_t panel = 0; panel < panels.count() && shape_.bf16; ++panel) {
    narrow_panel(own, panels, panel, depth.size());
  }
  const OperandB packed{own, panels, depth.size(), 0, 0, shape_.bf16, shape_.paired ? factors : nullptr};
  if (shape_.paired) balance_piece(packed, 0, allowed_zeros(shape_.contiguous_a_rows, false), factors);
  return packed;
}

void BlockedGemm::add_splits(FunctionRef<Operands(int64_t)> operands, float* partial) const {
  const int64_t size = shape_.rows * shape_.columns;
  const int64_t grain = ceil_div(8192, shape_.columns * splits_);
  pool_.run_ranges(shape_.batch * shape_.rows, grain, [&](int64_t begin, int64_t end, int) {
    for (int64_t i = begin; i < end; ++i) {
      const int64_t item = i / shape_.rows;
      const int64_t row = i % shape_.rows;
      float* const sums = partial + item * splits_ * size + row * shape_.columns;
      const Output output = operands(item).output.at(row, 0);
      add_parts(sums, shape_.columns, splits_, size);
      store_sums({sums}, 1, shape_.columns, output);
      finish(output, 1, shape_.columns);
    }
  });
}

}  // namespace burnish::kernels::dense
