#include "train/losses/dice.h"

#include "graph/ops.h"
#include "train/losses/output_loss.h"

namespace burnish::training {

Dice soft_dice(Value probabilities, Value truth, Value counted, Value shares) {
  const Value present = sum(truth, {1});
  const Value shared = 2 * sum(probabilities * truth, {1}) + 1, all = sum(probabilities * counted, {1}) + present + 1;
  const Value has_class = cast(greater(present, 0), DType::Float32);
  const Value weights = shares * has_class / maximum(sum(has_class, {2}), 1);
  return {total(weights * (1 - shared / all)),
          counted * (weights * shared / (all * all)) - truth * (2 * weights / all)};
}

Value by_sample_and_class(Value scores, int64_t class_axis) {
  const Value moved = move_axis(scores, class_axis, -1);
  return reshape(moved, {moved.rank() > 1 ? moved.dim(0) : Dim(1), -1, scores.dim(class_axis)});
}

}  // namespace burnish::training
