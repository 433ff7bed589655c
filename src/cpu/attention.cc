#include "kernels/dense/attention.h"

#include "cpu/operations.h"
#include "kernels/dense/bf16.h"
#include "runtime/view.h"

namespace burnish::cpu {
namespace {

using kernels::dense::Attention;
using kernels::dense::AttentionShape;

/// `first` is the slot of q.
AttentionShape shape_of(const Operation& operation, size_t first) {
  const auto strides = [&](size_t slot) {
    AttentionShape::Strides result{};
    if (slot < operation.inputs.size() && operation.inputs[slot])
      std::copy_n(operation.inputs[slot].strides.begin(), 4, result.begin());
    return result;
  };
  const Shape& q = operation.inputs[first].shape;
  const Shape& v = operation.inputs[first + 2].shape;
  return {.batch = q[0],
          .heads = q[2],
          .queries = q[1],
          .keys = v[1],
          .key_size = q[3],
          .value_size = v[3],
          .scale = operation.attrs<AttentionAttrs>().scale,
          .q = strides(first),
          .k = strides(first + 1),
          .v = strides(first + 2),
          .mask = strides(first + 3)};
}

/// The distance between the tokens of [batch, length, heads, size], if that is all that keeps it from being dense.
std::optional<int64_t> token_stride(const View& view) {
  const std::optional<View> rows = reshaped_view(view, {view.shape[0] * view.shape[1], view.shape[2] * view.shape[3]});
  if (!rows || (rows->shape[1] > 1 && rows->strides[1] != 1)) return std::nullopt;
  return rows->strides[0];
}

class AttentionKernel final : public Kernel {
 public:
  explicit AttentionKernel(const Request& request)
      : is_gradient_(request.operation.op == Op::AttentionGrad),
        attention_(shape_of(request.operation, is_gradient_ ? 1 : 0),
                   is_gradient_ ? Attention::Pass::Backward : Attention::Pass::Forward, request.pool,
                   request.precision == Precision::BFloat16 &&
                       kernels::dense::bf16_hardware_wins(kernels::dense::kRowsThatRepayBf16, false)) {
    if (!is_gradient_) return;
    for (const View& gradient : request.operation.outputs) token_strides_.push_back(token_stride(gradient).value_or(0));
  }

  std::string name() const override {
    return is_gradient_ ? "attention grad" : attention_.uses_bf16() ? "attention bf16" : "attention";
  }
  size_t scratch_bytes() const override { return attention_.scratch_floats() * sizeof(float); }

  void run(std::span<const Address> inputs, std::span<const Address> outputs, Address scratch) const override {
    const std::span<const Address> from_q = inputs.subspan(is_gradient_ ? 1 : 0);
    const kernels::dense::AttentionInputs operands{from_q[0].as<const float>(), from_q[1].as<const float>(),
                                                   from_q[2].as<const float>(),
                                                   from_q.size() > 3 ? from_q[3].as<const float>() : nullptr};
    if (is_gradient_) {
      const auto gradient = [&](size_t i) { return kernels::dense::Tokens{outputs[i].as<float>(), token_strides_[i]}; };
      attention_.backward(operands, inputs[0].as<const float>(), {gradient(0), gradient(1), gradient(2)},
                          scratch.as<float>());
    } else {
      attention_.forward(operands, outputs[0].as<float>(), outputs[1].as<float>(), scratch.as<float>());
    }
  }

 private:
  bool is_gradient_;
  Attention attention_;
  Shape token_strides_;
};

}  // namespace

KernelPtr compile_attention(const Request& request) { return std::make_unique<AttentionKernel>(request); }

bool attention_grad_can_write(const Operation& operation) {
  return std::ranges::all_of(operation.outputs,
                             [](const View& gradient) { return token_stride(gradient).has_value(); });
}

}  // namespace burnish::cpu
