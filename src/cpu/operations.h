// From operations to kernels: one function for each family of primitives.
#pragma once

#include "base/thread_pool.h"
#include "burnish/compute.h"
#include "runtime/device.h"

namespace burnish::cpu {

struct Request {
  const Operation& operation;
  ConstantOperands& constants;
  /// Outlives the kernel.
  ThreadPool& pool;
  Precision precision;
};

using KernelPtr = std::unique_ptr<Kernel>;

KernelPtr compile_copy(const Request& request);
KernelPtr compile_random(const Request& request);
KernelPtr compile_gather(const Request& request);
KernelPtr compile_scatter(const Request& request);
KernelPtr compile_pointwise(const Request& request);
KernelPtr compile_reduce(const Request& request);
KernelPtr compile_cumulate(const Request& request);
KernelPtr compile_host_call(const Request& request);
KernelPtr compile_top_k(const Request& request);
KernelPtr compile_matmul(const Request& request);
/// Conv, ConvInputGrad and ConvFilterGrad with one input and one output channel in each group.
KernelPtr compile_depthwise(const Request& request);
/// Those three with any other groups.
KernelPtr compile_conv(const Request& request);
/// Each of these compiles both the primitive and its gradient.
KernelPtr compile_pool(const Request& request);
KernelPtr compile_batch_norm(const Request& request);
KernelPtr compile_layer_norm(const Request& request);
KernelPtr compile_attention(const Request& request);
KernelPtr compile_softmax(const Request& request);
KernelPtr compile_chain(const Request& request);
/// IntegerConv and IntegerMatMul, with constant weights.
KernelPtr compile_integer_layer(const Request& request);
KernelPtr compile_low_bit_matmul(const Request& request);
KernelPtr compile_dynamic_quantize(const Request& request);
KernelPtr compile_lookup(const Request& request);
KernelPtr compile_byte_map(const Request& request);
KernelPtr compile_requantize(const Request& request);
KernelPtr compile_byte_sum(const Request& request);

/// Whether AttentionGrad can write outputs with these strides. Their tokens may lie apart, as they do where one layer
/// makes q, k and v.
bool attention_grad_can_write(const Operation& operation);

}  // namespace burnish::cpu
