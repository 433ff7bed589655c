#include "runtime/operation_cost.h"

#include "base/chain.h"

namespace burnish {
namespace {

double conv_flops(const View& y, const View& filters) {
  return 2.0 * static_cast<double>(y.size()) * static_cast<double>(element_count(filters.shape, 1, 4));
}

double attention_flops(const View& q, const View& v) {
  return 2.0 * static_cast<double>(element_count(q.shape, 0, 3)) * static_cast<double>(v.shape[1]) *
         static_cast<double>(q.shape[3] + v.shape[3]);
}

}  // namespace

double count_flops(const Operation& operation) {
  const std::vector<View>& in = operation.inputs;
  switch (operation.op) {
    case Op::MatMul:
    case Op::IntegerMatMul:
    case Op::LowBitMatMul:
      return 2.0 * static_cast<double>(operation.outputs[0].size()) * static_cast<double>(in[0].shape.back());
    case Op::Conv:
    case Op::IntegerConv: return conv_flops(operation.outputs[0], in[1]);
    case Op::ConvInputGrad: return conv_flops(in[0], in[1]);
    case Op::ConvFilterGrad: return conv_flops(in[1], operation.outputs[0]);
    case Op::Chain: return 2 * operation.attrs<ChainAttrs>().chain->multiply_adds();
    case Op::Attention: return attention_flops(in[0], in[2]);
    case Op::AttentionGrad: return 2 * attention_flops(in[1], in[3]);
    default: return 0;
  }
}

double count_bytes(const Operation& operation) {
  double total = 0;
  for (const auto* views : {&operation.inputs, &operation.outputs}) {
    for (const View& view : *views) {
      auto bytes = static_cast<double>(view ? size_of(view.dtype) : 0);
      for (size_t axis = 0; axis < view.shape.size(); ++axis) {
        if (view.strides[axis] != 0) bytes *= static_cast<double>(view.shape[axis]);
      }
      total += bytes;
    }
  }
  return total;
}

}  // namespace burnish
