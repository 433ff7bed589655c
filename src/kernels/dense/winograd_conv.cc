// Convolution and its input gradient by Winograd's method.
#include <array>

#include "kernels/dense/block.h"
#include "kernels/dense/filters.h"
#include "kernels/dense/microkernel.h"
#include "kernels/dense/pack.h"
#include "kernels/dense/pairing.h"
#include "kernels/dense/winograd_transforms.h"

namespace burnish::kernels::dense {
namespace {

using Side = WinogradTiling::Side;

constexpr int64_t kMaxTiles = 128;
// Narrow bundles have their inputs transformed together, in sections of about so many channels.
constexpr int64_t kSectionChannels = 64;
// Paired products take up to so many columns through all planes at once, since each turn balances the inputs again.
constexpr int64_t kPairedColumns = 512;

/// Prefetches a range of memory a few lines at a time, between pieces of other work.
class GradualPrefetch {
 public:
  GradualPrefetch() = default;
  GradualPrefetch(const float* data, Range floats, int64_t turns)
      : data_(data), rest_(floats), turn_floats_(round_up(ceil_div(floats.size(), turns), 16)) {}

  void take_turn() {
    const int64_t end = std::min(rest_.begin + std::min(turn_floats_, kMaxFloats), rest_.end);
    for (; rest_.begin < end; rest_.begin += 16) prefetch(data_ + rest_.begin);
  }

  /// Hands out what so many turns would fetch, for the microkernel to do it.
  PrefetchRange hand_out(int64_t turns) {
    const int64_t floats = std::clamp<int64_t>(rest_.size(), 0, turns * turn_floats_);
    rest_.begin += floats;
    return {data_ + rest_.begin - floats, floats};
  }

 private:
  // More at once would stall the core.
  static constexpr int64_t kMaxFloats = 40 * 16;

  const float* data_ = nullptr;
  Range rest_;
  int64_t turn_floats_ = 0;
};

/// The pixels that the next block will read and write.
using NextPixels = std::array<GradualPrefetch, 3>;

/// With many tiles, each block takes a few of them through all three stages while they are in its cache. With few
/// tiles and many weights, all inputs are transformed first, and blocks then share out the weights; if those change
/// with each run, a block transforms each panel as it comes to it, so they never go out to memory.
class WinogradConv : public Gemm {
 public:
  WinogradConv(const ConvShape& shape, ConvPass pass, WinogradTile tile, const GemmOptions& options)
      : pool_(options.pool),
        flipped_(pass == ConvPass::InputGrad),
        planes_(tile.planes()),
        tiling_(shape, pass, tile),
        filters_(shape, pass),
        panel_count_(filters_.bundles() * filters_.panels().count()),
        section_bundles_(std::clamp<int64_t>(kSectionChannels / filters_.inputs(), 1, filters_.bundles())),
        sections_(ceil_div(filters_.bundles(), section_bundles_)),
        shares_inputs_(tiling_.count() * sections_ < TileShape::kMr * pool_.size() ||
                       tiling_.count() < filters_.outputs() / 4),
        paired_(filters_.bundles() == 1 && pairing_overhead(tiling_.count(), filters_.outputs(), filters_.inputs(),
                                                            options.constant_weights) < options.pairing_budget),
        balance_(filters_.panels(), filters_.inputs()),
        grid_(make_grid()),
        panels_at_once_(paired_ ? std::min(panel_count_, kPairedColumns / filters_.panels().usual_width()) : 1),
        transforms_filters_(!options.constant_weights && !paired_ && shares_inputs_ && grid_.row_blocks() == 1),
        weight_plane_stride_(spread_stride(transforms_filters_ ? filters_.inputs() * filters_.panels().widest(1)
                                                               : filters_.bundles() * filters_.matrix_floats() +
                                                                     (paired_ ? balance_.floats() : 0))),
        input_stride_(spread_stride((shares_inputs_ ? filters_.bundles() : section_bundles_) * filters_.inputs())),
        input_plane_stride_(spread_stride((shares_inputs_ ? tiling_.count() : grid_.largest_rows()) * input_stride_)),
        product_plane_stride_(
            spread_stride(grid_.largest_rows() * product_stride(filters_.panels().widest(panels_at_once_)))) {
    ScratchLayout own;
    own.reserve(std::max(planes_ * product_plane_stride_, filters_.piece_floats()));
    own_offset_ = own.reserve(planes_ * (transforms_filters_ ? weight_plane_stride_
                                         : shares_inputs_    ? 0
                                                             : input_plane_stride_));
    balanced_offset_ = own.reserve(paired_ ? grid_.largest_rows() * balanced_row_stride(balance_.piece_depth()) : 0);
    worker_floats_ = own.size();
  }

