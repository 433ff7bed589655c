#include "kernels/dense/attention.h"

#include "cpu/steps.h"

namespace burnish::cpu {
namespace {

using kernels::dense::Attention;
using kernels::dense::AttentionShape;

/// `first` is the slot of q.
AttentionShape shape_of(const Step& step, size_t first) {
  const auto strides = [&](size_t slot) {
    AttentionShape::Strides result{};
    if (slot < step.inputs.size() && step.inputs[slot])
      std::copy_n(step.inputs[slot].strides.begin(), 4, result.begin());
    return result;
  };
  const Shape& q = step.inputs[first].shape;
  const Shape& v = step.inputs[first + 2].shape;
  return {.batch = q[0],
          .heads = q[2],
          .queries = q[1],
          .keys = v[1],
          .key_size = q[3],
          .value_size = v[3],
          .scale = step.attrs<AttentionAttrs>().scale,
          .q = strides(first),
          .k = strides(first + 1),
          .v = strides(first + 2),
          .mask = strides(first + 3)};
}

class AttentionKernel final : public Kernel {
 public:
  explicit AttentionKernel(const Request& request)
      : is_gradient_(request.step.op == Op::AttentionGrad),
        attention_(shape_of(request.step, is_gradient_ ? 1 : 0),
                   is_gradient_ ? Attention::Pass::Backward : Attention::Pass::Forward, request.pool) {}

  std::string name() const override { return is_gradient_ ? "attention grad" : "attention"; }
  size_t scratch_bytes() const override { return attention_.scratch_floats() * sizeof(float); }

  void run(std::span<const Address> inputs, std::span<const Address> outputs, Address scratch) const override {
    const std::span<const Address> from_q = inputs.subspan(is_gradient_ ? 1 : 0);
    const kernels::dense::AttentionInputs operands{from_q[0].as<const float>(), from_q[1].as<const float>(),
                                                   from_q[2].as<const float>(),
                                                   from_q.size() > 3 ? from_q[3].as<const float>() : nullptr};
    if (is_gradient_) {
      attention_.backward(operands, inputs[0].as<const float>(),
                          {outputs[0].as<float>(), outputs[1].as<float>(), outputs[2].as<float>()},
                          scratch.as<float>());
    } else {
      attention_.forward(operands, outputs[0].as<float>(), outputs[1].as<float>(), scratch.as<float>());
    }
  }

 private:
  bool is_gradient_;
  Attention attention_;
};

}  // namespace

KernelPtr compile_attention(const Request& request) { return std::make_unique<AttentionKernel>(request); }

}  // namespace burnish::cpu
