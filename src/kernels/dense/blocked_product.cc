#include "kernels/dense/blocked_product.h"

#include "kernels/dense/pack.h"
#include "kernels/dense/tile.h"

namespace burnish::kernels::dense {
namespace {

using Supply = BlockedProduct::Supply;
using ProductShape = BlockedProduct::Shape;

constexpr int64_t kMostRows = 384;

double multiply_adds(const ProductShape& shape, const Panels& panels) {
  // A few rows take as long as a tile of them, since the right operand must come from memory.
  return static_cast<double>(shape.batch * std::max(shape.rows, TileShape::kRows)) * panels.padded_columns() *
         shape.depth;
}

int64_t choose_piece_depth(const ProductShape& shape, bool copies_left) {
  if (shape.supply == Supply::Packed && shape.contiguous_left_rows) return shape.depth;
  if (shape.supply == Supply::InPlace) return std::min<int64_t>(shape.depth, 32);
  return std::min<int64_t>(shape.depth, shape.contiguous_left_rows || copies_left ? 192 : 64);
}

Grid::Shape grid_shape(const ProductShape& shape, const Panels& panels, int64_t piece_depth, int64_t splits) {
  const int64_t floats_per_row = std::min<int64_t>(piece_depth, 1024) + std::min<int64_t>(shape.columns, 128);
  const int64_t most_rows = std::clamp<int64_t>(cache_floats() / floats_per_row, 48, kMostRows);
  const int64_t most_panels = piece_depth == shape.depth && shape.supply == Supply::Packed
                                  ? panels.count()
                                  : cache_floats() / std::max<int64_t>(piece_depth, 128) / panels.usual_width();
  return {shape.batch * splits, shape.rows, panels.count(), shape.columns, most_rows, most_panels};
}

int64_t choose_splits(const ProductShape& shape, const Panels& panels, int64_t piece_depth, int threads) {
  const Grid::Shape whole = grid_shape(shape, panels, piece_depth, 1);
  const int64_t blocks =
      shape.batch * ceil_div(shape.rows, whole.most_rows) * ceil_div(whole.panels, whole.most_panels);
  const int64_t wanted = wanted_tasks(multiply_adds(shape, panels), threads) / blocks;
  // Each split writes a result of its own, which must be small beside the operands that it reads.
  const int64_t least_depth = std::max<int64_t>(256, 4 * std::min(shape.rows, shape.columns));
  const bool is_long = shape.depth >= 2 * std::max(shape.rows, shape.columns);
  const int64_t splits = is_long ? std::clamp<int64_t>(shape.depth / least_depth, 1, std::max<int64_t>(wanted, 1)) : 1;
  return splits > threads ? splits / threads * threads : splits;
}

}  // namespace

BlockedProduct::BlockedProduct(const Shape& shape, ThreadPool& pool)
    : shape_(shape),
      pool_(pool),
      panels_(shape.columns),
      copies_left_(!shape.contiguous_left_rows && shape.columns > 4 * panels_.usual_width()),
      piece_depth_(choose_piece_depth(shape, copies_left_)),
      splits_(choose_splits(shape, panels_, piece_depth_, pool.size())),
      grid_(grid_shape(shape, panels_, piece_depth_, splits_), wanted_tasks(multiply_adds(shape, panels_), pool.size()),
            pool.size()) {
  ScratchLayout own;
  own.reserve(copies_left_ ? grid_.largest_rows() * spread_stride(piece_depth_) : 0);
  const bool copies_right = shape.supply == Supply::Strided || shape.supply == Supply::Gathered;
  right_offset_ = own.reserve(copies_right ? piece_depth_ * spread_stride(panels_.widest(grid_.largest_panels())) : 0);
  worker_floats_ = own.size();
  scratch_floats_ =
      worker_floats_ * pool.size() + (splits_ > 1 ? shape.batch * splits_ * shape.rows * shape.columns : 0);
}

void BlockedProduct::run(FunctionRef<Operands(int64_t)> operands, float* scratch, const Gather* gather) const {
  float* const partial = scratch + worker_floats_ * pool_.size();
  grid_.run(pool_, [&](const Grid::Block& block, int worker) {
    Operands own = operands(block.repeat / splits_);
    if (splits_ > 1) own.output = {partial + block.repeat * shape_.rows * shape_.columns, shape_.columns};
    run_block(own, block, scratch + worker * worker_floats_, gather);
  });
  if (splits_ > 1) add_splits(operands, partial);
}

void BlockedProduct::run_block(const Operands& operands, const Grid::Block& block, float* own,
                               const Gather* gather) const {
  const Range split = even_part(shape_.depth, splits_, block.repeat % splits_);
  const int64_t pieces = ceil_div(split.size(), piece_depth_);
  const bool is_packed = shape_.supply == Supply::Packed;
  const Output output = operands.output.at(block.rows.begin, is_packed ? 0 : panels_.first(block.panels.begin));
  for (int64_t piece = 0; piece < pieces; ++piece) {
    const Range part = even_part(split.size(), pieces, piece);
    const Range depth{split.begin + part.begin, split.begin + part.end};
    Left left{operands.left.at(block.rows.begin, depth.begin), block.rows.size(), depth.size()};
    if (copies_left_) {
      copy_matrix(left.matrix, left.rows, left.depth, own, spread_stride(piece_depth_));
      left.matrix = {own, spread_stride(piece_depth_)};
    }
    Right right = supply_right(operands.right, block, depth, own + right_offset_, gather);
    if (is_packed && piece + 1 < pieces) right.upcoming = right.at(depth.size(), block.panels.begin);
    multiply(left, right, is_packed ? block.panels : right.panels.all(), output.piece(piece == 0, piece + 1 == pieces));
  }
}

/// Unless it is packed whole, the result holds only the block's own columns.
Right BlockedProduct::supply_right(Matrix right, const Grid::Block& block, Range depth, float* own,
                                   const Gather* gather) const {
  if (shape_.supply == Supply::Packed) return {right.data, panels_, shape_.depth, depth.begin};
  const Range columns = panels_.columns(block.panels);
  const Panels panels(columns.size());
  if (shape_.supply == Supply::Gathered) {
    const int64_t stride = spread_stride(columns.size());
    (*gather)(block.repeat / splits_, depth, columns, own, stride);
    return {.data = own, .panels = panels, .row_stride = stride};
  }
  const Matrix part = right.at(depth.begin, columns.begin);
  if (shape_.supply == Supply::InPlace) return {.data = part.data, .panels = panels, .row_stride = part.row_stride};
  pack_panels(part, depth.size(), panels, panels.all(), own);
  return {own, panels, depth.size()};
}

void BlockedProduct::add_splits(FunctionRef<Operands(int64_t)> operands, float* partial) const {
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