  std::string name() const override { return tiling_.name() + (paired_ ? " paired" : ""); }
  int64_t scratch_floats() const override {
    return worker_floats_ * pool_.size() + (shares_inputs_ ? planes_ * input_plane_stride_ : 0);
  }
  int64_t packed_floats() const override { return transforms_filters_ ? 0 : planes_ * weight_plane_stride_; }
  std::string packed_format() const override { return name() + filters_.format(); }

  void pack(const float* b, float* packed, float* scratch) const override {
    filters_.for_each_piece(b, pool_, scratch, [&](int64_t bundle, int64_t panel, Range inputs, const float* rows) {
      transform_piece(panel, inputs, rows, packed + panel_offset(bundle * filters_.panels().count() + panel));
    });
    if (!paired_) return;
    pool_.run(planes_ * balance_.pieces(), [&](int64_t index, int) {
      const OperandB matrix = balanced_weights(packed, index / balance_.pieces());
      balance_piece(matrix, index % balance_.pieces(), Zeros::None, const_cast<float*>(matrix.factors));
    });
  }

  void run(const float* a, const float* b, const Output& output, float* scratch) const override {
    const Planes shared{scratch + worker_floats_ * pool_.size(), input_plane_stride_, input_stride_};
    if (shares_inputs_) {
      pool_.run_ranges(tiling_.count(), 1, [&](int64_t begin, int64_t end, int) {
        read_tiles(a, {begin, end}, {0, filters_.bundles()}, shared.at(begin, 0));
      });
    }
    grid_.run(pool_, [&](const Grid::Block& block, int worker) {
      float* const own = scratch + worker * worker_floats_;
      NextPixels next;
      if (shares_inputs_)
        return run_block(block.rows, block.panels, shared.at(block.rows.begin, 0), b, output, own, next);
      if (block.panels.size() == sections_) next = pixels_after(block.rows, a, output);
      const Planes inputs{own + own_offset_, input_plane_stride_, input_stride_};
      const int64_t count = filters_.panels().count();
      for (int64_t section = block.panels.begin; section < block.panels.end; ++section) {
        const Range bundles{section * section_bundles_, std::min((section + 1) * section_bundles_, filters_.bundles())};
        read_tiles(a, block.rows, bundles, inputs);
        run_block(block.rows, {bundles.begin * count, bundles.end * count}, inputs, b, output, own, next);
      }
    });
  }

 private:
  Grid make_grid() const {
    const int64_t tiles = tiling_.count();
    const int64_t columns = filters_.bundles() * filters_.panels().padded_columns();
    const double work =
        static_cast<double>(planes_ * std::max(tiles, TileShape::kMr)) * columns * (filters_.inputs() + 16);
    const int64_t wanted = wanted_tasks(work, pool_.size());
    if (shares_inputs_) {
      const Grid::Shape shape{1, tiles, panel_count_, std::max(columns, tiles + 1), kMaxTiles, panel_count_};
      return {paired_ ? with_pairing_limits(shape, filters_.panels()) : shape, wanted, pool_.size()};
    }
    const int64_t floats_per_tile = planes_ * (section_bundles_ * filters_.inputs() + filters_.panels().widest(1));
    const int64_t max_tiles = std::clamp<int64_t>(cache_floats() / floats_per_tile / 6 * 6, 36, 96);
    // The grid's panels are sections here, since two blocks within one section would transform the same inputs twice.
    return {{1, tiles, sections_, sections_ > 1 ? columns : 1, max_tiles, sections_, 1, 24}, wanted, pool_.size()};
  }

