// Arguments that describe shapes. The host and the kernels both compile this file, so every field is four bytes wide.
#ifndef __OPENCL_VERSION__
#pragma once
namespace burnish::opencl {
#endif

/// Turns an index into an offset: the index counts through three nested axes, outermost first.
typedef struct {
  int size[3];
  int stride[3];
} StridedIndex;

/// An Activation.
typedef struct {
  int kind;
  float alpha;
  float beta;
} ActivationArgs;

/// A Window, with the sizes of the axis before and after it.
typedef struct {
  int size;
  int stride;
  int dilation;
  int pad_before;
  int pad_after;
  int input;
  int output;
} WindowAxis;

typedef struct {
  int batch;
  int channels;
  WindowAxis rows;
  WindowAxis columns;
} Images;

/// y[batch, row, column] = Σ a[batch, row, depth]·b[batch, depth, column].
typedef struct {
  int batches;
  int rows;
  int columns;
  int depth;
  /// The depth is summed in `splits` parts of `chunk`.
  int splits;
  int chunk;
  StridedIndex a_batch;
  StridedIndex a_row;
  StridedIndex a_depth;
  StridedIndex y_batch;
  StridedIndex y_row;
  int y_column_stride;
  int bias_batch_stride;
} GemmLayout;

/// Divides by `size` with a multiplication and a shift.
typedef struct {
  int size;
  int factor;
  int shift;
} Divisor;

/// A StridedIndex whose axes also move down and across an image.
typedef struct {
  Divisor middle;
  Divisor inner;
  int stride[3];
  int down[3];
  int across[3];
} ImageWalk;

/// What a GEMM in blocks needs beside its GemmLayout.
typedef struct {
  ImageWalk a_row;
  ImageWalk a_depth;
  /// See Frame in gemm.h.
  int a_origin;
  int top;
  int left;
  int height;
  int width;
  StridedIndex b_batch;
  /// Of the axis that a quad does not lie along.
  int b_stride;
} BlockOperands;

/// Images under Winograd's tiles, which are four pixels apart. The first one starts at `top` and `left`.
typedef struct {
  int height;
  int width;
  int channels;
  int top;
  int left;
  int tiles_down;
  int tiles_across;
} TiledImages;

#ifndef __OPENCL_VERSION__
}  // namespace burnish::opencl
#endif
