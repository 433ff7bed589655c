// Convolution and its input gradient by Winograd's method.
#include "kernels/dense/block.h"
#include "kernels/dense/filters.h"
#include "kernels/dense/pack.h"
#include "kernels/dense/winograd_transforms.h"

namespace burnish::kernels::dense {
namespace {

using Side = WinogradTiling::Side;

constexpr int64_t kMostTiles = 96;

/// With many tiles, each block takes a few of them through all three stages while they are in its cache. With few
/// tiles and many weights, all inputs are transformed first, and blocks then share out the weights.
class WinogradConv : public Product {
 public:
  WinogradConv(const ConvShape& shape, ConvPass pass, WinogradTile tile, const PlanOptions& options)
      : pool_(options.pool),
        flipped_(pass == ConvPass::InputGrad),
        planes_(tile.planes()),
        tiling_(shape, pass, tile),
        filters_(shape, pass),
        weight_plane_stride_(spread_stride(filters_.bundles() * filters_.matrix_floats())),
        shares_inputs_(tiling_.count() < std::max<int64_t>(24 * pool_.size(), filters_.outputs() / 2)),
        pass_panels_(std::max<int64_t>(1, 32 / filters_.panels().usual_width())),
        grid_(make_grid()),
        input_stride_(spread_stride(tiling_.image(Side::Input).channels)),
        input_plane_stride_(spread_stride((shares_inputs_ ? tiling_.count() : grid_.largest_rows()) * input_stride_)),
        product_stride_(filters_.panels().widest(pass_panels_)),
        product_plane_stride_(spread_stride(grid_.largest_rows() * product_stride_)),
        worker_floats_(planes_ * (product_plane_stride_ + (shares_inputs_ ? 0 : input_plane_stride_))) {}

  std::string name() const override { return tiling_.name(); }
  int64_t scratch_floats() const override {
    return std::max(worker_floats_, filters_.piece_floats()) * pool_.size() +
           (shares_inputs_ ? planes_ * input_plane_stride_ : 0);
  }
  int64_t packed_floats() const override { return planes_ * weight_plane_stride_; }
  std::string packed_format() const override { return name() + filters_.format(); }

  void pack(const float* b, float* packed, float* scratch) const override {
    filters_.for_each_piece(b, pool_, scratch, [&](int64_t bundle, int64_t panel, Range inputs, const float* rows) {
      auto* const first = const_cast<float*>(weights(packed, 0, bundle).at(inputs.begin, panel));
      transform_filters(tiling_.tile(), rows, inputs.size(), flipped_,
                        {first, weight_plane_stride_, filters_.panels().width(panel)});
    });
  }

  void run(const float* a, const float* b, const Output& output, float* scratch) const override {
    const Planes shared{scratch + worker_floats_ * pool_.size(), input_plane_stride_, input_stride_};
    if (shares_inputs_) {
      pool_.run_ranges(tiling_.count(), 1, [&](int64_t begin, int64_t end, int) {
        read_tiles(a, {begin, end}, shared.at(begin, 0));
      });
    }
    grid_.run(pool_, [&](const Grid::Block& block, int worker) {
      const Planes products{scratch + worker * worker_floats_, product_plane_stride_, product_stride_};
      const Planes own{products.plane(planes_), input_plane_stride_, input_stride_};
      if (!shares_inputs_) read_tiles(a, block.rows, own);
      run_block(block, shares_inputs_ ? shared.at(block.rows.begin, 0) : own, b, products, output);
    });
  }

 private:
  Grid make_grid() const {
    const int64_t tiles = tiling_.count();
    const int64_t panels = filters_.bundles() * filters_.panels().count();
    const int64_t columns = filters_.bundles() * filters_.panels().padded_columns();
    const int64_t wanted = wanted_tasks(
        static_cast<double>(planes_ * std::max<int64_t>(tiles, 6)) * columns * (filters_.inputs() + 16), pool_.size());
    if (shares_inputs_)
      return {{1, tiles, panels, std::max(columns, tiles + 1), kMostTiles, panels}, wanted, pool_.size()};
    const int64_t floats_per_tile =
        planes_ * (tiling_.image(Side::Input).channels + filters_.panels().widest(pass_panels_));
    const int64_t most_tiles = std::clamp<int64_t>(cache_floats() / floats_per_tile / 6 * 6, 24, kMostTiles);
    // One panel stands for them all, since each block would transform the same inputs again.
    return {{1, tiles, 1, 1, most_tiles, 1}, wanted, pool_.size()};
  }

