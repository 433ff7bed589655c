// GEMMs in bfloat16. A word with two such numbers takes the place of a float, so the microkernel's loops are the same
// as for float32. To *narrow* is to round to bfloat16 and store in that form.
#pragma once

#include "base/thread_pool.h"
#include "kernels/dense/microkernel.h"

namespace burnish::kernels::dense {

/// Whether the instruction set in use multiplies bfloat16 numbers in hardware.
bool has_bf16_hardware();
/// Whether that hardware beats float32 on a product of so many rows.
bool bf16_hardware_wins(int64_t rows, bool constant_weights);

/// Whether a product of that size is faster for having its operands rounded first.
inline bool bf16_pays(int64_t columns, int64_t depth) {
  return columns >= 16 && depth >= 16 && columns * depth >= 768 && depth % 2 == 0;
}
/// The same for a convolution, whose rows are copied first, and may then be padded to an even depth.
inline bool bf16_pays_gathered(int64_t columns, int64_t depth) {
  return columns >= 32 && depth >= 32 && columns * depth >= 1536;
}
/// From this many rows of A on, it pays even where B must be narrowed again in each run.
constexpr int64_t kRowsThatRepayBf16 = 48;

/// The depth is cut into pieces of this size, each narrowed on its own into the first half of its place.
constexpr int64_t kBf16Piece = 512;
/// The words between the narrowed rows of A. A piece of floats fits in that room too.
constexpr int64_t kBf16RowStride = kBf16Piece + 16;

/// Rounds rows of an even `size`, and stores float i and float i + size/2 in word i. Works in place.
void narrow_rows(Matrix source, int64_t rows, int64_t size, float* target, int64_t target_stride);

/// Narrows the pieces of one panel of a packed matrix. After an odd depth, each panel must have room for one more row.
void narrow_panel(float* packed, const Panels& panels, int64_t panel, int64_t depth);

/// The depth of A counts words. AVX-512 needs the hardware; the other instruction sets emulate it, for tests.
void run_bf16_microkernel(const MicrokernelArgs& args);

}  // namespace burnish::kernels::dense
