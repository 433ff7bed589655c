// Chooses how to compute a convolution: by a model of its cost and never by timing, so that results repeat.
#include "kernels/dense/conv.h"

#include <optional>

#include "kernels/dense/bf16.h"
#include "kernels/dense/compact_products.h"
#include "kernels/dense/filters.h"
#include "kernels/dense/pairing.h"
#include "kernels/dense/winograd_tiling.h"

namespace burnish::kernels::dense {
namespace {

bool only_mixes_channels(const ConvShape& shape) {
  const auto is_point = [](const Window& w) {
    return w.size == 1 && w.stride == 1 && w.pad_before == 0 && w.pad_after == 0;
  };
  return shape.groups == 1 && is_point(shape.rows) && is_point(shape.columns);
}

MatMulShape as_matmul(const ConvShape& shape, ConvPass pass) {
  const int64_t pixels = shape.batch * shape.x.height * shape.x.width;
  const int64_t in = shape.x.channels;
  const int64_t out = shape.y.channels;
  if (pass == ConvPass::Forward) return {{}, pixels, out, in, {in, 1}, {1, in}};
  if (pass == ConvPass::InputGrad) return {{}, pixels, in, out, {out, 1}, {in, 1}};
  return {{}, out, in, pixels, {1, out}, {in, 1}};
}

/// The memory bandwidth that one core gets while the others are busy too, in the cycles of the estimates.
double bytes_per_cycle() {
  if (tile_shape().lanes != 16) return 4;
#if defined(__x86_64__)
  // Zen 4, which lacks that extension, takes two of its own cycles for one of those.
  if (__builtin_cpu_is("amd")) return __builtin_cpu_supports("avx512vp2intersect") ? 5 : 10;
#endif
  return 7;
}

/// Estimates in cycles of one core that does two multiply-adds of vectors in each.
class CostModel {
 public:
  CostModel(const ConvShape& shape, ConvPass pass, const GemmOptions& options)
      : shape_(shape),
        pass_(pass),
        packs_each_run_(!options.constant_weights),
        filters_(shape, pass),
        narrows_(options.bf16 && pass != ConvPass::FilterGrad && shape.groups == 1 &&
                 bf16_pays_gathered(filters_.outputs(), filters_.taps() * filters_.inputs())),
        pairing_budget_(pass != ConvPass::FilterGrad && shape.groups == 1 ? options.pairing_budget : 0),
        lanes_(static_cast<double>(filters_.panels().lanes())),
        output_vectors_(filters_.bundles() * filters_.panels().padded_columns() / lanes_) {}

  double direct() const {
    const ImageShape& image = pass_ == ConvPass::InputGrad ? shape_.x : shape_.y;
    const auto pixels = static_cast<double>(shape_.batch * image.height * image.width);
    const double gathers = pass_ == ConvPass::FilterGrad ? 2 * pixels * shape_.taps() * input_vectors() : 0;
    const int64_t phases = pass_ == ConvPass::InputGrad ? shape_.rows.stride * shape_.columns.stride : 1;
    return products(pixels, ceil_div(shape_.taps(), phases), 1, narrows_) + gathers;
  }

  double winograd(WinogradTile tile) const {
    const auto tiles = static_cast<double>(WinogradTiling(shape_, pass_, tile).count());
    return products(tiles, 1, tile.planes(), false) + transforms(tiles, tile);
  }

  double compact_winograd() const {
    const int64_t tiles = WinogradTiling(shape_, pass_, kCompactTile).count();
    // For each vector of filters, which each group of tiles transforms again.
    const auto arithmetic = static_cast<double>(22 * tiles + 24 * ceil_div(tiles, CompactProduct::kGroup));
    const double traffic = static_cast<double>(shape_.taps()) * lanes_ * sizeof(float) / bytes_per_cycle();
    return output_vectors_ * static_cast<double>(filters_.inputs()) * std::max(arithmetic, traffic) +
           transforms(static_cast<double>(tiles), kCompactTile);
  }

 private:
  double transforms(double tiles, WinogradTile tile) const {
    constexpr double kCyclesPerVector = 3.5;
    return kCyclesPerVector * tiles * tile.planes() * (input_vectors() + output_vectors_);
  }

  double input_vectors() const { return filters_.bundles() * filters_.inputs() / lanes_; }

