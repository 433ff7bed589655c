// The source text of programs. No name from a model and no shape ever enters it, so models can share programs.
#pragma once

#include <string>
#include <string_view>

#include "burnish/tensor.h"
#include "opencl/driver.h"

namespace burnish::opencl {

/// The sizes that the host and the kernels agree on.
struct Tiling {
  explicit Tiling(const Hardware& hardware);

  /// The elements in a vector.
  int width;
  /// The work-group of a kernel whose work-items do not cooperate.
  int group;
  /// The work-items that share a row.
  int team;
  /// The rows that a work-item takes on its way down a column.
  int band;
  /// A product's columns and rows per work-item, where it does without local memory.
  int panel;
  int panel_rows;
  /// A depthwise convolution's outputs per work-item.
  int strip = 4;
};

/// The contents of a file in kernels/, which the build embeds.
std::string_view kernel_file(std::string_view name);

/// OpenCL C's name for a type, or for its bits where it has no arithmetic.
std::string type_name(DType dtype);
/// The least and the greatest value of a type, as expressions.
std::string lowest_of(DType dtype);
std::string highest_of(DType dtype);

/// Definitions, layouts.h and common.cl, with vectors of `dtype`.
std::string preamble(const Tiling& tiling, DType dtype);
/// activation.cl for one type, such as "float" or "vec".
std::string activations_for(const std::string& real);

/// A whole program from a file in kernels/.
std::string program_source(const Tiling& tiling, std::string_view file, DType dtype);

}  // namespace burnish::opencl
