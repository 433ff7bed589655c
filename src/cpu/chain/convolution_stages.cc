// The steps that convolve: depthwise, or by a GEMM for each band.
#include <array>
#include <cstring>
#include <utility>

#include "base/memory.h"
#include "cpu/chain/stage.h"
#include "cpu/windows.h"
#include "kernels/dense/bf16.h"
#include "kernels/dense/gemm.h"
#include "kernels/dense/pairing.h"
#include "kernels/stream/reducer.h"

namespace burnish::cpu {
namespace {

namespace dense = kernels::dense;
using kernels::Depthwise;

constexpr int64_t kLineFloats = kAlignment / sizeof(float);

class ConvolutionStage : public Stage {
 protected:
  using Stage::Stage;

  bool is(ChainStep::Kind kind) const { return step_.kind == kind; }
  const Shape& source() const { return chain_.values[step_.operands[0]]; }
  const Shape& x() const { return is(ChainStep::Kind::ConvInputGrad) ? domain() : source(); }
  const Shape& y() const { return is(ChainStep::Kind::ConvInputGrad) ? source() : domain(); }

  /// Where a band's filter gradient goes: the first of a part starts the part's sums, and later ones are added to them.
  /// Summing in two levels also keeps the error small.
  void sum_band(const Call& call, int64_t floats, FunctionRef<void(float* target)> compute) const {
    float* sums = as_floats(call.shared) + call.part * floats;
    compute(call.starts_part ? sums : as_floats(call.own));
    if (!call.starts_part) kernels::add_floats(as_floats(call.own), sums, floats);
  }
};

class DepthwiseStage : public ConvolutionStage {
 protected:
  DepthwiseStage(const StageRequest& request, Depthwise::Direction direction)
      : ConvolutionStage(request),
        kernel_({1, x()[1], x()[2], x()[3], y()[1], y()[2], step_.rows, step_.columns}, direction, 1) {}

  std::array<const Shape*, 2> prefetched_shapes() const final { return {&source(), &domain()}; }
  static Depthwise::Rows rows(const Call& call) { return {call.rows, call.ahead[0].origin, call.ahead[1].origin}; }

  Depthwise kernel_;
};

class DepthwiseImageStage final : public DepthwiseStage {
 public:
  DepthwiseImageStage(const StageRequest& request, Depthwise::Direction direction)
      : DepthwiseStage(request, direction), packed_(packed_filters(request.request, step_.operands[1], kernel_)) {}

  const char* name() const override { return is(ChainStep::Kind::Conv) ? "depthwise" : "depthwise input grad"; }
  size_t shared_bytes() const override { return packed_ ? 0 : kernel_.packed_bytes(); }
  size_t own_bytes() const override { return kernel_.table_bytes(); }

  void begin(const Call& call) const override {
    if (!packed_) kernel_.pack(operand(call, 1), as_floats(call.shared), pool_);
  }
  void run(const Call& call) const override {
    kernel_.convolve_rows(rows(call), operand(call, 0), as_floats(packed_ ? packed_->host() : call.shared),
                          {step_.activation, step_.backward_activation, operand(call, kBiasSlot),
                           operand(call, kResidualSlot), operand(call, kSavedActivationSlot), result(call, 1)},
                          result(call, 0), call.own);
  }

 private:
  BufferPtr packed_;
};

class DepthwiseFilterStage final : public DepthwiseStage {
 public:
  explicit DepthwiseFilterStage(const StageRequest& request)
      : DepthwiseStage(request, Depthwise::Direction::FilterGradient) {}

  const char* name() const override { return "depthwise filter grad"; }
  size_t shared_bytes() const override { return plan_.parts * kernel_.packed_bytes(); }
  size_t own_bytes() const override { return kernel_.packed_bytes() + kernel_.table_bytes(); }

  void run(const Call& call) const override {
    sum_band(call, floats(), [&](float* target) {
      kernel_.correlate_rows(rows(call), operand(call, 0), operand(call, 1), target, call.own + kernel_.packed_bytes());
    });
  }
  void end(const Call& call) const override {
    kernels::add_parts(as_floats(call.shared), plan_.parts, floats(), pool_);
    kernel_.unpack(as_floats(call.shared), result(call, 0));
  }

