#include "dense/harness.h"

#include <cmath>
#include <cstring>

#include "kernels/dense/bf16.h"

namespace burnish::kernels::dense {
namespace {

using Kind = Activation::Kind;

constexpr float kUntouched = 12345;

double activated(const Activation& activation, double z) {
  if (activation.kind == Kind::Clamp) return std::clamp<double>(z, activation.alpha, activation.beta);
  return activation.kind == Kind::LeakyRelu && z < 0 ? z * activation.alpha : z;
}

}  // namespace

bool can_run_bf16() { return tile_shape().lanes != 16 || has_bf16_hardware(); }

GemmOptions Dice::options(ThreadPool& pool) {
  const bool constant = one_in(2);
  const bool bf16 = one_in(3) && can_run_bf16();
  if (bf16) kept_bits_ = 0xff000000;
  return {pool, constant, bf16, one_in(4) ? 0 : 0.7};
}

Guarded Dice::floats(int64_t size) {
  Guarded result(size);
  for (int64_t i = 0; i < size; ++i) result[i] = static_cast<float>((engine_() & kept_bits_) >> 8) * 0x1p-23F - 1;
  return result;
}

void for_each_trial(int count, const std::function<void(Dice&, ThreadPool&)>& check) {
  testing::for_each_seed(count, [&](unsigned seed, ThreadPool& pool) {
    Dice dice(seed);
    check(dice, pool);
  });
}

::testing::AssertionResult matches(const float* got, const std::vector<double>& want, double tolerance) {
  double largest = 1;
  for (const double value : want) largest = std::fmax(largest, value == kUntouched ? 0 : std::fabs(value));
  for (size_t i = 0; i < want.size(); ++i) {
    if (std::isnan(want[i]) ? std::isnan(got[i]) : std::fabs(got[i] - want[i]) <= tolerance * largest) continue;
    return ::testing::AssertionFailure() << "element " << i << " of " << want.size() << " is " << got[i] << ", not "
                                         << want[i];
  }
  return ::testing::AssertionSuccess();
}

void check_gemm(const Gemm& gemm, const float* a, const float* b, const std::vector<double>& want, int64_t columns,
                bool with_epilogue, Dice& dice, double tolerance) {
  SCOPED_TRACE(gemm.name());
  const auto chance = [&](int64_t one_in) { return with_epilogue && dice.one_in(one_in); };
  const int64_t rows = static_cast<int64_t>(want.size()) / columns;
  const int64_t stride = columns + (chance(4) ? 3 : 0);
  const int64_t size = (rows - 1) * stride + columns;
  const Guarded bias = dice.floats(columns);
  const Guarded residual = dice.floats(rows * columns);
  const Guarded saved_activation = dice.floats(size);
  const Guarded result(size);
  const Guarded sum(size);
  std::fill_n(result.data(), size, kUntouched);
  std::fill_n(sum.data(), size, kUntouched);

  Output output{result.data(), stride, chance(2) ? bias.data() : nullptr, chance(2) ? residual.data() : nullptr,
                columns};
  if (chance(2)) output.activation = chance(2) ? Activation{Kind::Clamp, -50, 0.5} : Activation{Kind::LeakyRelu, 0.25};
  if (chance(4)) output.sum = sum.data();
  if (chance(4)) {
    output.backward_activation = {Kind::LeakyRelu, 0.5};
    output.saved_activation = saved_activation.data();
  }
  std::vector<double> want_result(size, kUntouched);
  std::vector<double> want_sum(size, kUntouched);
  double largest_sum = 1;
  for (int64_t i = 0; i < rows * columns; ++i) {
    const int64_t at = i / columns * stride + i % columns;
    const double z =
        want[i] + (output.bias != nullptr ? bias[i % columns] : 0) + (output.residual != nullptr ? residual[i] : 0);
    largest_sum = std::fmax(largest_sum, std::fabs(z));
    if (output.sum != nullptr) want_sum[at] = z;
    want_result[at] =
        activated(output.activation, z) * (output.backward_activation && saved_activation[at] <= 0 ? 0.5 : 1);
  }
  if (output.residual != nullptr && stride == columns && chance(2)) {
    output.residual = result.data();
    std::copy_n(residual.data(), size, result.data());
  }

  const Guarded scratch = scratch_of(gemm.scratch_floats());
  const Guarded packed = scratch_of(gemm.packed_floats());
  if (packed.size() > 0) gemm.pack(b, packed.data(), scratch.data());
  const auto run = [&] { gemm.run(a, packed.size() > 0 ? packed.data() : b, output, scratch.data()); };
  run();
  if (output.residual != result.data() && dice.one_in(3)) {
    const std::vector<float> first(result.data(), result.data() + size);
    run();
    EXPECT_EQ(std::memcmp(first.data(), result.data(), size * sizeof(float)), 0) << "a second run differs";
  }
  EXPECT_TRUE(
      matches(result.data(), want_result, output.activation ? tolerance * std::min(largest_sum, 4.) : tolerance));
  EXPECT_TRUE(matches(sum.data(), want_sum, tolerance));
}

}  // namespace burnish::kernels::dense
