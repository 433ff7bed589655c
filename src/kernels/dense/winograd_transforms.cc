#include "kernels/dense/winograd_transforms.h"

#include <limits>

#include "kernels/dense/block.h"
#include "kernels/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/dense/winograd_transforms.cc"
#include <hwy/foreach_target.h>

#include "kernels/dense/winograd_matrices-inl.h"

HWY_BEFORE_NAMESPACE();
namespace burnish::kernels::dense::HWY_NAMESPACE {
namespace {

/// Calls `body` with the AxisTransforms down and across as template arguments.
template <typename Body>
HWY_INLINE void visit_tile(WinogradTile tile, const Body& body) {
  using Point = AxisTransforms<1, 1>;
  if (tile == WinogradTile{4, 4}) return body.template operator()<AxisTransforms<4, 3>, AxisTransforms<4, 3>>();
  if (tile == WinogradTile{2, 2}) return body.template operator()<AxisTransforms<2, 3>, AxisTransforms<2, 3>>();
  if (tile.taps == 3) return body.template operator()<Point, AxisTransforms<4, 3>>();
  if (tile.taps == 5) return body.template operator()<Point, AxisTransforms<4, 5>>();
  body.template operator()<Point, AxisTransforms<4, 7>>();
}

constexpr int64_t kMaxChannels = 512;
alignas(64) constexpr float kZeros[kMaxChannels] = {};

/// Transforms whole vectors of one tile, whose points are listed row by row.
template <typename Rows, typename Columns>
HWY_NOINLINE void transform_points(const float* const* points, int64_t channels, Planes target) {
  for (int64_t c = 0; c < channels; c += kLanes) {
    float* plane = target.data + c;
    transform<Rows, Columns>([&](int i, int j) BURNISH_INLINE_LAMBDA { return load(points[i * Columns::kIn + j] + c); },
                             [&](int, int, Floats v) BURNISH_INLINE_LAMBDA {
                               store(v, plane);
                               plane += target.plane_stride;
                             });
  }
}

/// The same for tiles of one row that lie inside the image, which need no list of points. Returns how many of the first
/// `places` are such.
template <typename Rows, typename Columns>
HWY_NOINLINE size_t transform_inner_tiles(std::span<const TilePlace> places, Matrix image, int64_t step,
                                          int64_t channels, Planes target) {
  size_t done = 0;
  for (; done < places.size() && places[done].rows.size() == 1 && places[done].columns.size() == Columns::kIn; ++done) {
    for (int64_t c = 0; c < channels; c += kLanes) {
      const float* point = image.data + places[done].pixel * image.row_stride + c - step;
      float* plane = target.at(done, c).data;
      transform<Rows, Columns>([&](int, int) BURNISH_INLINE_LAMBDA { return load(point += step); },
                               [&](int, int, Floats v) BURNISH_INLINE_LAMBDA {
                                 store(v, plane);
                                 plane += target.plane_stride;
                               });
    }
  }
  return done;
}

struct PointTransform {
  void (*apply)(const float* const* points, int64_t channels, Planes target);
  int rows;
  int columns;
};

void transform_image(PointTransform transform, const TileRun& run, Matrix image, Planes target) {
  constexpr int kMaxPoints = 36;
  const int count = transform.rows * transform.columns;
  const int64_t row_step = run.steps.row * image.row_stride;
  const int64_t column_step = run.steps.column * image.row_stride;
  const float* points[kMaxPoints];
  for (const TilePlace& place : run.places) {
    for (int64_t first = 0; first < run.channels; first += kMaxChannels) {
      std::fill_n(points, count, kZeros);
      const int64_t corner = place.pixel * image.row_stride + first;
      for (int64_t i = place.rows.begin; i < place.rows.end; ++i) {
        for (int64_t j = place.columns.begin; j < place.columns.end; ++j) {
          points[i * transform.columns + j] = image.data + (corner + i * row_step + j * column_step);
        }
      }
      const int64_t channels = std::min(kMaxChannels, run.channels - first);
      const int64_t whole = channels / kLanes * kLanes;
      transform.apply(points, whole, target.at(0, first));
      if (whole == channels) continue;
      float rest[kMaxPoints][kLanes];
      for (int i = 0; i < count; ++i) {
        store(load_first(points[i] + whole, channels - whole), rest[i]);
        points[i] = rest[i];
      }
      transform.apply(points, kLanes, target.at(0, first + whole));
    }
    target = target.at(1, 0);
  }
}

template <typename Rows, typename Columns>
HWY_INLINE void transform_image_by(TileRun run, Matrix image, Planes target) {
  const PointTransform transform{transform_points<Rows, Columns>, Rows::kIn, Columns::kIn};
  if constexpr (Rows::kIn == 1) {
    for (auto rest = run.places; run.channels % kLanes == 0; rest = rest.subspan(1), target = target.at(1, 0)) {
      const size_t done =
          transform_inner_tiles<Rows, Columns>(rest, image, run.steps.column * image.row_stride, run.channels, target);
      if (done == rest.size()) return;
      rest = rest.subspan(done);
      target = target.at(done, 0);
      run.places = rest.first(1);
      transform_image(transform, run, image, target);
      if (rest.size() == 1) return;
    }
  }
  transform_image(transform, run, image, target);
}

void inputs_here(const TileRun& run, Matrix image, Planes target) {
  visit_tile(run.tile, [&]<typename Down, typename Across>() BURNISH_INLINE_LAMBDA {
    transform_image_by<typename Down::Input, typename Across::Input>(run, image, target);
  });
}

void output_grads_here(const TileRun& run, Matrix image, Planes target) {
  visit_tile(run.tile, [&]<typename Down, typename Across>() BURNISH_INLINE_LAMBDA {
    transform_image_by<typename Down::OutputGrad, typename Across::OutputGrad>(run, image, target);
  });
}

/// Transforms one vector of each plane into `results`, row by row.
template <typename Rows, typename Columns>
HWY_INLINE void transform_planes(const float* first, int64_t plane_stride, Floats* results) {
  const int64_t row_stride = Columns::kIn * plane_stride;
  transform<Rows, Columns>([&](int i, int j)
                               BURNISH_INLINE_LAMBDA { return load(first + j * plane_stride + i * row_stride); },
                           [&](int i, int j, Floats v) BURNISH_INLINE_LAMBDA { results[i * Columns::kOut + j] = v; });
}

// A panel's part of a pixel is too short for the hardware prefetcher, so we prefetch this many tiles ahead.
constexpr int kTilesAhead = 2;

HWY_INLINE void prefetch_outputs(const TilePlace& place, const TileRun& run, const Output& output) {
  for (int64_t i = 0; i < place.rows.end; ++i) {
    for (int64_t j = 0; j < place.columns.end; ++j) {
      const int64_t pixel = place.pixel + i * run.steps.row + j * run.steps.column;
      for (int64_t c = 0; c < run.channels; c += 16) {
        prefetch(output.sum_target() + pixel * output.stride + c);
        if (output.residual != nullptr) prefetch(output.residual + pixel * output.residual_stride + c);
      }
    }
  }
}

template <typename Rows, typename Columns>
HWY_NOINLINE void write_outputs(const TileRun& run, Planes source, const Output& output) {
  constexpr int kRows = Rows::kOut;
  constexpr int kColumns = Columns::kOut;
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  const float low = output.clamps() ? output.activation.alpha : -kInfinity;
  const float high = output.clamps() ? output.activation.beta : kInfinity;
  const float* const bias = output.bias;
  const float* const residual = output.residual;
  float* const target = output.sum_target();
  const int64_t stride = output.stride;
  const int64_t residual_stride = output.residual_stride;
  const TileSteps steps = run.steps;

  for (const TilePlace& place : run.places) {
    // A line of whole pixels is one stream, which is prefetched with the block.
    if ((kRows > 1 || run.channels < stride) && &place + kTilesAhead < run.places.data() + run.places.size())
      prefetch_outputs((&place)[kTilesAhead], run, output);
    for (int64_t c = 0; c < run.channels; c += kLanes) {
      const int64_t count = run.channels - c;
      Floats results[kRows * kColumns];
      transform_planes<Rows, Columns>(source.data + c, source.plane_stride, results);
      const Floats offset = bias != nullptr ? load_up_to(bias + c, count) : zeros();
      for (int64_t i = 0; i < place.rows.end; ++i) {
        BURNISH_UNROLL
        for (int j = 0; j < kColumns; ++j) {
          if (j >= place.columns.end) break;
          const int64_t pixel = place.pixel + i * steps.row + j * steps.column;
          Floats z = results[i * kColumns + j] + offset;
          if (residual != nullptr) z += load_up_to(residual + pixel * residual_stride + c, count);
          store_up_to(clamp(z, low, high), target + pixel * stride + c, count);
        }
      }
    }
    source = source.at(1, 0);
  }
}

void outputs_here(const TileRun& run, Planes source, const Output& output) {
  visit_tile(run.tile, [&]<typename Down, typename Across>() BURNISH_INLINE_LAMBDA {
    write_outputs<typename Down::Output, typename Across::Output>(run, source, output);
  });
}

void filters_here(WinogradTile tile, const float* filters, int64_t rows, bool flipped, Planes target) {
  visit_tile(tile, [&]<typename Down, typename Across>() BURNISH_INLINE_LAMBDA {
    using Rows = typename Down::Filter;
    using Columns = typename Across::Filter;
    constexpr int kTaps = Rows::kIn * Columns::kIn;
    for (int64_t row = 0; row < rows; ++row) {
      const float* points[kTaps];
      for (int tap = 0; tap < kTaps; ++tap) {
        points[tap] = filters + (row * kTaps + (flipped ? kTaps - 1 - tap : tap)) * target.row_stride;
      }
      transform_points<Rows, Columns>(points, target.row_stride, target.at(row, 0));
    }
  });
}

void filter_grads_here(WinogradTile tile, Planes source, int64_t rows, int64_t columns, TapRows target) {
  visit_tile(tile, [&]<typename Down, typename Across>() BURNISH_INLINE_LAMBDA {
    using Rows = typename Down::FilterGrad;
    using Columns = typename Across::FilterGrad;
    constexpr int kTaps = Rows::kOut * Columns::kOut;
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t c = 0; c < columns; c += kLanes) {
        Floats results[kTaps];
        transform_planes<Rows, Columns>(source.at(row, c).data, source.plane_stride, results);
        for (int tap = 0; tap < kTaps; ++tap) {
          float* const at = target.data + row * target.row_stride + tap * target.tap_stride + c;
          store_up_to(target.adds ? results[tap] + load_up_to(at, columns - c) : results[tap], at, columns - c);
        }
      }
    }
  });
}

}  // namespace
}  // namespace burnish::kernels::dense::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace burnish::kernels::dense {

