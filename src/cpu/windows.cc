// The operations that slide a window over each channel on its own: pools and depthwise convolutions.
#include "cpu/windows.h"

#include "cpu/function_kernel.h"
#include "kernels/int8/elements.h"
#include "kernels/stream/pool.h"

namespace burnish::cpu {
namespace {

using kernels::Depthwise;

template <typename Attrs>
kernels::SlidingWindow sliding_of(const Attrs& attrs, const View& x, const View& y) {
  return {x.shape[0], x.shape[1], x.shape[2], x.shape[3], y.shape[1], y.shape[2], attrs.rows, attrs.columns};
}

KernelPtr compile_filter_gradient(const Request& request) {
  const Operation& operation = request.operation;
  ThreadPool& pool = request.pool;
  const Depthwise kernel(sliding_of(operation.attrs<ConvAttrs>(), operation.inputs[0], operation.inputs[1]),
                         Depthwise::Direction::FilterGradient, pool.size());
  return make_kernel("depthwise filter grad", kernel.scratch_bytes(),
                     [kernel, &pool](Addresses in, Addresses out, std::byte* scratch) {
                       kernel.filter_gradient(in[0].as<float>(), in[1].as<float>(), out[0].as<float>(), scratch, pool);
                     });
}

}  // namespace

BufferPtr packed_filters(const Request& request, size_t slot, const Depthwise& kernel) {
  if (!request.constants.is_constant(slot)) return nullptr;
  return request.constants.packed(
      slot, "depthwise " + to_string(kernel.column_order()), kernel.packed_bytes(),
      [&](Address source, Address target) { kernel.pack(source.as<float>(), target.as<float>(), request.pool); });
}

KernelPtr compile_depthwise(const Request& request) {
  const Operation& operation = request.operation;
  if (operation.op == Op::ConvFilterGrad) return compile_filter_gradient(request);
  const auto& attrs = operation.attrs<ConvAttrs>();
  const bool forward = operation.op == Op::Conv;
  ThreadPool& pool = request.pool;
  const Depthwise kernel(forward ? sliding_of(attrs, operation.inputs[0], operation.outputs[0])
                                 : sliding_of(attrs, operation.outputs[0], operation.inputs[0]),
                         forward ? Depthwise::Direction::Forward : Depthwise::Direction::InputGradient, pool.size());
  const BufferPtr packed = packed_filters(request, 1, kernel);
  const size_t packing_bytes = packed ? 0 : kernel.packed_bytes();
  const Epilogue epilogue = attrs.epilogue;
  const auto run = [=, &pool](Addresses in, Addresses out, std::byte* scratch) {
    auto* filters = reinterpret_cast<float*>(packed ? packed->host() : scratch);
    if (!packed) kernel.pack(in[1].as<float>(), filters, pool);
    kernel.convolve(
        in[0].as<float>(), filters,
        {epilogue.activation, epilogue.backward_activation, in[kBiasSlot].as<float>(), in[kResidualSlot].as<float>(),
         in[kSavedActivationSlot].as<float>(), epilogue.saves_preactivation ? out[1].as<float>() : nullptr},
        out[0].as<float>(), scratch + packing_bytes, pool);
  };
  return make_kernel(forward ? "depthwise" : "depthwise input grad", packing_bytes + kernel.scratch_bytes(), run);
}

KernelPtr compile_pool(const Request& request) {
  const Operation& operation = request.operation;
  const auto& attrs = operation.attrs<PoolAttrs>();
  const bool forward = operation.op == Op::Pool;
  const kernels::Pooling pooling{forward ? sliding_of(attrs, operation.inputs[0], operation.outputs[0])
                                         : sliding_of(attrs, operation.outputs[0], operation.inputs[0]),
                                 attrs.kind == PoolKind::Max, attrs.kind == PoolKind::AverageWithPadding};
  ThreadPool& pool = request.pool;
  if (operation.inputs[0].dtype == DType::UInt8) {
    return make_kernel("int8 pool", 0, [pooling, &pool](Addresses in, Addresses out, std::byte*) {
      kernels::int8::max_pool(pooling.sliding, in[0].as<uint8_t>(), out[0].as<uint8_t>(), pool);
    });
  }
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
