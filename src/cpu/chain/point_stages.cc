// The steps of a 1×1 convolution in float32. They drive the microkernel themselves, so that it prefetches the next
// band.
#include "cpu/chain/stage.h"
#include "kernels/dense/block.h"
#include "kernels/dense/pack.h"
#include "kernels/stream/reducer.h"

namespace burnish::cpu {
namespace {

namespace dense = kernels::dense;

constexpr int64_t kPiecePixels = 20 * dense::TileShape::kMr;

class PointStage : public Stage {
 public:
  using Stage::Stage;

  std::array<const Shape*, 2> prefetched_shapes() const final { return {&kAnyShape, &kAnyShape}; }

 protected:
  /// Calls `multiply(pixels, hints)` for pieces of the band, each with its share of the prefetches.
  void for_each_piece(const Call& call, FunctionRef<void(dense::Range, const dense::PrefetchHints&)> multiply) const {
    constexpr int64_t kRows = dense::TileShape::kMr;
    const int64_t tiles = ceil_div(pixels(call), kRows);
    const int64_t pieces = ceil_div(tiles, kPiecePixels / kRows);
    for (int64_t piece = 0; piece < pieces; ++piece) {
      const auto share = [&](const Ahead& ahead) {
        return dense::PrefetchRange{ahead.next, ahead.floats}.part(pieces, piece);
      };
      const dense::Range own = dense::even_part(tiles, pieces, piece);
      multiply({own.begin * kRows, std::min(own.end * kRows, pixels(call))},
               {nullptr, share(call.ahead[0]), share(call.ahead[1])});
    }
  }
};

class PointImageStage final : public PointStage {
 public:
  explicit PointImageStage(const StageRequest& request)
      : PointStage(request), depth_(chain_.values[step_.operands[0]][3]), panels_(domain()[3]) {
    ConstantOperands& constants = request.request.constants;
    if (!constants.is_constant(step_.operands[1])) return;
    packed_ =
        constants.packed(step_.operands[1], name() + (" band " + std::to_string(panels_.usual_width())), packed_bytes(),
                         [&](Address from, Address to) { pack(from.as<float>(), to.as<float>()); });
  }

  const char* name() const override { return step_.kind == ChainStep::Kind::Conv ? "conv" : "conv input grad"; }
  size_t shared_bytes() const override { return packed_ ? 0 : packed_bytes(); }

  void begin(const Call& call) const override {
    if (!packed_) pack(operand(call, 1), as_floats(call.shared));
  }

  void run(const Call& call) const override {
    const dense::Matrix source{operand(call, 0, call.rows.begin), depth_};
    const dense::OperandB weights{as_floats(packed_ ? packed_->host() : call.shared), panels_, depth_};
    const dense::Output output = gemm_output(call);
    for_each_piece(call, [&](dense::Range rows, const dense::PrefetchHints& hints) {
      dense::multiply({source.at(rows.begin, 0), rows.size(), depth_}, weights, panels_.all(), output.at(rows.begin, 0),
                      hints);
    });
  }

 private:
  size_t packed_bytes() const { return depth_ * panels_.padded_columns() * sizeof(float); }

  void pack(const float* filters, float* packed) const {
    const dense::Matrix matrix{filters, chain_.filters_of(step_)[1]};
    pool_.run_ranges(panels_.count(), kernels::grain_for(depth_ * panels_.usual_width()),
                     [&](int64_t begin, int64_t end, int) {
                       dense::pack_panels(step_.kind == ChainStep::Kind::Conv ? matrix.transposed() : matrix, depth_,
                                          panels_, {begin, end}, packed + panels_.first(begin) * depth_);
                     });
  }

  int64_t depth_;
  dense::Panels panels_;
  BufferPtr packed_;
};

/// Sums the product of the two images, with the wider one as B.
class PointFilterStage final : public PointStage {
 public:
  explicit PointFilterStage(const StageRequest& request)
      : PointStage(request),
        filters_(chain_.filters_of(step_)),
        b_slot_(filters_[0] > filters_[1] ? 1 : 0),
        rows_(filters_[b_slot_]),
        columns_(filters_[1 - b_slot_]),
        panels_(columns_),
        pitch_(round_up(rows_ * panels_.padded_columns(), 16)) {}

  const char* name() const override { return "conv filter grad"; }
  size_t shared_bytes() const override { return plan_.parts * pitch_ * sizeof(float); }
  size_t own_bytes() const override { return packs_b() ? kPiecePixels * panels_.padded_columns() * sizeof(float) : 0; }

  void run(const Call& call) const override {
    const dense::Matrix a{operand(call, 1 - b_slot_, call.rows.begin), rows_};
    const dense::Matrix b{operand(call, b_slot_, call.rows.begin), columns_};
    float* const sums = as_floats(call.shared) + call.part * pitch_;
    const int64_t stride = panels_.padded_columns();
    if (call.starts_part) std::fill_n(sums, pitch_, 0.F);
    for_each_piece(call, [&](dense::Range depth, const dense::PrefetchHints& hints) {
      const dense::Matrix rows = b.at(depth.begin, 0);
      dense::OperandB piece{.data = rows.data, .panels = dense::Panels(stride), .row_stride = stride};
      if (packs_b()) {
        dense::pack_panels(rows, depth.size(), panels_, panels_.all(), as_floats(call.own));
        piece = {as_floats(call.own), piece.panels, depth.size()};
      }
      dense::multiply({a.at(depth.begin, 0).transposed(), rows_, depth.size()}, piece, panels_.all(),
                      {.data = sums, .stride = stride, .residual = sums, .residual_stride = stride}, hints);
    });
  }

  void end(const Call& call) const override {
    kernels::add_parts(as_floats(call.shared), plan_.parts, pitch_, pool_);
    const dense::Matrix sums{as_floats(call.shared), panels_.padded_columns()};
    dense::copy_matrix(b_slot_ == 0 ? sums : sums.transposed(), filters_[0], filters_[1], result(call, 0), filters_[1]);
  }

 private:
  /// In place, the microkernel needs whole vectors, and reads each of them once for six rows of the result.
  bool packs_b() const { return columns_ != panels_.padded_columns() || rows_ >= 8 * dense::TileShape::kMr; }

  const Shape& filters_;
  size_t b_slot_;
  int64_t rows_;
  int64_t columns_;
  dense::Panels panels_;
  int64_t pitch_;
};

}  // namespace

StagePtr compile_point_stage(const StageRequest& request) {
  if (request.chain.steps[request.index].kind == ChainStep::Kind::ConvFilterGrad)
    return std::make_unique<PointFilterStage>(request);
  return std::make_unique<PointImageStage>(request);
}

}  // namespace burnish::cpu
