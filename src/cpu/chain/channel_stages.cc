// The steps of batch norm and of squeeze-and-excite.
#include "cpu/chain/stage.h"
#include "kernels/stream/batch_norm.h"
#include "kernels/stream/gates.h"

namespace burnish::cpu {
namespace {

using kernels::BatchNormPasses;

class NormStage : public Stage {
 public:
  NormStage(const StageRequest& request, int64_t parts)
      : Stage(request),
        norm_{element_count(domain(), 0, 3), domain()[3], step_.epsilon, step_.activation},
        parts_(parts) {}

  size_t shared_bytes() const final { return BatchNormPasses(norm_, parts_, nullptr).bytes(); }

 protected:
  BatchNormPasses passes(const Call& call) const { return {norm_, parts_, call.shared}; }

  /// The scale is in that slot, and the bias, the mean and the variance follow it.
  void set_terms(const Call& call, size_t slot) const {
    passes(call).set_terms(operand(call, slot), operand(call, slot + 1), operand(call, slot + 2),
                           operand(call, slot + 3));
  }

  /// Whether the result should go past the cache.
  bool streams() const {
    return &step_ == &chain_.steps.back() && kernels::bypasses_cache(norm_.rows * norm_.channels, pool_.size());
  }

 private:
  kernels::BatchNorm norm_;
  int64_t parts_;
};

class MomentsStage final : public NormStage {
 public:
  explicit MomentsStage(const StageRequest& request) : NormStage(request, request.plan.parts) {}

  const char* name() const override { return "moments"; }
  void run(const Call& call) const override {
    if (call.starts_part) passes(call).clear(call.part);
    passes(call).add_moments(call.part, operand(call, 0, call.rows.begin), pixels(call));
  }
  void end(const Call& call) const override { passes(call).merge_moments(result(call, 0), result(call, 1), pool_); }
};

class NormalizeStage final : public NormStage {
 public:
  explicit NormalizeStage(const StageRequest& request) : NormStage(request, 0) {}

  const char* name() const override { return "norm"; }
  void begin(const Call& call) const override { set_terms(call, 1); }
  void run(const Call& call) const override {
    const int64_t row = call.rows.begin;
    passes(call).normalize(operand(call, 0, row), operand(call, 5, row), result(call, 0, row), pixels(call), streams());
  }
};

class GradientSumsStage final : public NormStage {
 public:
  explicit GradientSumsStage(const StageRequest& request) : NormStage(request, request.plan.parts) {}

  const char* name() const override { return "norm sums"; }
  void begin(const Call& call) const override { set_terms(call, 2); }
  void run(const Call& call) const override {
    const int64_t row = call.rows.begin;
    if (call.starts_part) passes(call).clear(call.part);
    passes(call).add_gradients(call.part, operand(call, 0, row), operand(call, 1, row), result(call, 0, row),
                               pixels(call));
  }
  void end(const Call& call) const override {
    passes(call).merge_gradients(operand(call, 5), result(call, 1), result(call, 2), pool_);
  }
};

class NormalizeGradStage final : public NormStage {
 public:
  explicit NormalizeGradStage(const StageRequest& request) : NormStage(request, 0) {}

  const char* name() const override { return "norm grad"; }
  void begin(const Call& call) const override {
    set_terms(call, 2);
    passes(call).set_gradient_terms(operand(call, 5), operand(call, 6), operand(call, 7));
  }
  void run(const Call& call) const override {
    const int64_t row = call.rows.begin;
    passes(call).differentiate(operand(call, 0, row), operand(call, 1, row), result(call, 0, row), pixels(call),
                               streams());
  }
};

class GateStage final : public Stage {
 public:
  using Stage::Stage;

  const char* name() const override { return "gate"; }
  void run(const Call& call) const override {
    const int64_t channels = domain()[3];
    const float* offsets = operand(call, 2);
    kernels::gate_pixels(operand(call, 0, call.rows.begin), operand(call, 1) + call.image * channels,
                         offsets != nullptr ? offsets + call.image * channels : nullptr, pixels(call), channels,
                         result(call, 0, call.rows.begin));
  }
};

/// Each band of each image has sums of its own.
class PixelSumsStage final : public Stage {
 public:
  using Stage::Stage;

  const char* name() const override { return "sums"; }
  size_t shared_bytes() const override { return plan_.batch * plan_.bands.size() * pitch() * sizeof(double); }

  void run(const Call& call) const override {
    double* totals = totals_of(call, call.image, call.band);
    std::fill_n(totals, pitch(), 0.0);
    kernels::sum_pixels(operand(call, 0, call.rows.begin), operand(call, 1, call.rows.begin), pixels(call), domain()[3],
                        totals);
  }

  void end(const Call& call) const override {
    const int64_t channels = domain()[3];
    for (int64_t image = 0; image < plan_.batch; ++image) {
      double* totals = totals_of(call, image, 0);
      for (int64_t band = 1; band < std::ssize(plan_.bands); ++band)
        std::transform(totals, totals + channels, totals_of(call, image, band), totals, std::plus<>());
      std::copy_n(totals, channels, result(call, 0) + image * channels);
    }
  }

 private:
  int64_t pitch() const { return round_up(domain()[3], 16); }
  double* totals_of(const Call& call, int64_t image, int64_t band) const {
    return reinterpret_cast<double*>(call.shared) + (image * std::ssize(plan_.bands) + band) * pitch();
  }
};

}  // namespace

StagePtr compile_channel_stage(const StageRequest& request) {
  switch (request.chain.steps[request.index].kind) {
    case ChainStep::Kind::Moments: return std::make_unique<MomentsStage>(request);
    case ChainStep::Kind::Normalize: return std::make_unique<NormalizeStage>(request);
    case ChainStep::Kind::GradientSums: return std::make_unique<GradientSumsStage>(request);
    case ChainStep::Kind::NormalizeGrad: return std::make_unique<NormalizeGradStage>(request);
    case ChainStep::Kind::Gate: return std::make_unique<GateStage>(request);
    default: return std::make_unique<PixelSumsStage>(request);
  }
}

}  // namespace burnish::cpu
