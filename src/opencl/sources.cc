#include "opencl/sources.h"

#include <algorithm>
#include <bit>

#include "base/error.h"
#include "base/numbers.h"

namespace burnish::opencl {

Tiling::Tiling(const Hardware& hardware)
    : width(hardware.vector_width),
      group(static_cast<int>(std::bit_floor(std::min<size_t>(hardware.largest_group, 64)))) {
  const bool is_cpu = hardware.style == Style::Cpu;
  team = is_cpu ? 1 : group;
  band = is_cpu ? 32 : 16;
  // A CPU's 6 by 2 vectors of sums, with two of one operand and one of the other, fit AVX2's 16 registers.
  panel = 2 * width;
  panel_rows = is_cpu ? 6 : 4;
}

std::string type_name(DType dtype) {
  switch (dtype) {
    case DType::Float32: return "float";
    case DType::Float64: return "double";
    case DType::Int8: return "char";
    case DType::Int16: return "short";
    case DType::Int32: return "int";
    case DType::Int64: return "long";
    case DType::Bool:
    case DType::UInt8: return "uchar";
    case DType::Float16:
    case DType::UInt16: return "ushort";
    case DType::UInt32: return "uint";
    case DType::UInt64: break;
  }
  return "ulong";
}

std::string lowest_of(DType dtype) {
  if (dtype == DType::Float32 || dtype == DType::Float64) return "-INFINITY";
  return type_name(dtype)[0] == 'u' ? "0" : fmt::format("(-{} - 1)", highest_of(dtype));
}

std::string highest_of(DType dtype) {
  if (dtype == DType::Float32 || dtype == DType::Float64) return "INFINITY";
  if (dtype == DType::Bool) return "1";
  const bool is_signed = type_name(dtype)[0] != 'u';
  const uint64_t highest = ~uint64_t{0} >> (64 - 8 * size_of(dtype) + (is_signed ? 1 : 0));
  return fmt::format("({}){}UL", type_name(dtype), highest);
}

std::string preamble(const Tiling& tiling, DType dtype) {
  return fmt::format(
      "#ifdef cl_khr_fp64\n#pragma OPENCL EXTENSION cl_khr_fp64 : enable\n#endif\n"
      "#define T {}\n#define WIDTH {}\n#define TEAM {}\n{}{}",
      type_name(dtype), tiling.width, tiling.team, kernel_file("layouts.h"), kernel_file("common.cl"));
}

std::string activations_for(const std::string& real) {
  return fmt::format("#define REAL {}\n#define NUMBER(x) {}\n{}#undef REAL\n#undef NUMBER\n", real,
                     real == "double" ? "x" : "x##f", kernel_file("activation.cl"));
}

std::string program_source(const Tiling& tiling, std::string_view file, DType dtype) {
  std::string source = preamble(tiling, dtype);
  if (file == "axes.cl") {
    source += fmt::format("#define LOWEST {}\n#define HIGHEST {}\n", lowest_of(dtype), highest_of(dtype));
  } else if (file != "random.cl") {
    source += fmt::format("#define BAND {}\n#define PANEL {}\n#define PANEL_ROWS {}\n#define STRIP {}\n", tiling.band,
                          tiling.panel, tiling.panel_rows, tiling.strip);
    source += activations_for("vec").append(kernel_file("epilogue.cl")).append(kernel_file("products.cl"));
  }
  return source.append(kernel_file(file));
}

}  // namespace burnish::opencl