  /// Of a panel in the first plane of the packed filters. Panels are counted through the bundles.
  int64_t panel_offset(int64_t index) const {
    const Panels& panels = filters_.panels();
    return index / panels.count() * filters_.matrix_floats() + panels.first(index % panels.count()) * filters_.inputs();
  }

  int64_t product_stride(int64_t columns) const { return paired_ ? spread_stride(columns) : columns; }

  OperandB balanced_weights(const float* packed, int64_t plane) const {
    const float* const data = packed + plane * weight_plane_stride_;
    return {.data = data,
            .panels = filters_.panels(),
            .packed_rows = filters_.inputs(),
            .factors = data + filters_.matrix_floats()};
  }

  void transform_piece(int64_t panel, Range inputs, const float* rows, float* first_plane) const {
    const Planes target{first_plane, weight_plane_stride_, filters_.panels().width(panel)};
    transform_filters(tiling_.tile(), rows, inputs.size(), flipped_, target.at(inputs.begin, 0));
  }

  NextPixels pixels_after(Range tiles, const float* image, const Output& output) const {
    const auto prefetcher = [&](const float* data, int64_t stride, Side side) {
      const Range floats{tiling_.pixels_reached(tiles.end, side) * stride,
                         tiling_.pixels_reached(tiles.end + tiles.size(), side) * stride};
      return data != nullptr ? GradualPrefetch(data, floats, planes_ * panel_count_) : GradualPrefetch();
    };
    const bool is_dense = output.stride == tiling_.image(Side::Output).channels;
    return {
        prefetcher(image, tiling_.image(Side::Input).channels, Side::Input),
        prefetcher(is_dense ? output.data : nullptr, output.stride, Side::Output),
        prefetcher(output.residual != output.data ? output.residual : nullptr, output.residual_stride, Side::Output)};
  }

  void read_tiles(const float* image, Range tiles, Range bundles, Planes target) const {
    const int64_t channels = bundles.size() * filters_.inputs();
    const Matrix pixels{image + bundles.begin * filters_.inputs(), tiling_.image(Side::Input).channels};
    TilePlace places[kMaxTiles];
    for (int64_t first = tiles.begin; first < tiles.end; first += kMaxTiles) {
      const Range some{first, std::min(tiles.end, first + kMaxTiles)};
      tiling_.locate(some, Side::Input, places);
      transform_inputs({tiling_.tile(), {places, places + some.size()}, tiling_.steps(Side::Input), channels}, pixels,
                       target.at(first - tiles.begin, 0));
    }
  }

  void run_block(Range tiles, Range panels, Planes inputs, const float* b, const Output& output, float* own,
                 NextPixels& next) const {
    TilePlace places[kMaxTiles];
    tiling_.locate(tiles, Side::Output, places);
    if (paired_) return run_paired({places, places + tiles.size()}, panels, inputs, b, output, own, next);
    for (int64_t index = panels.begin; index < panels.end; ++index) {
      const int64_t bundle = index / filters_.panels().count();
      const int64_t panel = index % filters_.panels().count();
      const Range columns = filters_.panels().columns(panel);
      const Planes products{own, product_plane_stride_, filters_.panels().width(panel)};
      const Planes a = inputs.at(0, (shares_inputs_ ? bundle : bundle % section_bundles_) * filters_.inputs());
      if (transforms_filters_) {
        float* const weights = own + own_offset_;
        filters_.for_each_piece_of(bundle, panel, b, own, [&](int64_t, int64_t, Range piece, const float* rows) {
          transform_piece(panel, piece, rows, weights);
        });
        multiply_planes(a, tiles.size(), weights, weights, products, next);
      } else {
        multiply_planes(a, tiles.size(), b + panel_offset(index), b + panel_offset((index + 1) % panel_count_),
                        products, next);
      }
      write_tiles({tiling_.tile(), {places, places + tiles.size()}, tiling_.steps(Side::Output), columns.size()},
                  products, output.at(0, bundle * filters_.outputs() + columns.begin));
    }
  }