HWY_EXPORT(inputs_here);
HWY_EXPORT(output_grads_here);
HWY_EXPORT(outputs_here);
HWY_EXPORT(filters_here);
HWY_EXPORT(filter_grads_here);

void transform_inputs(const TileRun& run, Matrix image, Planes target) {
  HWY_DYNAMIC_DISPATCH(inputs_here)(run, image, target);
}

void transform_output_grads(const TileRun& run, Matrix image, Planes target) {
  HWY_DYNAMIC_DISPATCH(output_grads_here)(run, image, target);
}

void write_tiles(const TileRun& run, Planes products, const Output& output) {
  HWY_DYNAMIC_DISPATCH(outputs_here)(run, products, output);
  if (!output.needs_finish()) return;
  for (const TilePlace& place : run.places) {
    for (int64_t i = 0; i < place.rows.end; ++i) {
      Output line = output.at(place.pixel + i * run.steps.row, 0);
      line.stride *= run.steps.column;
      finish(line, place.columns.end, run.channels);
    }
  }
}

void transform_filters(WinogradTile tile, const float* filters, int64_t rows, bool flipped, Planes target) {
  HWY_DYNAMIC_DISPATCH(filters_here)(tile, filters, rows, flipped, target);
}

void transform_filter_grads(WinogradTile tile, Planes source, int64_t rows, int64_t columns, TapRows target) {
  HWY_DYNAMIC_DISPATCH(filter_grads_here)(tile, source, rows, columns, target);
}

}  // namespace burnish::kernels::dense
#endif
