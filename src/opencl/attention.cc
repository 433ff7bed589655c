// Attention, and where it cannot run in tiles, as products around a softmax. The weights, [B, H, S, T], are then in the
// operation's scratch memory.
#include "opencl/attention_tiles.h"
#include "opencl/gemm.h"
#include "opencl/operations.h"

namespace burnish::opencl {
namespace {

/// From [B, tokens, H, width]: a matrix for each head, with a row for each token.
Matrices by_head(Array array, const View& view) {
  const auto extent = [&](size_t axis) { return Extent{view.shape[axis], view.strides[axis]}; };
  return {array, {extent(0), extent(2)}, {extent(1)}, {extent(3)}};
}

class AttentionLauncher {
 public:
  /// `first` is the slot of q, which k, v and the mask follow.
  AttentionLauncher(LaunchBuilder& builder, size_t first)
      : builder_(builder),
        first_(first),
        heads_(builder.operation().inputs[first].shape[0] * builder.operation().inputs[first].shape[2]),
        queries_(builder.operation().inputs[first].shape[1]),
        keys_(builder.operation().inputs[first + 1].shape[1]),
        scale_(builder.operation().attrs<AttentionAttrs>().scale) {}

  Matrices input(size_t slot) const { return by_head(builder_.input(slot), builder_.operation().inputs[slot]); }
  Matrices output(size_t slot) const { return by_head(builder_.output(slot), builder_.operation().outputs[slot]); }

  Matrices weights(Array log_sums) {
    const Matrices scores = products(input(first_), input(first_ + 1));
    const View& mask = builder_.operation().inputs[first_ + 3];
    Extents mask_rows;
    for (size_t axis = 0; mask && axis < 3; ++axis) mask_rows.push_back({mask.shape[axis], mask.strides[axis]});
    builder_.launch_teams(builder_.function("norms.cl", "softmax"), heads_ * queries_,
                          {scores.array, builder_.input(first_ + 3), scores.array, log_sums, keys_, scale_,
                           strided_index(mask_rows), mask ? mask.strides[3] : 0, 0});
    return scores;
  }

  Matrices scores_gradient(const Matrices& weights) {
    const Matrices gradient = products(input(0), input(first_ + 2));
    builder_.launch_teams(builder_.function("norms.cl", "scores_grad"), heads_ * queries_,
                          {weights.array, gradient.array, keys_, scale_});
    return gradient;
  }

 private:
  /// Of each query's row with each key's.
  Matrices products(const Matrices& by_query, const Matrices& by_key) {
    const Matrices result{
        builder_.scratch(heads_ * queries_ * keys_), {{heads_, queries_ * keys_}}, {{queries_, keys_}}, {{keys_, 1}}};
    multiply(builder_, by_query, by_key.transposed(), result);
    return result;
  }

  LaunchBuilder& builder_;
  size_t first_;
  int64_t heads_;
  int64_t queries_;
  int64_t keys_;
  float scale_;
};

}  // namespace

void build_attention(LaunchBuilder& builder) {
  builder.set_name("attention in tiles");
  if (attend_in_tiles(builder)) return;
  builder.set_name("attention");
  AttentionLauncher attention(builder, 0);
  multiply(builder, attention.weights(builder.output(1)), attention.input(2), attention.output(0));
}

void build_attention_grad(LaunchBuilder& builder) {
  builder.set_name("attention gradient in tiles");
  if (attend_grad_in_tiles(builder)) return;
  builder.set_name("attention gradient");
  AttentionLauncher attention(builder, 1);
  const Matrices weights = attention.weights({});
  const Matrices dscores = attention.scores_gradient(weights);
  multiply(builder, dscores, attention.input(2), attention.output(0));
  multiply(builder, dscores.transposed(), attention.input(1), attention.output(1));
  multiply(builder, weights.transposed(), attention.input(0), attention.output(2));
}

}  // namespace burnish::opencl
