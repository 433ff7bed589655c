// What paired products must keep of the plain ones' accuracy, on operands that are far from uniform.
#include "kernels/dense/pairing.h"

#include <cmath>
#include <limits>

#include "dense/harness.h"

namespace burnish::kernels::dense {
namespace {

struct PairedProduct {
  explicit PairedProduct(Dice& dice)
      : constant(!dice.one_in(4)),
        rows(constant ? dice.between(2, 14) : 190),
        columns(dice.between(130, 200)),
        depth(dice.between(150, constant ? 600 : 200)),
        a(dice.floats(rows * depth)),
        b(dice.floats(depth * columns)) {}

  float& a_at(int64_t row, int64_t k) const { return a[row * depth + k]; }
  float& b_at(int64_t k, int64_t column) const { return b[k * columns + column]; }

  std::vector<float> compute(ThreadPool& pool) const {
    const GemmPtr gemm = make_matmul({{}, rows, columns, depth, {depth, 1}, {columns, 1}}, {pool, constant, false, 1});
    EXPECT_EQ(gemm->name(), "paired");
    const Guarded scratch = scratch_of(gemm->scratch_floats());
    const Guarded packed = scratch_of(gemm->packed_floats());
    if (packed.size() > 0) gemm->pack(b.data(), packed.data(), scratch.data());
    std::vector<float> result(rows * columns);
    gemm->run(a.data(), packed.size() > 0 ? packed.data() : b.data(), {result.data(), columns}, scratch.data());
    return result;
  }

  /// Each result is held to its own terms: `tolerance` times the root of the sum of their squares.
  void expect_accurate(ThreadPool& pool, double tolerance) const {
    const std::vector<float> got = compute(pool);
    for (int64_t i = 0; i < rows * columns; i += constant ? 1 : 7) {
      double sum = 0;
      double squares = 0;
      for (int64_t k = 0; k < depth; ++k) {
        const double term = double{a_at(i / columns, k)} * b_at(k, i % columns);
        sum += term;
        squares += term * term;
      }
      ASSERT_LE(std::fabs(got[i] - sum), tolerance * std::sqrt(squares)) << "element " << i;
    }
  }