 private:
  int64_t floats() const { return static_cast<int64_t>(kernel_.packed_bytes() / sizeof(float)); }
};

/// A band is a convolution of its own. Bands differ in their height and their padding, so there are a few of those.
class GemmStage : public ConvolutionStage {
 protected:
  GemmStage(const StageRequest& request, dense::ConvPass pass) : ConvolutionStage(request) {
    const bool packs_once = pass != dense::ConvPass::FilterGrad;
    const dense::GemmOptions options{request.serial, packs_once,
                                     request.request.precision == Precision::BFloat16 &&
                                         dense::bf16_hardware_wins(element_count(domain(), 0, 3), false),
                                     dense::pairing_budget()};
    std::vector<std::array<int64_t, 3>> known;
    for (const BandPlan::Band& band : plan_.bands) {
      const Range rows = band.computed[request.index];
      const Range from = source_rows(chain_, step_, rows);
      Window window = step_.rows;
      window.pad_before = from.begin - kernels::window_start(step_.rows, rows.begin);
      window.pad_after = kernels::window_start(step_.rows, rows.end - 1) + window.span() - from.end;
      const std::array key{rows.size(), window.pad_before, window.pad_after};
      variant_of_band_.push_back(std::ranges::find(known, key) - known.begin());
      if (rows.size() == 0 || variant_of_band_.back() < known.size()) continue;
      known.push_back(key);
      gemms_.push_back(dense::make_conv(
          {1, {from.size(), x()[2], x()[3]}, {rows.size(), y()[2], y()[3]}, 1, window, step_.columns}, pass, options));
      work_floats_ = std::max(work_floats_, gemms_.back()->scratch_floats());
    }
  }

  const float* source_band(const Call& call) const {
    return operand(call, 0, source_rows(chain_, step_, call.rows).begin);
  }

  std::vector<dense::GemmPtr> gemms_;
  std::vector<size_t> variant_of_band_;
  int64_t work_floats_ = 0;
};

class GemmImageStage final : public GemmStage {
 public:
  GemmImageStage(const StageRequest& request, dense::ConvPass pass) : GemmStage(request, pass) {
    ConstantOperands& constants = request.request.constants;
    const size_t slot = step_.operands[1];
    for (const dense::GemmPtr& gemm : gemms_) {
      const auto same = std::ranges::find(gemms_, gemm->packed_format(), &dense::Gemm::packed_format);
      const size_t bytes = round_up(gemm->packed_floats(), kLineFloats) * sizeof(float);
      if (*same != gemm) {
        weights_.push_back(weights_[same - gemms_.begin()]);
        weights_.back().packs = false;
      } else if (!constants.is_constant(slot)) {
        weights_.push_back({nullptr, std::exchange(packed_bytes_, packed_bytes_ + bytes), bytes > 0});
      } else {
        // Once a constant is packed it has no address, so a Gemm that would read it as it is gets a copy.
        const size_t plain = element_count(chain_.filters_of(step_)) * sizeof(float);
        const auto pack = [&](Address from, Address to) {
          if (bytes == 0) return static_cast<void>(std::memcpy(to.as<void>(), from.as<void>(), plain));
          const auto work = allocate(work_floats_ * sizeof(float));
          gemm->pack(from.as<float>(), to.as<float>(), static_cast<float*>(work.get()));
        };
        weights_.push_back({constants.packed(slot, gemm->packed_format(), bytes > 0 ? bytes : plain, pack)});
      }
    }
  }

  const char* name() const override { return is(ChainStep::Kind::Conv) ? "conv" : "conv input grad"; }
  size_t shared_bytes() const override { return packed_bytes_; }
  size_t own_bytes() const override { return work_floats_ * sizeof(float); }

  void begin(const Call& call) const override {
    for (size_t i = 0; i < gemms_.size(); ++i) {
      if (weights_[i].packs)
        gemms_[i]->pack(operand(call, 1), as_floats(call.shared + weights_[i].offset), as_floats(call.own));
    }
  }

