// From steps to plans: one function for each family of primitives, and the parts that families share.
#pragma once

#include "opencl/plan.h"

namespace burnish::opencl {

// pointwise.cc
void plan_copy(Planner& plan);
void plan_pointwise(Planner& plan);
void plan_random(Planner& plan);
/// Whether a Pointwise step's operands fit among a kernel's arguments.
bool arguments_fit(const Step& step, const Hardware& hardware);

// axes.cc
/// A tensor seen as [outer, size, inner].
struct AxisSplit {
  int64_t outer;
  int64_t size;
  int64_t inner;
};
void reduce_axis(Planner& plan, Array x, Array y, AxisSplit shape, Combine combine = Combine::Sum,
                 DType dtype = DType::Float32);
void plan_reduce(Planner& plan);
void plan_cumulate(Planner& plan);
/// Its time grows with k times the row's length.
void plan_top_k(Planner& plan);
void plan_gather(Planner& plan);
void plan_scatter(Planner& plan);

// product.cc
void plan_matmul(Planner& plan);

// convolution.cc and windows.cc. Each takes the primitive and its gradients.
void plan_conv(Planner& plan);
void plan_depthwise(Planner& plan);
void plan_pool(Planner& plan);

// norms.cc
void plan_batch_norm(Planner& plan);
void plan_batch_norm_grad(Planner& plan);
void plan_layer_norm(Planner& plan);
void plan_layer_norm_grad(Planner& plan);
void plan_softmax(Planner& plan);

// attention.cc
void plan_attention(Planner& plan);
void plan_attention_grad(Planner& plan);

// host_step.cc
/// Copies the operands to the host, runs the CPU's kernel, and copies the results back.
std::unique_ptr<Kernel> compile_on_host(Queue& queue, const Step& step);

}  // namespace burnish::opencl
