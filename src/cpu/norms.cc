// The operations that normalize: batch norm, layer norm and softmax.
#include "cpu/function_kernel.h"
#include "kernels/stream/batch_norm.h"
#include "kernels/stream/group_norm.h"
#include "kernels/stream/row_norms.h"

namespace burnish::cpu {
namespace {

int64_t row_length(const Operation& operation) { return operation.inputs[0].shape.back(); }
int64_t row_count(const Operation& operation) {
  return element_count(operation.inputs[0].shape, 0, operation.inputs[0].shape.size() - 1);
}
float* floats(Address address) { return address.as<float>(); }

kernels::LayerNorm::Gradients gradient_operands(Addresses in, Addresses out) {
  return {floats(in[0]), floats(in[1]), floats(in[2]), floats(in[3]), floats(out[0]), floats(out[1]), floats(out[2])};
}

KernelPtr compile_group_norm(const Request& request) {
  const Operation& operation = request.operation;
  const auto& attrs = operation.attrs<NormAttrs>();
  const int64_t images = operation.inputs[0].shape[0];
  const kernels::GroupNorm norm{images, row_count(operation) / images, row_length(operation), attrs.groups,
                                attrs.epsilon};
  ThreadPool& pool = request.pool;
  const size_t scratch_bytes = norm.scratch_bytes(pool.size());
  if (operation.op == Op::LayerNorm) {
    return make_kernel("group norm", scratch_bytes, [norm, &pool](Addresses in, Addresses out, std::byte* scratch) {
      norm.forward(floats(in[0]), floats(in[1]), floats(in[2]), floats(out[0]), scratch, pool);
    });
  }
  return make_kernel("group norm grad", scratch_bytes, [norm, &pool](Addresses in, Addresses out, std::byte* scratch) {
    norm.backward(gradient_operands(in, out), scratch, pool);
  });
}

}  // namespace

KernelPtr compile_batch_norm(const Request& request) {
  const Operation& operation = request.operation;
  const auto& attrs = operation.attrs<NormAttrs>();
  const kernels::BatchNorm norm{row_count(operation), row_length(operation), attrs.epsilon, attrs.activation};
  ThreadPool& pool = request.pool;
  const size_t scratch_bytes = norm.scratch_bytes(pool.size());
  if (operation.op == Op::BatchNorm) {
    return make_kernel("batch norm", scratch_bytes, [norm, &pool](Addresses in, Addresses out, std::byte* scratch) {
      norm.forward(
          {floats(in[0]), floats(in[1]), floats(in[2]), floats(in[3]), floats(out[0]), floats(out[1]), floats(out[2])},
          scratch, pool);
    });
  }
  return make_kernel("batch norm grad", scratch_bytes, [norm, &pool](Addresses in, Addresses out, std::byte* scratch) {
    norm.backward({floats(in[0]), floats(in[1]), floats(in[2]), floats(in[3]), floats(in[4]), floats(in[5]),
                   floats(out[0]), floats(out[1]), floats(out[2])},
                  scratch, pool);
  });
}

KernelPtr compile_layer_norm(const Request& request) {
  const Operation& operation = request.operation;
  const auto& attrs = operation.attrs<NormAttrs>();
  if (attrs.groups > 0) return compile_group_norm(request);
  const kernels::LayerNorm norm{row_count(operation), row_length(operation), attrs.epsilon, attrs.centered};
  ThreadPool& pool = request.pool;
  if (operation.op == Op::LayerNorm) {
    return make_kernel("layer norm", 0, [norm, &pool](Addresses in, Addresses out, std::byte*) {
      norm.forward(floats(in[0]), floats(in[1]), floats(in[2]), floats(out[0]), pool);
    });
  }
  const size_t scratch_bytes = norm.backward_scratch_bytes(pool.size());
  return make_kernel("layer norm grad", scratch_bytes, [norm, &pool](Addresses in, Addresses out, std::byte* scratch) {
    norm.backward(gradient_operands(in, out), scratch, pool);
  });
}

KernelPtr compile_softmax(const Request& request) {
  const int64_t rows = row_count(request.operation);
  const int64_t length = row_length(request.operation);
  const bool log = request.operation.attrs<SoftmaxAttrs>().log;
  return make_kernel(log ? "log softmax" : "softmax", 0,
                     [=, &pool = request.pool](Addresses in, Addresses out, std::byte*) {
                       kernels::softmax(floats(in[0]), floats(out[0]), rows, length, log, pool);
                     });
}

}  // namespace burnish::cpu
