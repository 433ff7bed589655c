// The steps that slide a window over each channel on its own: pools and depthwise convolutions.
#include "cpu/function_kernel.h"
#include "kernels/stream/depthwise.h"
#include "kernels/stream/pool.h"

namespace burnish::cpu {
namespace {

using kernels::Depthwise;

template <typename Attrs>
kernels::Sliding sliding_of(const Attrs& attrs, const View& x, const View& y) {
  return {x.shape[0], x.shape[1], x.shape[2], x.shape[3], y.shape[1], y.shape[2], attrs.rows, attrs.columns};
}

KernelPtr compile_filter_gradient(const Request& request) {
  const Step& step = request.step;
  ThreadPool& pool = request.pool;
  const Depthwise plan(sliding_of(step.attrs<ConvAttrs>(), step.inputs[0], step.inputs[1]),
                       Depthwise::Direction::FilterGradient, pool.size());
  return make_kernel("depthwise filter grad", plan.scratch_bytes(),
                     [plan, &pool](Addresses in, Addresses out, std::byte* scratch) {
                       plan.filter_gradient(in[0].as<float>(), in[1].as<float>(), out[0].as<float>(), scratch, pool);
                     });
}

/// Null unless they are constant.
BufferPtr packed_filters(const Request& request, const Depthwise& plan) {
  if (!request.constants.is_constant(1)) return nullptr;
  return request.constants.packed(
      1, "depthwise " + to_string(plan.column_order()), plan.packed_bytes(),
      [&](Address source, Address target) { plan.pack(source.as<float>(), target.as<float>(), request.pool); });
}

}  // namespace

KernelPtr compile_depthwise(const Request& request) {
  const Step& step = request.step;
  if (step.op == Op::ConvFilterGrad) return compile_filter_gradient(request);
  const auto& attrs = step.attrs<ConvAttrs>();
  const bool forward = step.op == Op::Conv;
  ThreadPool& pool = request.pool;
  const Depthwise plan(
      forward ? sliding_of(attrs, step.inputs[0], step.outputs[0]) : sliding_of(attrs, step.outputs[0], step.inputs[0]),
      forward ? Depthwise::Direction::Forward : Depthwise::Direction::InputGradient, pool.size());
  const BufferPtr packed = packed_filters(request, plan);
  const size_t packing_bytes = packed ? 0 : plan.packed_bytes();
  const Epilogue epilogue = attrs.epilogue;
  const auto run = [=, &pool](Addresses in, Addresses out, std::byte* scratch) {
    auto* filters = reinterpret_cast<float*>(packed ? packed->host() : scratch);
    if (!packed) plan.pack(in[1].as<float>(), filters, pool);
    plan.convolve(in[0].as<float>(), filters,
                  {epilogue.activation, epilogue.gate, in[kBiasSlot].as<float>(), in[kResidualSlot].as<float>(),
                   in[kWitnessSlot].as<float>(), epilogue.keeps_sum ? out[1].as<float>() : nullptr},
                  out[0].as<float>(), scratch + packing_bytes, pool);
  };
  return make_kernel(forward ? "depthwise" : "depthwise input grad", packing_bytes + plan.scratch_bytes(), run);
}

KernelPtr compile_pool(const Request& request) {
  const Step& step = request.step;
  const auto& attrs = step.attrs<PoolAttrs>();
  const bool forward = step.op == Op::Pool;
  const kernels::Pooling pooling{
      forward ? sliding_of(attrs, step.inputs[0], step.outputs[0]) : sliding_of(attrs, step.outputs[0], step.inputs[0]),
      attrs.kind == PoolKind::Max, attrs.kind == PoolKind::AverageWithPadding};
  ThreadPool& pool = request.pool;
  if (forward) {
    return make_kernel("pool", 0, [pooling, &pool](Addresses in, Addresses out, std::byte*) {
      kernels::pool_forward(pooling, in[0].as<float>(), out[0].as<float>(), pool);
    });
  }
  return make_kernel("pool grad", 0, [pooling, &pool](Addresses in, Addresses out, std::byte*) {
    kernels::pool_backward(pooling, in[0].as<float>(), in[1].as<float>(), out[0].as<float>(), pool);
  });
}

}  // namespace burnish::cpu