  double products(double rows, int64_t taps, int64_t planes, bool narrows) const {
    constexpr double kIdleSteps = 4;  // the overhead of starting and storing a tile, as extra depth
    const double depth = static_cast<double>(taps * filters_.inputs());
    const bool pairs = pairing_overhead(static_cast<int64_t>(rows), filters_.outputs(), taps * filters_.inputs(),
                                        !packs_each_run_) < pairing_budget_;
    const double float_time = pairs ? 0.85 : 1;
    const double arithmetic =
        (narrows ? 0.5 : float_time) * planes * std::max(rows, 4.) * output_vectors_ * (depth + kIdleSteps) / 2;
    const double traffic =
        (narrows ? 0.5 : 1) * planes * output_vectors_ * depth * lanes_ * sizeof(float) / bytes_per_cycle();
    // Reading constant weights overlaps the arithmetic. Other weights must be packed first, so the two times add up.
    return packs_each_run_ ? arithmetic + traffic : std::max(arithmetic, traffic);
  }

  const ConvShape& shape_;
  ConvPass pass_;
  bool packs_each_run_;
  Filters filters_;
  /// Only the direct algorithm can use bfloat16: Winograd's transforms would magnify its rounding.
  bool narrows_;
  double pairing_budget_;
  double lanes_;
  double output_vectors_;
};

/// The steps of a widened convolution that fill a vector, or 0 if the channels take more than half of one already.
int64_t widening_steps(const ConvShape& shape, ConvPass pass) {
  const int64_t lanes = tile_shape().lanes;
  const int64_t outputs = (pass == ConvPass::Forward ? shape.y : shape.x).channels;
  if (2 * outputs > lanes || !can_widen(shape, pass)) return 0;
  return std::max<int64_t>(lanes / widened_shape(shape, pass, 1).y.channels, 1);
}

double widened_cost(const ConvShape& shape, ConvPass pass, int64_t steps, const GemmOptions& options) {
  constexpr double kCyclesPerMovedFloat = 0.5;
  const ConvShape wide = widened_shape(shape, pass, steps);
  return CostModel(wide, ConvPass::Forward, options).direct() +
         kCyclesPerMovedFloat * static_cast<double>(wide.batch * wide.y.height * wide.y.width * wide.y.channels);
}

}  // namespace

std::vector<WinogradTile> winograd_tiles(const ConvShape& shape) {
  if (shape.rows.stride != 1 || shape.columns.stride != 1) return {};
  if (shape.rows.size == 3 && shape.columns.size == 3) return {{4, 4}, {2, 2}};
  const int64_t taps = shape.columns.size;
  if (shape.rows.size == 1 && (taps == 3 || taps == 5 || taps == 7)) return {{1, 4, static_cast<int>(taps)}};
  return {};
}

GemmPtr make_conv(const ConvShape& shape, ConvPass pass, const GemmOptions& given) {
  GemmOptions options = given;
  // A few pixels wait for the weights, and pairing does not shorten that.
  if (shape.batch * shape.y.height * shape.y.width < 100) options.pairing_budget = 0;
  if (only_mixes_channels(shape)) return make_matmul(as_matmul(shape, pass), options);
  if (has_narrow_groups(shape)) return make_narrow_conv(shape, pass, options);
  const CostModel model(shape, pass, options);
  // Winograd's results are a little less exact, so it must be clearly faster.
  double least = 0.9 * model.direct();
  std::optional<WinogradTile> best;
  for (const WinogradTile tile : winograd_tiles(shape)) {
    const double cost = model.winograd(tile);
    if (cost >= least) continue;
    least = cost;
    best = tile;
  }
  if (const int64_t steps = widening_steps(shape, pass); steps > 0 && widened_cost(shape, pass, steps, options) < least)
    return make_widened_conv(shape, pass, steps, options);
  // Its sums need 32 registers, and only AVX-512 has been timed.
  if (options.constant_weights && pass != ConvPass::FilterGrad && tile_shape().lanes == 16 && can_stay_compact(shape) &&
      model.compact_winograd() < least)
    return make_compact_winograd(shape, pass, options);
  if (pass == ConvPass::FilterGrad) {
    return best ? make_winograd_filter_grad(shape, *best, options) : make_direct_filter_grad(shape, options);
  }
  return best ? make_winograd_conv(shape, pass, *best, options) : make_direct_conv(shape, pass, options);
}

}  // namespace burnish::kernels::dense
