// Winograd's method for small images with many channels, where reading the weights is the limit. Transformed filters
// are four times as large, so these stay as they are, and each run transforms them in registers.
#include "kernels/dense/block.h"
#include "kernels/dense/compact_products.h"
#include "kernels/dense/filters.h"
#include "kernels/dense/winograd_transforms.h"

namespace burnish::kernels::dense {
namespace {

constexpr int64_t kPiece = CompactProduct::kPiece;
constexpr int64_t kGroup = CompactProduct::kGroup;
using Side = WinogradTiling::Side;

class CompactWinograd : public Gemm {
 public:
  CompactWinograd(const ConvShape& shape, ConvPass pass, ThreadPool& pool)
      : pool_(pool),
        flipped_(pass == ConvPass::InputGrad),
        tiling_(shape, pass, kCompactTile),
        filters_(shape, pass),
        lanes_(filters_.panels().lanes()),
        input_places_(tiling_.count()),
        output_places_(tiling_.count()),
        worker_floats_(
            round_up(std::max(kCompactTile.planes() * tiling_.count() * lanes_, filters_.piece_floats()), 16)) {
    tiling_.locate({0, tiling_.count()}, Side::Input, input_places_.data());
    tiling_.locate({0, tiling_.count()}, Side::Output, output_places_.data());
  }

  std::string name() const override { return tiling_.name() + " compact"; }
  int64_t scratch_floats() const override { return worker_floats_ * pool_.size() + pieces() * piece_floats(); }
  int64_t packed_floats() const override { return filters_.taps() * filters_.matrix_floats(); }
  std::string packed_format() const override { return name() + filters_.format(); }

  /// As [vector of outputs][input][tap][lane].
  void pack(const float* b, float* packed, float* scratch) const override {
    const int64_t taps = filters_.taps();
    filters_.for_each_piece(b, pool_, scratch, [&](int64_t, int64_t panel, Range inputs, const float* rows) {
      const int64_t width = filters_.panels().width(panel);
      for (int64_t column = 0; column < width; column += lanes_) {
        float* const target = packed + filter_offset(filters_.panels().first(panel) + column, inputs.begin);
        for (int64_t input = 0; input < inputs.size(); ++input) {
          const float* const source = rows + (input * taps + (flipped_ ? taps - 1 : 0)) * width + column;
          pack_compact({source, flipped_ ? -width : width}, target + input * taps * lanes_);
        }
      }
    });
  }

  void run(const float* a, const float* b, const Output& output, float* scratch) const override {
    float* const inputs = scratch + worker_floats_ * pool_.size();
    pool_.run_ranges(pieces() * tiling_.count(), 4, [&](int64_t begin, int64_t end, int) {
      for (int64_t i = begin; i < end; ++i) {
        const auto [tile, piece] = std::div(i, pieces());
        const Range channels = channels_of(piece);
        transform_inputs(
            {kCompactTile, {&input_places_[tile], 1}, tiling_.steps(Side::Input), channels.size()},
            {a + channels.begin, filters_.inputs()},
            {inputs + piece * piece_floats() + tile / kGroup * CompactProduct::kGroupFloats + tile % kGroup * kPiece,
             CompactProduct::kPlaneFloats, kPiece});
      }
    });
    // A task writes whole cache lines.
    pool_.run(ceil_div(filters_.outputs(), 16), [&](int64_t line, int worker) {
      for (int64_t first = 16 * line; first < std::min(16 * (line + 1), filters_.outputs()); first += lanes_)
        compute_vector(inputs, b, first, output, scratch + worker * worker_floats_);
    });
  }

 private:
  int64_t pieces() const { return ceil_div(filters_.inputs(), kPiece); }
  int64_t piece_floats() const { return ceil_div(tiling_.count(), kGroup) * CompactProduct::kGroupFloats; }
  Range channels_of(int64_t piece) const { return {piece * kPiece, std::min((piece + 1) * kPiece, filters_.inputs())}; }
  int64_t filter_offset(int64_t first_output, int64_t input) const {
    return (first_output * filters_.inputs() + input * lanes_) * filters_.taps();
  }

  void compute_vector(const float* inputs, const float* b, int64_t first, const Output& output, float* sums) const {
    for (int64_t piece = 0; piece < pieces(); ++piece) {
      const Range channels = channels_of(piece);
      multiply_compact({b + filter_offset(first, channels.begin), channels.size(), inputs + piece * piece_floats(),
                        tiling_.count(), sums, piece > 0});
    }
    write_tiles(
        {kCompactTile, output_places_, tiling_.steps(Side::Output), std::min(lanes_, filters_.outputs() - first)},
        {sums, lanes_, kCompactTile.planes() * lanes_}, output.at(0, first));
  }

  ThreadPool& pool_;
  bool flipped_;
  WinogradTiling tiling_;
  Filters filters_;
  int64_t lanes_;
  std::vector<TilePlace> input_places_;
  std::vector<TilePlace> output_places_;
  int64_t worker_floats_;
};

}  // namespace

bool can_stay_compact(const ConvShape& shape) {
  const std::vector<WinogradTile> tiles = winograd_tiles(shape);
  return shape.groups == 1 && std::ranges::find(tiles, kCompactTile) != tiles.end();
}

GemmPtr make_compact_winograd(const ConvShape& shape, ConvPass pass, const GemmOptions& options) {
  return std::make_unique<CompactWinograd>(shape, pass, options.pool);
}

}  // namespace burnish::kernels::dense
