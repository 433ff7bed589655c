// From operations to launch lists: one function for each family of primitives, and the parts that families share.
#pragma once

#include "opencl/launch_list.h"

namespace burnish::opencl {

class NoConstants final : public ConstantOperands {
 public:
  bool is_constant(size_t /*slot*/) const override { return false; }
  BufferPtr packed(size_t, const std::string&, size_t, FunctionRef<void(Address, Address)>) override { return nullptr; }
};

// pointwise.cc
void build_copy(LaunchBuilder& builder);
void build_pointwise(LaunchBuilder& builder);
/// See Device::compile_together.
void build_pointwise_together(LaunchBuilder& builder, std::span<const BoundOperation> operations);
void build_random(LaunchBuilder& builder);
/// Whether a Pointwise operation's operands fit among a kernel's arguments.
bool arguments_fit(const Operation& operation, const Hardware& hardware);

// axes.cc
/// A tensor seen as [outer, size, inner].
struct AxisSplit {
  int64_t outer;
  int64_t size;
  int64_t inner;
};
void reduce_axis(LaunchBuilder& builder, Array x, Array y, AxisSplit shape, Combine combine = Combine::Sum,
                 DType dtype = DType::Float32);
/// A stretch of floats that is not empty, and the position of its sum.
struct Segment {
  int64_t first;
  int64_t size;
  int64_t target;
};
void sum_segments(LaunchBuilder& builder, Array x, Array y, const std::vector<Segment>& segments);
void build_reduce(LaunchBuilder& builder);
void build_cumulate(LaunchBuilder& builder);
/// Its time grows with k times the row's length.
void build_top_k(LaunchBuilder& builder);
void build_gather(LaunchBuilder& builder);
void build_scatter(LaunchBuilder& builder);

// gemm.cc
void build_matmul(LaunchBuilder& builder);

// convolution.cc and windows.cc. Each takes the primitive and its gradients.
void build_conv(LaunchBuilder& builder);
void build_depthwise(LaunchBuilder& builder);
void build_pool(LaunchBuilder& builder);

// winograd.cc
bool winograd_pays(const LaunchBuilder& builder);
void build_winograd(LaunchBuilder& builder);

// norms.cc
void build_batch_norm(LaunchBuilder& builder);
void build_batch_norm_grad(LaunchBuilder& builder);
void build_layer_norm(LaunchBuilder& builder);
void build_layer_norm_grad(LaunchBuilder& builder);
void build_softmax(LaunchBuilder& builder);

// attention.cc
void build_attention(LaunchBuilder& builder);
void build_attention_grad(LaunchBuilder& builder);

// host_fallback.cc
/// Copies the operands to the host, runs the CPU's kernel, and copies the results back.
std::unique_ptr<Kernel> compile_on_host(Queue& queue, const Operation& operation);

}  // namespace burnish::opencl
