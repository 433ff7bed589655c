#include "kernels/int8/microkernel.h"

#include "kernels/instruction_set.h"
#include "kernels/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/int8/microkernel.cc"
#include <hwy/foreach_target.h>

#include "kernels/int8/dot_products-inl.h"
#include "kernels/int8/epilogue-inl.h"

HWY_BEFORE_NAMESPACE();
namespace burnish::kernels::HWY_NAMESPACE {
namespace {

using int8::Form;
using int8::kTileRows;
using int8::Tiles;

/// `finish` gets the sums.
template <typename Dot, Form kForm, int kRows, int kVectors, typename Finish>
HWY_INLINE void multiply_tile(Tiles& tiles, int64_t first, const Finish& finish) {
  constexpr bool kByLane = kForm == Form::LaneBytes || kForm == Form::LaneWords;
  constexpr int kBytesOfB = kForm == Form::WidenedBytes ? kVectorBytes / 2 : kVectorBytes;
  const std::byte* rows[kRows];
  Sums sums[kRows][kVectors];
  BURNISH_UNROLL for (int row = 0; row < kRows; ++row) {
    rows[row] = tiles.a + tiles.row_offsets[first + row];
    const int32_t* const start = tiles.start + (kForm == Form::Words ? (first + row) * tiles.start_stride : 0);
    BURNISH_UNROLL for (int v = 0; v < kVectors; ++v) sums[row][v] = read<Sums>(start + v * kLanes);
  }

  if (!kByLane && kForm != Form::Words && tiles.offsets != nullptr) {
    BURNISH_UNROLL for (int row = 0; row < kRows; ++row) {
      const Sums input_sum = repeat_sum(tiles.input_sums[first + row]);
      BURNISH_UNROLL for (int v = 0; v < kVectors; ++v) sums[row][v] -=
          read<Sums>(tiles.offsets + v * kLanes) * input_sum;
    }
  }

  const std::byte* b = tiles.b;
  auto prefetch = reinterpret_cast<std::uintptr_t>(tiles.prefetch);  // it may be null, and is moved on all the same
  const auto step = [&](int64_t offset) BURNISH_INLINE_LAMBDA {
    Sums weights[kVectors];
    BURNISH_UNROLL for (int v = 0; v < kVectors; ++v, b += kBytesOfB) {
      weights[v] = kForm == Form::WidenedBytes ? as<Sums>(widen_signed(b)) : read<Sums>(b);
    }
    BURNISH_UNROLL for (int row = 0; row < kRows; ++row) {
      const Sums repeated = kByLane ? Sums{} : repeat_sum(read<int32_t>(rows[row] + offset));
      BURNISH_UNROLL for (int v = 0; v < kVectors; ++v) {
        Dot::add(sums[row][v], kByLane ? read<Sums>(rows[row] + offset + v * kVectorBytes) : repeated, weights[v]);
      }
    }
  };
  const int64_t* segment = tiles.segment_offsets;
  const int64_t* const last_segment = segment + tiles.segments;
  do {
    int64_t offset = *segment;
    if constexpr (kByLane) {
      step(offset);
    } else {
      const int64_t end = offset + 4 * tiles.steps_in_segment;
      do {
        step(offset);
        if constexpr (kForm != Form::Words) {
          __builtin_prefetch(reinterpret_cast<const void*>(prefetch), 0, 2);
          prefetch += tiles.prefetch_step;
        }
      } while ((offset += 4) != end);
    }
  } while (++segment != last_segment);
  tiles.prefetch = reinterpret_cast<const std::byte*>(prefetch);
#if HWY_TARGET <= HWY_AVX2
  // Fresh copies. GCC would otherwise spill a sum all through the loop because `finish` is short of registers.
  BURNISH_UNROLL for (auto& row : sums) {
    BURNISH_UNROLL for (Sums& sum : row) asm volatile("vmovaps %1, %0" : "=v"(sum) : "v"(sum));
  }
#endif
  finish(sums);
}

template <typename Dot, Form kForm, int kRows, int kVectors>
HWY_INLINE void multiply_to_memory(Tiles& tiles, int64_t first) {
  multiply_tile<Dot, kForm, kRows, kVectors>(
      tiles, first, [&](const Sums(&sums)[kRows][kVectors]) BURNISH_INLINE_LAMBDA {
        int32_t* const result = tiles.sums + first * kPanel;
        BURNISH_UNROLL for (int row = 0; row < kRows; ++row) {
          BURNISH_UNROLL for (int v = 0; v < kVectors; ++v) write(sums[row][v], result + row * kPanel + v * kLanes);
        }
      });
}

template <typename Dot, Form kForm, int kVectors>
HWY_NOINLINE void multiply_rows(Tiles& tiles) {
  static_assert(kTileRows == 6);
  int64_t row = 0;
  for (; row + 6 <= tiles.rows; row += 6) multiply_to_memory<Dot, kForm, 6, kVectors>(tiles, row);
  switch (tiles.rows - row) {
    case 1: return multiply_to_memory<Dot, kForm, 1, kVectors>(tiles, row);
    case 2: return multiply_to_memory<Dot, kForm, 2, kVectors>(tiles, row);
    case 3: return multiply_to_memory<Dot, kForm, 3, kVectors>(tiles, row);
    case 4: return multiply_to_memory<Dot, kForm, 4, kVectors>(tiles, row);
    case 5: return multiply_to_memory<Dot, kForm, 5, kVectors>(tiles, row);
    default: return;
  }
}

/// Requantizes each tile from its registers, which overlaps with the arithmetic of the next.
template <typename Dot, Form kForm, bool kHasResidual>
HWY_NOINLINE void multiply_to_bytes(Tiles& tiles) {
  const int8::Destination& destination = *tiles.destination;
  const Scaling scaling(destination.epilogue);
  const Residual<uint8_t> residual(destination.epilogue, kHasResidual ? destination.first_pixel : 0, kPanel);
  const ByteWriter write_pair(destination.epilogue, destination.first_pixel, kPanel);
  const int64_t* pixels = destination.pixels;
  for (int64_t first = 0; first < tiles.rows; first += kTileRows, pixels += kTileRows) {
    multiply_tile<Dot, kForm, kTileRows, 2>(tiles, first, [&](const Sums(&sums)[kTileRows][2]) BURNISH_INLINE_LAMBDA {
      const auto number = [&](int row, int v) BURNISH_INLINE_LAMBDA {
        const Floats own = scaling(sums[row][v], v);
        return kHasResidual ? residual.added_to(own, pixels[row], v) : own;
      };
      BURNISH_UNROLL for (int row = 0; row < kTileRows; row += 2) {
        write_pair(pixels[row], number(row, 0), number(row, 1), pixels[row + 1], number(row + 1, 0),
                   number(row + 1, 1));
      }
    });
  }
}

template <typename Dot, Form kForm>
void multiply(Tiles& tiles) {
  if constexpr (kForm != Form::Words) {
    if (tiles.destination != nullptr) {
      return tiles.destination->epilogue.output.residual != nullptr ? multiply_to_bytes<Dot, kForm, true>(tiles)
                                                                    : multiply_to_bytes<Dot, kForm, false>(tiles);
    }
  }
  tiles.vectors == 2 ? multiply_rows<Dot, kForm, 2>(tiles) : multiply_rows<Dot, kForm, 1>(tiles);
}

void start_sums_here(const int32_t* totals, int64_t columns, int zero, int32_t* start) {
  for (int64_t i = 0; i < columns; i += kLanes) write(read<Sums>(totals + i) * repeat_sum(-zero), start + i);
}

int8::Abilities abilities_here() {
  static_assert(kPanel <= int8::kMaxPanel);
  constexpr bool kIsX86 = HWY_TARGET <= HWY_AVX2;
  constexpr bool kIsNeon = HWY_TARGET == HWY_NEON;
  // The fallback spells the instruction out, which lets any machine test the loops around it.
  const bool has_instruction = kIsX86 || kIsNeon ? has_integer_dot_product(HWY_TARGET) : true;
  return {kLanes, has_instruction, kIsX86, kIsNeon};
}

int8::Microkernel microkernel_here(Form form) {
  const bool has_dot = abilities_here().has_dot_product;
  switch (form) {
    case Form::Bytes: return multiply<DotBytes, Form::Bytes>;
    case Form::SmallBytes: return multiply<MultiplySmallBytes, Form::Bytes>;
    case Form::WidenedBytes: return multiply<MultiplyWords, Form::WidenedBytes>;
    case Form::Words:
      if (has_dot) return multiply<DotWords, Form::Words>;
      return multiply<MultiplyWords, Form::Words>;
    case Form::LaneBytes: return multiply<DotBytes, Form::LaneBytes>;
    case Form::LaneWords: break;
  }
  return multiply<MultiplyWords, Form::LaneWords>;
}

}  // namespace
}  // namespace burnish::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace burnish::kernels {

HWY_EXPORT(abilities_here);
HWY_EXPORT(microkernel_here);
HWY_EXPORT(start_sums_here);

int8::Abilities int8::abilities() { return HWY_DYNAMIC_DISPATCH(abilities_here)(); }
int8::Microkernel int8::microkernel(Form form) { return HWY_DYNAMIC_DISPATCH(microkernel_here)(form); }

void int8::start_sums(const std::int32_t* totals, std::int64_t columns, int zero, std::int32_t* start) {
  HWY_DYNAMIC_DISPATCH(start_sums_here)(totals, columns, zero, start);
}

}  // namespace burnish::kernels
#endif
