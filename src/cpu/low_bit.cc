// Compiles LowBitMatMul.
#include "cpu/function_kernel.h"
#include "cpu/gemm_output.h"
#include "kernels/low_bit/chosen_matmul.h"

namespace burnish::cpu {
namespace {

namespace low_bit = kernels::low_bit;

low_bit::Format low_bit_format(const Operation& operation) {
  const auto& attrs = operation.attrs<LowBitAttrs>();
  const View& zeros = operation.inputs[kBlockZerosSlot];
  return {.depth = operation.inputs[0].shape.back(),
          .columns = operation.outputs[0].shape.back(),
          .bits = attrs.bits,
          .block = attrs.block,
          .has_half_scales = operation.inputs[kBlockScalesSlot].dtype == DType::Float16,
          .zero_points = !zeros                        ? low_bit::ZeroPoints::Middle
                         : zeros.dtype == DType::UInt8 ? low_bit::ZeroPoints::Bytes
                                                       : low_bit::ZeroPoints::Floats};
}

class PackedLowBitWeights {
 public:
  PackedLowBitWeights(const Request& request, const low_bit::Format& format)
      : levels_(pack(request, format, kLevelsSlot, format.words() * 4)),
        scales_(pack(request, format, kBlockScalesSlot, format.blocks() * format.scale_bytes())),
        zeros_(pack(request, format, kBlockZerosSlot, format.blocks() * format.zero_point_bytes())) {}

  low_bit::Weights get() const { return {levels_->host(), scales_->host(), zeros_ ? zeros_->host() : nullptr}; }

 private:
  static BufferPtr pack(const Request& request, const low_bit::Format& format, size_t slot, int64_t column_bytes) {
    const View& view = request.operation.inputs[slot];
    if (!view) return nullptr;
    const int64_t matrices = request.operation.inputs[kChoicesSlot] ? view.shape[0] : 1;
    const size_t bytes = low_bit::packed_bytes(format, column_bytes);
    const std::string name = "low bit " + std::to_string(format.bits) + " " + std::to_string(low_bit::panel_width());
    return request.constants.packed(slot, name, matrices * bytes, [&](Address from, Address to) {
      for (int64_t matrix = 0; matrix < matrices; ++matrix) {
        const std::byte* const source = from.as<std::byte>() + matrix * format.columns * column_bytes;
        std::byte* const target = to.as<std::byte>() + matrix * bytes;
        slot == kLevelsSlot ? low_bit::pack_levels(format, source, target)
                            : low_bit::pack_by_block(format, source, size_of(view.dtype), target);
      }
    });
  }

  BufferPtr levels_;
  BufferPtr scales_;
  BufferPtr zeros_;
};

}  // namespace

KernelPtr compile_low_bit_matmul(const Request& request) {
  const Operation& operation = request.operation;
  const auto& attrs = operation.attrs<LowBitAttrs>();
  const low_bit::Format format = low_bit_format(operation);
  const int64_t rows = operation.outputs[0].size() / format.columns;
  const PackedLowBitWeights weights(request, format);
  if (operation.inputs[kChoicesSlot]) {
    const low_bit::ChosenMatMul product(format, operation.inputs[kLevelsSlot].shape[0], rows, attrs.may_round_input,
                                        request.pool);
    return make_kernel("low-bit matmul by choice", product.scratch_bytes(),
                       [product, weights](Addresses in, Addresses out, std::byte* scratch) {
                         product.run(in[0].as<float>(), in[kChoicesSlot].as<int64_t>(), weights.get(),
                                     out[0].as<float>(), scratch);
                       });
  }
  const low_bit::MatMul product(format, rows, attrs.may_round_input, request.pool);
  return make_kernel(product.rounds_input() ? "low-bit matmul int8" : "low-bit matmul", product.scratch_bytes(),
                     [product, weights, columns = format.columns, epilogue = attrs.epilogue](
                         Addresses in, Addresses out, std::byte* scratch) {
                       product.run(in[0].as<float>(), weights.get(), gemm_output(epilogue, in, out, columns, columns),
                                   scratch);
                     });
}

}  // namespace burnish::cpu
