// The vector forms of functions against float64, element by element, over the whole range of float32.
#include <bit>
#include <cmath>
#include <cstring>
#include <numbers>

#include "base/numbers.h"
#include "stream/operation_trial.h"
#include "support/reference_parts.h"

namespace burnish::testing {
namespace {

using Kind = Activation::Kind;

/// Numbers of every magnitude, a dense sweep of the middle, and the special ones.
Tensor arguments(bool with_infinities) {
  std::vector<float> values{0, -0.F, 1, -1, 0.5F, 2.5F, 0.49999997F, 3, -3, 88.7F, 88.8F, -103, NAN};
  if (with_infinities) values.insert(values.end(), {HUGE_VALF, -HUGE_VALF});
  for (uint32_t bits = 1; bits < 0x7f800000U; bits += 400'009) {
    values.insert(values.end(), {std::bit_cast<float>(bits), -std::bit_cast<float>(bits)});
  }
  for (int i = -10'000; i < 10'000; ++i) values.push_back(static_cast<float>(i) * 0.00123F);
  // Near the zeros of sine and cosine, an error in π shows most.
  for (int i = 1; i < 400'000; i += 1 + i / 100) values.push_back(static_cast<float>(i * std::numbers::pi / 2));
  return {{std::ssize(values)}, values};
}

/// An ActivateGrad gets 1 for dy.
void expect_accuracy(const Formula::Instruction& function, double relative, double absolute) {
  const Tensor x = arguments(function.fn != Fn::ActivateGrad && function.activation.kind != Kind::Silu &&
                             function.activation.kind != Kind::Gelu && function.activation.kind != Kind::GeluTanh);
  Formula formula{{{Fn::Literal, DType::Float32, {}, {}, 1}, function}, {2}};
  if (function.fn == Fn::ActivateGrad) formula.instructions[1].operands = {1, 0};
  for_each_instruction_set([&] {
    const Tensor y = OperationTrial{Op::Pointwise, PointwiseAttrs{x.shape(), formula}, {x}}.run(1)[0];
    for (int64_t i = 0; i < x.size(); ++i) {
      const reference::Number at{x.values<float>()[i]};
      const double want =
          reference::apply(function, DType::Float32, function.fn == Fn::ActivateGrad ? reference::Number{1} : at, at)
              .real;
      const float got = y.values<float>()[i];
      if (std::isnan(want) ? std::isnan(got) : got == static_cast<float>(want)) continue;
      if (function.fn == Fn::ActivateGrad && std::isnan(at.real)) continue;
      ASSERT_NEAR(got, want, relative * std::abs(want) + absolute) << name_of(function.fn) << " at " << at.real;
    }
  });
}

TEST(VectorMath, ElementaryFunctionsKeepTheirRelativeAccuracy) {
  for (const Fn fn : {Fn::Exp, Fn::Expm1, Fn::Log, Fn::Log1p, Fn::Erf, Fn::Sin, Fn::Cos})
    expect_accuracy({fn, DType::Float32}, 4e-7, 3e-45);
  expect_accuracy({Fn::Activate, DType::Float32, {}, {Kind::Tanh}}, 4e-7, 3e-45);
  for (const Fn fn : {Fn::Floor, Fn::Ceil, Fn::Round, Fn::Sqrt}) expect_accuracy({fn, DType::Float32}, 0, 0);
}

TEST(VectorMath, ActivationsAndTheirDerivativesAreAccurate) {
  for (const Kind kind : {Kind::Clamp, Kind::LeakyRelu, Kind::Sigmoid, Kind::Tanh, Kind::Silu, Kind::Gelu,
                          Kind::GeluTanh, Kind::HardSwish}) {
    SCOPED_TRACE(static_cast<int>(kind));
    const Activation activation{kind, 0.25F, 6};
    expect_accuracy({Fn::Activate, DType::Float32, {}, activation}, 4e-7, 2e-7);
    expect_accuracy({Fn::ActivateGrad, DType::Float32, {}, activation}, 2e-6, 4e-7);
  }
}

TEST(VectorMath, Float16RoundsToTheNearest) {
  const Tensor x = arguments(true);
  const Tensor want = x.as(DType::Float16).as(DType::Float32);
  const Formula round_trip{{{Fn::Cast, DType::Float16, {0}}, {Fn::Cast, DType::Float32, {1}}}, {2}};
  for_each_instruction_set([&] {
    EXPECT_TRUE(is_close(OperationTrial{Op::Pointwise, PointwiseAttrs{x.shape(), round_trip}, {x}}.run(1)[0], want, 0));
  });
}

}  // namespace
}  // namespace burnish::testing
