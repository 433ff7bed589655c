// Runs the table of cases on each device, as tests named DEVICE.CASE and DEVICE.CASE_gradients.
#include "kernels/simd.h"

#include <hwy/targets.h>

#include <cstring>

#include "base/numbers.h"
#include "engine/compile.h"
#include "primitives/cases.h"
#include "support/reference.h"
#include "support/tensors.h"

namespace burnish::testing {
namespace {

/// Relative to the largest element. Winograd's transforms lose a few bits more than a plain sum does.
constexpr double kTolerance = 3e-5;

::testing::AssertionResult matches(const Tensor& got, const Tensor& want) {
  if (is_float(got.dtype())) return is_close(got, want, got.dtype() == DType::Float64 ? 1e-12 : kTolerance);
  const ::testing::AssertionResult close = is_close(got, want, 0);
  if (!close || std::memcmp(got.data(), want.data(), want.bytes()) == 0) return close;
  return ::testing::AssertionFailure() << "the integers differ in their last bits";
}

struct Trial {
  Trial(const Case& entry, bool gradients, bool constant_weights) : operands(constant_weights) {
    const Values outputs = entry.build(operands);
    operands.graph().set_outputs(gradients ? Differentiated(operands, outputs).gradients : outputs);
  }

  void check(Runtime& runtime, const std::vector<Tensor>& want, bool fused) {
    const Graph& graph = operands.graph();
    const auto program = fused ? engine::compile(graph, runtime) : std::make_shared<const Program>(graph, runtime);
    const std::vector<Tensor> got = program->run(operands.feeds());
    for (size_t i = 0; i < want.size(); ++i) {
      ASSERT_EQ(got[i].dtype(), graph.outputs()[i].dtype());
      EXPECT_TRUE(matches(got[i], want[i]))
          << "output " << i << ", of " << burnish::name_of(graph.outputs()[i].node().op);
    }
  }

  Operands operands;
};

using Check = void (*)(Trial& trial, const std::vector<Tensor>& want, bool may_fuse);

void check_on_cpu(Trial& trial, const std::vector<Tensor>& want, bool /*may_fuse*/) {
  hwy::SetSupportedTargetsForTest(0);
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    hwy::SetSupportedTargetsForTest(target);
    for (const int threads : {1, 3}) {
      SCOPED_TRACE(std::string(hwy::TargetName(target)) + " on " + std::to_string(threads) + " threads");
      trial.check(*engine::open_runtime({threads}), want, false);
    }
  }
  hwy::SetSupportedTargetsForTest(0);
}

class CaseTest : public ::testing::Test {
 public:
  CaseTest(const Case& entry, bool gradients, Check check) : case_(entry), gradients_(gradients), check_(check) {}

  void TestBody() override {
    Trial variable(case_, gradients_, false);
    const std::vector<Tensor> want = reference_run(variable.operands.graph(), variable.operands.feeds());
    check_(variable, want, case_.kind != Case::ForwardOnly);
    if (!variable.operands.has_weights() || HasFailure()) return;
    SCOPED_TRACE("with constant weights");
    Trial constant(case_, gradients_, true);
    check_(constant, gradients_ ? reference_run(constant.operands.graph(), constant.operands.feeds()) : want,
           case_.kind != Case::ForwardOnly);
  }

 private:
  const Case& case_;
  bool gradients_;
  Check check_;
};

bool register_cases(const char* device, Check check) {
  for (const Case& entry : all_cases()) {
    for (const bool gradients : {false, true}) {
      if (gradients && entry.kind == Case::ForwardOnly) continue;
      ::testing::RegisterTest(device, (entry.name + (gradients ? "_gradients" : "")).c_str(), nullptr, nullptr,
                              __FILE__, __LINE__, [=, &entry] { return new CaseTest(entry, gradients, check); });
    }
  }
  return true;
}

const bool kRegistered = register_cases("Cpu", check_on_cpu);

}  // namespace
}  // namespace burnish::testing