  void run(const Call& call) const override {
    const dense::Gemm& gemm = *gemms_[variant_of_band_[call.band]];
    const Weights& weights = weights_[variant_of_band_[call.band]];
    const float* b = weights.constant           ? as_floats(weights.constant->host())
                     : gemm.packed_floats() > 0 ? as_floats(call.shared + weights.offset)
                                                : operand(call, 1);
    gemm.run(source_band(call), b, gemm_output(call), as_floats(call.own));
  }

 private:
  /// One Gemm's packed weights. Those that learn are packed into the shared memory, once a run for each format.
  struct Weights {
    BufferPtr constant;
    size_t offset = 0;
    bool packs = false;
  };

  std::vector<Weights> weights_;
  size_t packed_bytes_ = 0;
};

class GemmFilterStage final : public GemmStage {
 public:
  explicit GemmFilterStage(const StageRequest& request)
      : GemmStage(request, dense::ConvPass::FilterGrad),
        pitch_(round_up(element_count(chain_.filters_of(step_)), kLineFloats)) {
    for (const dense::GemmPtr& gemm : gemms_)
      packed_floats_ = std::max(packed_floats_, round_up(gemm->packed_floats(), kLineFloats));
  }

  const char* name() const override { return "conv filter grad"; }
  size_t shared_bytes() const override { return plan_.parts * pitch_ * sizeof(float); }
  size_t own_bytes() const override { return (pitch_ + packed_floats_ + work_floats_) * sizeof(float); }

  void run(const Call& call) const override {
    const dense::Gemm& gemm = *gemms_[variant_of_band_[call.band]];
    float* const packed = as_floats(call.own) + pitch_;
    float* const work = packed + packed_floats_;
    const bool packs = gemm.packed_floats() > 0;
    if (packs) gemm.pack(source_band(call), packed, work);
    const Shape& filters = chain_.filters_of(step_);
    sum_band(call, pitch_, [&](float* target) {
      std::fill(target + element_count(filters), target + pitch_, 0.F);
      gemm.run(operand(call, 1, call.rows.begin), packs ? packed : source_band(call),
               {target, element_count(filters, 1, 4)}, work);
    });
  }

  void end(const Call& call) const override {
    kernels::add_parts(as_floats(call.shared), plan_.parts, pitch_, pool_);
    std::copy_n(as_floats(call.shared), element_count(chain_.filters_of(step_)), result(call, 0));
  }

 private:
  int64_t pitch_;
  int64_t packed_floats_ = 0;
};

/// Quicker arithmetic gains more than prefetching does, and only a Gemm has it.
bool multiplies_plainly(const StageRequest& request, const ChainStep& step) {
  if (request.request.precision == Precision::BFloat16 && dense::has_bf16_hardware()) return false;
  if (step.kind == ChainStep::Kind::ConvFilterGrad) return true;
  const Shape& result = request.chain.domain_of(step);
  return dense::pairing_overhead(result[1] * result[2], result[3], request.chain.values[step.operands[0]][3], true) >=
         dense::pairing_budget();
}

}  // namespace

StagePtr compile_convolution_stage(const StageRequest& request) {
  const ChainStep& step = request.chain.steps[request.index];
  const bool is_forward = step.kind == ChainStep::Kind::Conv;
  if (step.groups == 1 && !step.has_window() && step.columns == Window() && multiplies_plainly(request, step))
    return compile_point_stage(request);
  if (step.kind == ChainStep::Kind::ConvFilterGrad) {
    if (step.groups > 1) return std::make_unique<DepthwiseFilterStage>(request);
    return std::make_unique<GemmFilterStage>(request);
  }
  if (step.groups > 1) {
    return std::make_unique<DepthwiseImageStage>(
        request, is_forward ? Depthwise::Direction::Forward : Depthwise::Direction::InputGradient);
  }
  return std::make_unique<GemmImageStage>(request, is_forward ? dense::ConvPass::Forward : dense::ConvPass::InputGrad);
}

}  // namespace burnish::cpu
