// Attention as products around a softmax. The weights, [B, H, S, T], exist only in the step's scratch memory.
#include "opencl/product.h"
#include "opencl/steps.h"

namespace burnish::opencl {
namespace {

/// From [B, tokens, H, width]: a matrix for each head, with a row for each token.
Matrices by_head(Array array, const View& view) {
  const auto extent = [&](size_t axis) { return Extent{view.shape[axis], view.strides[axis]}; };
  return {array, {extent(0), extent(2)}, {extent(1)}, {extent(3)}};
}

class AttentionPlanner {
 public:
  /// `first` is the slot of q, which k, v and the mask follow.
  AttentionPlanner(Planner& plan, size_t first)
      : plan_(plan),
        first_(first),
        heads_(plan.step().inputs[first].shape[0] * plan.step().inputs[first].shape[2]),
        queries_(plan.step().inputs[first].shape[1]),
        keys_(plan.step().inputs[first + 1].shape[1]),
        scale_(plan.step().attrs<AttentionAttrs>().scale) {}

  Matrices input(size_t slot) const { return by_head(plan_.input(slot), plan_.step().inputs[slot]); }
  Matrices output(size_t slot) const { return by_head(plan_.output(slot), plan_.step().outputs[slot]); }

  Matrices weights(Array log_sums) {
    const Matrices scores = products(input(first_), input(first_ + 1));
    const View& mask = plan_.step().inputs[first_ + 3];
    Extents mask_rows;
    for (size_t axis = 0; mask && axis < 3; ++axis) mask_rows.push_back({mask.shape[axis], mask.strides[axis]});
    plan_.launch_teams(plan_.function("norms.cl", "softmax"), heads_ * queries_,
                       {scores.array, plan_.input(first_ + 3), scores.array, log_sums, keys_, scale_,
                        walk_of(mask_rows), mask ? mask.strides[3] : 0, 0});
    return scores;
  }

  Matrices scores_gradient(const Matrices& weights) {
    const Matrices gradient = products(input(0), input(first_ + 2));
    plan_.launch_teams(plan_.function("norms.cl", "scores_grad"), heads_ * queries_,
                       {weights.array, gradient.array, keys_, scale_});
    return gradient;
  }

 private:
  /// Of each query's row with each key's.
  Matrices products(const Matrices& by_query, const Matrices& by_key) {
    const Matrices result{
        plan_.scratch(heads_ * queries_ * keys_), {{heads_, queries_ * keys_}}, {{queries_, keys_}}, {{keys_, 1}}};
    multiply(plan_, by_query, by_key.transposed(), result);
    return result;
  }

  Planner& plan_;
  size_t first_;
  int64_t heads_;
  int64_t queries_;
  int64_t keys_;
  float scale_;
};

}  // namespace

void plan_attention(Planner& plan) {
  plan.set_name("attention");
  AttentionPlanner attention(plan, 0);
  multiply(plan, attention.weights(plan.output(1)), attention.input(2), attention.output(0));
}

void plan_attention_grad(Planner& plan) {
  plan.set_name("attention gradient");
  AttentionPlanner attention(plan, 1);
  const Matrices weights = attention.weights({});
  const Matrices dscores = attention.scores_gradient(weights);
  multiply(plan, dscores, attention.input(2), attention.output(0));
  multiply(plan, dscores.transposed(), attention.input(1), attention.output(1));
  multiply(plan, weights.transposed(), attention.input(0), attention.output(2));
}

}  // namespace burnish::opencl
