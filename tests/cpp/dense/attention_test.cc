#include "kernels/dense/attention.h"

#include <cmath>
#include <limits>

#include "dense/harness.h"

namespace burnish::kernels::dense {
namespace {

/// Random operands, and both passes by the definition.
struct AttentionProblem {
  AttentionProblem(const AttentionShape& s, Dice& dice, float masked)
      : q(dice.floats(s.batch * s.q[0])),
        k(dice.floats(s.batch * s.k[0])),
        v(dice.floats(s.batch * s.v[0])),
        dy(dice.floats(s.batch * s.queries * s.heads * s.value_size)),
        mask(dice.floats(s.queries * s.keys)),
        y(dy.size()),
        dq(q.size()),
        dk(k.size()),
        dv(v.size()) {
    // Short rows are often masked whole.
    for (int64_t i = 0; i < mask.size(); ++i) mask[i] = masked == 0 ? 0 : mask[i] > 0 ? masked : mask[i];
    for (int64_t row = 0; row < s.batch * s.heads * s.queries; ++row) {
      add_query(s, row / s.queries / s.heads, row / s.queries % s.heads, row % s.queries);
    }
  }

  static double dot(const float* a, const float* b, int64_t size) { return std::inner_product(a, a + size, b, 0.0); }

  void add_query(const AttentionShape& s, int64_t batch, int64_t head, int64_t query) {
    const auto offset = [&](const AttentionShape::Strides& strides, int64_t position) {
      return batch * strides[0] + position * strides[1] + head * strides[2];
    };
    const int64_t at_q = offset(s.q, query);
    const int64_t at_y = ((batch * s.queries + query) * s.heads + head) * s.value_size;
    std::vector<double> p(s.keys);
    std::vector<double> dp(s.keys);
    for (int64_t t = 0; t < s.keys; ++t) {
      p[t] = s.scale * dot(&q[at_q], &k[offset(s.k, t)], s.key_size) + mask[query * s.mask[2] + t * s.mask[3]];
      dp[t] = dot(&dy[at_y], &v[offset(s.v, t)], s.value_size);
    }
    const double largest = *std::max_element(p.begin(), p.end());
    double sum = 0;
    for (double& value : p) sum += value = std::exp(value - largest);
    for (double& value : p) value /= sum;
    log_sum_exp.push_back(largest + std::log(sum));
    if (std::isinf(largest)) {
      // A fully masked row is NaN. Where no gradient reaches it, it must add nothing to any gradient.
      std::fill_n(&y[at_y], s.value_size, std::numeric_limits<double>::quiet_NaN());
      std::fill_n(&dy[at_y], s.value_size, 0.F);
      return;
    }
    const double mean = std::inner_product(p.begin(), p.end(), dp.begin(), 0.0);
    for (int64_t t = 0; t < s.keys; ++t) {
      for (int64_t i = 0; i < s.value_size; ++i) {
        y[at_y + i] += p[t] * v[offset(s.v, t) + i];
        dv[offset(s.v, t) + i] += p[t] * dy[at_y + i];
      }
      const double derivative = p[t] * (dp[t] - mean) * s.scale;
      for (int64_t i = 0; i < s.key_size; ++i) {
        dq[at_q + i] += derivative * k[offset(s.k, t) + i];
        dk[offset(s.k, t) + i] += derivative * q[at_q + i];
      }
    }
  }

  Guarded q, k, v, dy, mask;
  std::vector<double> y, log_sum_exp, dq, dk, dv;
};

AttentionShape random_attention_shape(Dice& dice) {
  const auto length = [&] { return dice.one_in(3) ? dice.between(1, 4) : dice.between(1, dice.one_in(4) ? 220 : 40); };
  const auto size = [&] { return dice.among({1, 7, 16, 24, 32, 40, 64}); };
  AttentionShape s{dice.between(1, 2), dice.between(1, 3), length(), length(), size(), size(), 0.4F};
  if (s.queries <= 4 && dice.one_in(4)) s.keys = 700;
  const auto dense = [&](int64_t positions, int64_t width) {
    return AttentionShape::Strides{positions * s.heads * width, s.heads * width, width, 1};
  };
  s.q = dense(s.queries, s.key_size);
  s.k = dense(s.keys, s.key_size);
  s.v = dense(s.keys, s.value_size);
  s.mask = {0, 0, dice.one_in(2) ? 0 : s.keys, 1};
  if (dice.one_in(5)) s.mask = {0, 0, 1, s.queries};
  return s;
}

TEST(Attention, BothPassesMatchTheDefinition) {
  for_each_trial(120, [](Dice& dice, ThreadPool& pool) {
    const AttentionShape s = random_attention_shape(dice);
    const float masks[] = {0, -std::numeric_limits<float>::infinity(), std::numeric_limits<float>::lowest()};
    const float masked = masks[dice.between(0, 2)];
    SCOPED_TRACE(to_string({s.batch, s.heads, s.queries, s.keys, s.key_size, s.value_size}) + std::to_string(masked));
    const AttentionProblem p(s, dice, masked);
    const AttentionInputs inputs{p.q.data(), p.k.data(), p.v.data(), masked == 0 ? nullptr : p.mask.data()};
    const Guarded y(p.y.size()), log_sum_exp(p.log_sum_exp.size()), dq(p.dq.size()), dk(p.dk.size()), dv(p.dv.size());

    const Attention forward(s, Attention::Pass::Forward, pool);
    forward.forward(inputs, y.data(), log_sum_exp.data(), scratch_of(forward.scratch_floats()).data());
    EXPECT_TRUE(matches(y.data(), p.y, 1e-5));
    EXPECT_TRUE(matches(log_sum_exp.data(), p.log_sum_exp, 1e-5));

    // Each probability and each value is off by up to 2⁻⁹ of itself, and the scores by several times that.
    if (const Attention rounding(s, Attention::Pass::Forward, pool, can_run_bf16()); rounding.uses_bf16()) {
      rounding.forward(inputs, y.data(), log_sum_exp.data(), scratch_of(rounding.scratch_floats()).data());
      EXPECT_TRUE(matches(y.data(), p.y, 1e-2));
    }

    const Attention backward(s, Attention::Pass::Backward, pool);
    backward.backward(inputs, p.dy.data(), {{dq.data(), s.q[1]}, {dk.data(), s.k[1]}, {dv.data(), s.v[1]}},
                      scratch_of(backward.scratch_floats()).data());
    EXPECT_TRUE(matches(dq.data(), p.dq, 1e-5));
    EXPECT_TRUE(matches(dk.data(), p.dk, 1e-5));
    EXPECT_TRUE(matches(dv.data(), p.dv, 1e-5));
  });
}

}  // namespace
}  // namespace burnish::kernels::dense
