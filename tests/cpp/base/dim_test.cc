#include <random>

#include "base/symbols.h"
#include "support/tensors.h"

namespace burnish {
namespace {

/// A random computation with branches, as lowering might do it. It returns every number that it made.
template <typename Size>
std::vector<Size> compute_at_random(unsigned seed, Size first, Size second) {
  std::mt19937 random(seed);
  std::vector<Size> made = {first, second, 1, 2, 3};
  for (int step = 0; step < 12; ++step) {
    const Size a = made[random() % made.size()];
    const Size b = made[random() % made.size()];
    const bool is_small = a < 1000 && a > -1000 && b < 1000 && b > -1000;
    switch (random() % 8) {
      case 0: made.push_back(a + b); break;
      case 1: made.push_back(a - b); break;
      case 2: made.push_back(is_small ? a * b : a); break;
      case 3: made.push_back(b != 0 ? a / b : a); break;
      case 4: made.push_back(b != 0 ? a % b : a); break;
      case 5: made.push_back(std::min(a, b)); break;
      case 6: made.push_back(a == b ? a + 1 : b); break;
      default: made.push_back(b > 0 && is_small ? ceil_div(a * (b + 1), b + 1) : a);
    }
  }
  return made;
}

TEST(Dims, WhereTheGuardsHoldTheExpressionsGiveWhatIntegersWould) {
  std::mt19937 random(1);
  const auto size = [&] { return static_cast<int64_t>(2 + random() % 30); };
  int held = 0;
  for (unsigned seed = 0; seed < 1000; ++seed) {
    const auto symbols = std::make_shared<Symbols>();
    const Dim first = symbols->add(size(), 0);
    const std::vector<Dim> open = compute_at_random(seed, first, symbols->add(size(), 0));
    const Conditions conditions = symbols->take_conditions();
    ASSERT_TRUE(conditions.check(symbols->examples()));
    for (int trial = 0; trial < 20; ++trial) {
      const Shape others = {size(), size()};
      const std::optional<Sizes> sizes = conditions.check(others);
      if (!sizes) continue;
      ++held;
      ASSERT_EQ((*sizes)(Dims(open.begin(), open.end())), compute_at_random(seed, others[0], others[1])) << seed;
    }
  }
  EXPECT_GT(held, 10000);
}

TEST(Dims, ProductsDivideWithoutARest) {
  const auto symbols = std::make_shared<Symbols>();
  const Dim rows = (symbols->add(9, 0) - 1) / 2 + 1;
  const Dim columns = symbols->add(14, 0) + 3;
  const Dim channels = rows * columns * 64 / (columns * rows);
  EXPECT_FALSE(channels.is_open());
  EXPECT_EQ(channels.example(), 64);
  EXPECT_TRUE(symbols->take_conditions().check(Shape{100, 2}));
}

TEST(Dims, AConversionPinsTheExpressionAndNoMore) {
  const auto symbols = std::make_shared<Symbols>();
  const int64_t rest = symbols->add(9, 0) % 4;
  const Conditions conditions = symbols->take_conditions();
  EXPECT_EQ(rest, 1);
  EXPECT_TRUE(conditions.check(Shape{101}));
  EXPECT_FALSE(conditions.check(Shape{102}));
}

TEST(Dims, AnOverflowFailsTheGuards) {
  const auto symbols = std::make_shared<Symbols>();
  const Dim size = symbols->add(3, 0);
  EXPECT_TRUE(size * size > 4);
  EXPECT_FALSE(symbols->take_conditions().check(Shape{kMaxElements}));
}

}  // namespace
}  // namespace burnish
