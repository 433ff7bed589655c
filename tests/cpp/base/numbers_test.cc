#include "base/numbers.h"

#include "support/tensors.h"

namespace burnish {
namespace {

double by_definition(int bits) {
  const int exponent = bits >> 10;
  return exponent == 0 ? std::ldexp(bits, -24) : std::ldexp(1024 + (bits & 1023), exponent - 25);
}

TEST(Float16, EveryFiniteValueConvertsExactlyAndTiesGoToEven) {
  for (int bits = 0; bits < 0x7c00; ++bits) {
    const double value = by_definition(bits);
    ASSERT_EQ(to_float({static_cast<uint16_t>(bits)}), value);
    ASSERT_EQ(to_float16(-value).bits, bits | 0x8000);
    const double middle = (value + by_definition(bits + 1)) / 2;
    ASSERT_EQ(to_float16(middle).bits, bits + bits % 2);
    ASSERT_EQ(to_float16(std::nextafter(middle, 0.0)).bits, bits);
    ASSERT_EQ(to_float16(std::nextafter(middle, 1e9)).bits, bits + 1);
  }
  EXPECT_TRUE(std::isnan(to_float(to_float16(NAN))));
  EXPECT_EQ(to_float(to_float16(1e6)), INFINITY);
}

TEST(Tensors, EmptyBracesAreTheShapeOfAScalar) {
  const Tensor scalar({}, std::vector<int64_t>{7});
  EXPECT_EQ(scalar.shape(), Shape());
  EXPECT_EQ(scalar.values<int64_t>()[0], 7);
}

TEST(Tensors, RefuseTheWrongTypeAndCount) {
  EXPECT_THAT([] { Tensor(DType::Int32, {2}).values<float>(); }, testing::FailsWith("holds int32"));
  EXPECT_THAT([] { Tensor({2, 2}, std::vector<float>(3)); }, testing::FailsWith("holds 4 elements"));
}

}  // namespace
}  // namespace burnish
