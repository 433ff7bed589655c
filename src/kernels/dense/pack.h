// Packing: copies matrices into the layouts that the microkernel reads.
#pragma once

#include "kernels/dense/operands.h"

namespace burnish::kernels::dense {

/// Copies into rows that are `target_stride` apart. With `pad`, zeros fill up each row's last vector.
void copy_matrix(Matrix source, int64_t rows, int64_t columns, float* target, int64_t target_stride, bool pad = false);

/// Copies `columns` floats from `offset` after each of the sources.
void gather_rows(const float* const* sources, int64_t offset, int64_t rows, int64_t columns, float* target,
                 int64_t target_stride);

/// Packs `rows` rows of some of a matrix's panels. `target` is where the first of those panels goes.
void pack_panels(Matrix source, int64_t rows, const Panels& panels, Range range, float* target);
/// Packs some rows of some panels into their places in a packed matrix.
void pack_panels(Matrix source, Range rows, Range panels, const OperandB& target);

/// Adds the other `parts - 1` runs of `size` floats, which lie `stride` apart, to the first, in order.
void add_parts(float* first, int64_t size, int64_t parts, int64_t stride);

/// A stride for rows of `columns` floats in scratch memory: an odd number of cache lines, so that a column of the
/// matrix spreads over all sets of the cache.
inline int64_t spread_stride(int64_t columns) { return (ceil_div(columns, 16) | 1) * 16; }

}  // namespace burnish::kernels::dense