  Right weights(const float* packed, int64_t plane, int64_t bundle) const {
    return {packed + plane * weight_plane_stride_ + bundle * filters_.matrix_floats(), filters_.panels(),
            filters_.inputs()};
  }

  void read_tiles(const float* image, Range tiles, Planes target) const {
    const int64_t channels = tiling_.image(Side::Input).channels;
    TilePlace places[kMostTiles];
    for (int64_t first = tiles.begin; first < tiles.end; first += kMostTiles) {
      const Range some{first, std::min(tiles.end, first + kMostTiles)};
      tiling_.locate(some, Side::Input, places);
      transform_inputs({tiling_.tile(), {places, places + some.size()}, tiling_.steps(Side::Input), channels},
                       {image, channels}, target.at(first - tiles.begin, 0));
    }
  }

  void run_block(const Grid::Block& block, Planes inputs, const float* packed, Planes products,
                 const Output& output) const {
    TilePlace places[kMostTiles];
    tiling_.locate(block.rows, Side::Output, places);
    const int64_t count = filters_.panels().count();
    const Range all = shares_inputs_ ? block.panels : Range{0, filters_.bundles() * count};
    for (int64_t next = all.begin; next < all.end;) {
      const int64_t bundle = next / count;
      const Range panels{next % count, std::min({count, next % count + pass_panels_, all.end - bundle * count})};
      const Range columns = filters_.panels().columns(panels);
      next += panels.size();
      const int64_t following = next % (filters_.bundles() * count);
      // The planes are padded, so the tile need not mind a last vector that is not whole.
      const Panels whole(round_up(columns.size(), filters_.panels().lanes()));
      for (int64_t plane = 0; plane < planes_; ++plane) {
        Right right{weights(packed, plane, bundle).at(0, panels.begin), whole, filters_.inputs()};
        right.upcoming = plane + 1 < planes_ ? right.data + weight_plane_stride_
                                             : weights(packed, 0, following / count).at(0, following % count);
        const Left left{
            {inputs.plane(plane) + bundle * filters_.inputs(), input_stride_}, block.rows.size(), filters_.inputs()};
        multiply(left, right, whole.all(), {products.plane(plane), product_stride_});
      }
      write_tiles({tiling_.tile(), {places, places + block.rows.size()}, tiling_.steps(Side::Output), columns.size()},
                  products, output.at(0, bundle * filters_.outputs() + columns.begin));
    }
  }

  static void write_tiles(const TileRun& run, Planes products, const Output& output) {
    transform_outputs(run, products, output);
    if (!output.needs_finish()) return;
    for (const TilePlace& place : run.places) {
      for (int64_t i = 0; i < place.rows.end; ++i) {
        Output line = output.at(place.pixel + i * run.steps.row, 0);
        line.stride *= run.steps.column;
        finish(line, place.columns.end, run.channels);
      }
    }
  }

  ThreadPool& pool_;
  bool flipped_;
  int64_t planes_;
  WinogradTiling tiling_;
  Filters filters_;
  int64_t weight_plane_stride_;
  bool shares_inputs_;
  /// How many panels go through all planes before their outputs are written.
  int64_t pass_panels_;
  Grid grid_;
  int64_t input_stride_;
  int64_t input_plane_stride_;
  int64_t product_stride_;
  int64_t product_plane_stride_;
  int64_t worker_floats_;
};

}  // namespace

ProductPtr plan_winograd_conv(const ConvShape& shape, ConvPass pass, WinogradTile tile, const PlanOptions& options) {
  return std::make_unique<WinogradConv>(shape, pass, tile, options);
}

}  // namespace burnish::kernels::dense