  void run_paired(std::span<const TilePlace> places, Range panels, Planes inputs, const float* b, const Output& output,
                  float* own, NextPixels& next) const {
    const int64_t turns = ceil_div(panels.size(), panels_at_once_);
    for (int64_t turn = 0; turn < turns; ++turn) {
      const Range part = even_part(panels.size(), turns, turn);
      const Range some{panels.begin + part.begin, panels.begin + part.end};
      const Range columns = filters_.panels().columns(some);
      const Planes products{own, product_plane_stride_, product_stride(columns.size())};
      for (int64_t plane = 0; plane < planes_; ++plane) {
        const float* const next_weights = plane + 1 < planes_ ? balanced_weights(b, plane + 1).at(0, some.begin)
                                                              : b + panel_offset(some.end % panel_count_);
        OperandB weights = balanced_weights(b, plane);
        weights.panels = Panels(filters_.panels().padded_columns());
        multiply({{inputs.plane(plane), inputs.row_stride}, std::ssize(places), filters_.inputs()}, weights, some,
                 {products.plane(plane) - columns.begin, products.row_stride},
                 {next_weights,
                  next[plane % next.size()].hand_out(next.size() * some.size()),
                  {inputs.plane(plane + 1), std::ssize(places) * inputs.row_stride}},
                 own + balanced_offset_);
      }
      write_tiles({tiling_.tile(), places, tiling_.steps(Side::Output), columns.size()}, products,
                  output.at(0, columns.begin));
    }
  }

  /// Multiplies one panel in every plane. The planes are padded, so the microkernel never meets a partial vector.
  void multiply_planes(Planes inputs, int64_t tiles, const float* weights, const float* next_weights, Planes products,
                       NextPixels& next) const {
    const int64_t width = products.row_stride;
    // Those stay in the cache, which leaves the microkernel's prefetches to the pixels.
    const bool has_small_weights = !shares_inputs_ && tiling_.tile().rows == 1 && packed_floats() <= cache_floats() / 2;
    MicrokernelArgs args{
        {{nullptr, inputs.row_stride}, tiles, filters_.inputs()}, nullptr, width, width, {nullptr, width}};
    for (int64_t plane = 0; plane < planes_; ++plane) {
      args.a.matrix.data = inputs.plane(plane);
      args.panel = weights + plane * weight_plane_stride_;
      args.output.data = products.plane(plane);
      if (has_small_weights) {
        args.prefetch_range = next[plane % next.size()].hand_out(next.size());
        run_microkernel(args);
        continue;
      }
      args.prefetch_range = {plane + 1 < planes_ ? args.panel + weight_plane_stride_ : next_weights,
                             filters_.inputs() * width};
      run_microkernel(args);
      for (GradualPrefetch& prefetcher : next) prefetcher.take_turn();
    }
  }

  ThreadPool& pool_;
  bool flipped_;
  int64_t planes_;
  WinogradTiling tiling_;
  Filters filters_;
  int64_t panel_count_;
  int64_t section_bundles_;
  int64_t sections_;
  bool shares_inputs_;
  bool paired_;
  Balance balance_;
  Grid grid_;
  int64_t panels_at_once_;
  bool transforms_filters_;
  int64_t weight_plane_stride_;
  int64_t input_stride_;
  int64_t input_plane_stride_;
  int64_t product_plane_stride_;
  /// Where a worker keeps its own inputs or filters, after its products.
  int64_t own_offset_;
  int64_t balanced_offset_;
  int64_t worker_floats_;
};

}  // namespace

GemmPtr make_winograd_conv(const ConvShape& shape, ConvPass pass, WinogradTile tile, const GemmOptions& options) {
  return std::make_unique<WinogradConv>(shape, pass, tile, options);
}

}  // namespace burnish::kernels::dense