  bool constant;
  int64_t rows;
  int64_t columns;
  int64_t depth;
  Guarded a;
  Guarded b;
};

TEST(Pairing, RowsColumnsAndInputsMayHaveAnyScale) {
  for_each_trial(8, [](Dice& dice, ThreadPool& pool) {
    const PairedProduct p(dice);
    const auto scale = [&](int64_t range) {
      return dice.one_in(20) ? 0 : std::exp2f(0.1F * dice.between(-10 * range, 10 * range));
    };
    for (int64_t k = 0; k < p.depth; ++k) {
      const float factor = scale(15);
      for (int64_t i = 0; i < p.rows; ++i) p.a_at(i, k) = std::fmax(p.a_at(i, k), 0.F) / (factor == 0 ? 1 : factor);
      for (int64_t j = 0; j < p.columns; ++j) p.b_at(k, j) *= factor;
    }
    for (int64_t i = 0; i < p.rows; ++i) {
      const float factor = scale(40);
      for (int64_t k = 0; k < p.depth; ++k) p.a_at(i, k) *= factor;
    }
    for (int64_t j = 0; j < p.columns; ++j) {
      const float factor = scale(30);
      for (int64_t k = 0; k < p.depth; ++k) p.b_at(k, j) *= factor;
    }
    p.expect_accurate(pool, 1e-5);
  });
}

TEST(Pairing, ZerosInTheWeightsKeepAHugeInputAway) {
  for_each_trial(12, [](Dice& dice, ThreadPool& pool) {
    const PairedProduct p(dice);
    const int64_t huge = dice.between(0, p.depth - 1);
    const int64_t pattern = dice.between(0, 3);
    for (int64_t k = 0; k < p.depth; ++k) {
      for (int64_t j = 0; j < p.columns; ++j) {
        const bool is_zero[] = {std::abs(k - j) > 4, k > j * p.depth / p.columns, (k < p.depth / 2) != (j < 64),
                                k == huge && j >= 128};
        if (is_zero[pattern]) p.b_at(k, j) = 0;
      }
    }
    for (int64_t i = 0; i < p.rows; ++i) p.a_at(i, huge) = 1e25F;
    p.expect_accurate(pool, 1e-4);
  });
}

// Weight decay leaves such rows, and so does the gradient of a softmax for a sample that is confidently wrong.
TEST(Pairing, ARowOfTinyWeightsMayHoldALargeOne) {
  for_each_trial(12, [](Dice& dice, ThreadPool& pool) {
    const PairedProduct p(dice);
    const int64_t k = dice.between(0, p.depth - 1);
    const float factors[] = {0, 1e-3F, 1e-6F, 1e-20F};
    const float factor = factors[dice.between(0, 3)];
    for (int64_t j = 0; j < p.columns; ++j) p.b_at(k, j) *= factor;
    p.b_at(k, p.columns - 1) = factor == 0 ? 1e-8F : 0.7F;
    p.expect_accurate(pool, 2e-5);
  });
}

TEST(Pairing, WholeNumbersAreExact) {
  for_each_trial(6, [](Dice& dice, ThreadPool& pool) {
    const PairedProduct p(dice);
    for (int64_t k = 0; k < p.depth; ++k) {
      for (int64_t i = 0; i < p.rows; ++i) p.a_at(i, k) = static_cast<float>(dice.between(0, 2));
      for (int64_t j = 0; j < p.columns; ++j) p.b_at(k, j) = static_cast<float>(dice.between(1, 9000));
    }
    p.expect_accurate(pool, 0);
  });
}

TEST(Pairing, OneHotRowsAndInfinitiesAmongOthersGiveWhatTheDefinitionDoes) {
  for_each_trial(8, [](Dice& dice, ThreadPool& pool) {
    const PairedProduct p(dice);
    const std::vector<float> before = p.compute(pool);
    const float values[] = {0, 1, -std::numeric_limits<float>::infinity()};
    const int64_t rarity = dice.between(2, 8);
    std::vector<float> expected = before;
    for (int64_t i = 0; i < p.rows; ++i) {
      if (dice.one_in(rarity)) continue;
      const int64_t hot = dice.between(0, p.depth - 1);
      const float value = values[dice.between(0, 2)];
      if (std::isfinite(value)) std::fill_n(&p.a_at(i, 0), p.depth, 0.F);
      p.a_at(i, hot) = value;
      for (int64_t j = 0; j < p.columns; ++j) expected[i * p.columns + j] = value * p.b_at(hot, j);
    }
    EXPECT_EQ(p.compute(pool), expected);
  });
}

TEST(Pairing, NoRowDependsOnAnother) {
  for_each_trial(6, [](Dice& dice, ThreadPool& pool) {
    const PairedProduct p(dice);
    const std::vector<float> before = p.compute(pool);
    const float spoilers[] = {std::numeric_limits<float>::infinity(), std::nanf(""), 1e38F};
    const float spoiler = spoilers[dice.between(0, 2)];
    p.a_at(0, dice.between(0, p.depth - 1)) = spoiler;
    const std::vector<float> after = p.compute(pool);
    EXPECT_TRUE(std::equal(before.begin() + p.columns, before.end(), after.begin() + p.columns));
    for (int64_t j = 0; j < p.columns; ++j) EXPECT_EQ(std::isfinite(after[j]), std::isfinite(spoiler));
  });
}

TEST(Pairing, AWeightThatIsNotFiniteSpoilsOnlyItsColumn) {
  for_each_trial(4, [](Dice& dice, ThreadPool& pool) {
    const PairedProduct p(dice);
    const std::vector<float> before = p.compute(pool);
    const int64_t column = dice.between(0, p.columns - 1);
    p.b_at(dice.between(0, p.depth - 1), column) =
        dice.one_in(2) ? std::numeric_limits<float>::infinity() : std::nanf("");
    const std::vector<float> after = p.compute(pool);
    for (int64_t i = 0; i < p.rows * p.columns; ++i) {
      ASSERT_TRUE(i % p.columns == column ? !std::isfinite(after[i]) : std::fabs(after[i] - before[i]) < 1e-4) << i;
    }
  });
}

}  // namespace
}  // namespace burnish::kernels::dense
