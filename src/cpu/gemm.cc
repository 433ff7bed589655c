// Compiles MatMul, and the convolutions that are not depthwise.
#include "cpu/gemm.h"

#include "base/memory.h"
#include "cpu/gemm_output.h"
#include "cpu/operations.h"
#include "kernels/dense/bf16.h"
#include "kernels/dense/gemm.h"
#include "kernels/dense/pairing.h"

namespace burnish::cpu {
namespace {

namespace dense = kernels::dense;

constexpr size_t kWeightSlot = 1;

class GemmKernel final : public Kernel {
 public:
  GemmKernel(const Request& request, const std::string& primitive, dense::GemmPtr gemm, const Epilogue& epilogue,
             int64_t columns, int64_t stride)
      : name_(gemm->name().empty() ? primitive : primitive + " " + gemm->name()),
        gemm_(std::move(gemm)),
        swaps_operands_(request.operation.op == Op::ConvFilterGrad),
        epilogue_(epilogue),
        columns_(columns),
        stride_(stride) {
    if (gemm_->packed_floats() == 0) return;
    if (swaps_operands_ || !request.constants.is_constant(kWeightSlot)) {
      packed_scratch_floats_ = round_up(gemm_->packed_floats(), kAlignment / sizeof(float));
      return;
    }
    packed_ = request.constants.packed(kWeightSlot, gemm_->packed_format(), gemm_->packed_floats() * sizeof(float),
                                       [&](Address source, Address target) {
                                         const auto scratch = allocate(gemm_->scratch_floats() * sizeof(float));
                                         gemm_->pack(source.as<const float>(), target.as<float>(),
                                                     static_cast<float*>(scratch.get()));
                                       });
  }

  std::string name() const override { return name_; }
  size_t scratch_bytes() const override { return (packed_scratch_floats_ + gemm_->scratch_floats()) * sizeof(float); }

  void run(std::span<const Address> inputs, std::span<const Address> outputs, Address scratch) const override {
    const auto input = [&](size_t slot) { return inputs[slot].as<const float>(); };
    const float* b = packed_ ? Address{packed_.get()}.as<const float>() : input(swaps_operands_ ? 0 : 1);
    float* const work = scratch.as<float>() + packed_scratch_floats_;
    if (packed_scratch_floats_ > 0) {
      gemm_->pack(b, scratch.as<float>(), work);
      b = scratch.as<float>();
    }
    gemm_->run(input(swaps_operands_ ? 1 : 0), b, gemm_output(epilogue_, inputs, outputs, columns_, stride_), work);
  }

 private:
  std::string name_;
  dense::GemmPtr gemm_;
  /// The filters' gradient is dyᵀ·x, whose operands come in the other order.
  bool swaps_operands_;
  Epilogue epilogue_;
  int64_t columns_;
  int64_t stride_;
  BufferPtr packed_;
  int64_t packed_scratch_floats_ = 0;
};

/// For the types that have no microkernel.
class PlainMatMul final : public Kernel {
 public:
  PlainMatMul(dense::MatMulShape shape, DType dtype, ThreadPool& pool)
      : shape_(std::move(shape)), dtype_(dtype), pool_(pool) {}

  std::string name() const override { return "matmul plain"; }

  void run(std::span<const Address> inputs, std::span<const Address> outputs, Address /*scratch*/) const override {
    const int64_t grain = ceil_div(32768, shape_.columns * shape_.depth);
    pool_.run_ranges(element_count(shape_.batch) * shape_.rows, grain, [&](int64_t begin, int64_t end, int) {
      for (int64_t row = begin; row < end; ++row) {
        // Integers wrap around, so their signs make no difference.
        if (dtype_ == DType::Float64) {
          multiply_row<double, double>(inputs, outputs[0], row);
        } else if (size_of(dtype_) == 8) {
          multiply_row<uint64_t, uint64_t>(inputs, outputs[0], row);
        } else if (size_of(dtype_) == 4) {
          multiply_row<uint32_t, uint32_t>(inputs, outputs[0], row);
        } else if (size_of(dtype_) == 2) {
          multiply_row<uint16_t, uint32_t>(inputs, outputs[0], row);
        } else {
          multiply_row<uint8_t, uint32_t>(inputs, outputs[0], row);
        }
      }
    });
  }

 private:
  template <typename T, typename Wide>
  void multiply_row(std::span<const Address> inputs, Address output, int64_t row) const {
    const size_t axis = shape_.batch.size();
    const int64_t item = row / shape_.rows;
    const T* const a = inputs[0].as<const T>() + dense::batch_offset(item, shape_.batch, shape_.a_strides) +
                       row % shape_.rows * shape_.a_strides[axis];
    const T* const b = inputs[1].as<const T>() + dense::batch_offset(item, shape_.batch, shape_.b_strides);
    const int64_t columns = shape_.columns;
    const int64_t column_stride = shape_.b_strides[axis + 1];
    T* const sums = output.as<T>() + row * columns;
    std::fill_n(sums, columns, T{0});
    for (int64_t k = 0; k < shape_.depth; ++k) {
      const Wide factor = a[k * shape_.a_strides[axis + 1]];
      const T* const b_row = b + k * shape_.b_strides[axis];
      for (int64_t j = 0; j < columns; ++j) sums[j] = static_cast<T>(sums[j] + factor * b_row[j * column_stride]);
    }
  }

  dense::MatMulShape shape_;
  DType dtype_;
  ThreadPool& pool_;
};

dense::GemmOptions gemm_options(const Request& request) {
  const bool constant_weights =
      request.operation.op != Op::ConvFilterGrad && request.constants.is_constant(kWeightSlot);
  const Shape& result = request.operation.outputs[0].shape;
  const int64_t rows = element_count(result, 0, result.size() - 1);
  return {request.pool, constant_weights,
          request.precision == Precision::BFloat16 && dense::bf16_hardware_wins(rows, constant_weights),
          dense::pairing_budget()};
}

dense::ImageShape image_of(const View& view) { return {view.shape[1], view.shape[2], view.shape[3]}; }

/// The distance between neighbouring pixels, as the innermost axis that has any tells it.
int64_t pixel_stride(const View& image) {
  for (const size_t axis : {2, 1, 0}) {
    if (image.shape[axis] > 1) return image.strides[axis];
  }
  return image.shape[3];
}

}  // namespace

KernelPtr compile_matmul(const Request& request) {
  const Operation& operation = request.operation;
  const View& a = operation.inputs[0];
  const View& result = operation.outputs[0];
  const size_t axis = result.shape.size() - 2;
  const dense::MatMulShape shape{Shape(result.shape.begin(), result.shape.end() - 2),
                                 result.shape[axis],
                                 result.shape[axis + 1],
                                 a.shape[axis + 1],
                                 a.strides,
                                 operation.inputs[1].strides};
  if (result.dtype != DType::Float32) return std::make_unique<PlainMatMul>(shape, result.dtype, request.pool);
  const auto* epilogue = std::get_if<Epilogue>(&operation.attributes);
  return std::make_unique<GemmKernel>(request, "matmul", dense::make_matmul(shape, gemm_options(request)),
                                      epilogue != nullptr ? *epilogue : Epilogue{}, shape.columns, shape.columns);
}

KernelPtr compile_conv(const Request& request) {
  const Operation& operation = request.operation;
  const auto& attrs = operation.attrs<ConvAttrs>();
  const View& result = operation.outputs[0];
  const auto kernel = [&](const View& x, const View& y, dense::ConvPass pass) {
    return dense::make_conv({x.shape[0], image_of(x), image_of(y), attrs.groups, attrs.rows, attrs.columns}, pass,
                            gemm_options(request));
  };
  if (operation.op == Op::ConvFilterGrad) {
    const int64_t columns = element_count(result.shape, 1, 4);
    return std::make_unique<GemmKernel>(request, "conv filter grad",
                                        kernel(operation.inputs[0], operation.inputs[1], dense::ConvPass::FilterGrad),
                                        Epilogue{}, columns, columns);
  }
  const bool is_forward = operation.op == Op::Conv;
  return std::make_unique<GemmKernel>(request, is_forward ? "conv" : "conv input grad",
                                      is_forward ? kernel(operation.inputs[0], result, dense::ConvPass::Forward)
                                                 : kernel(result, operation.inputs[0], dense::ConvPass::InputGrad),
                                      attrs.epilogue, result.shape[3], pixel_stride(result));
}

bool has_bf16_hardware() { return dense::has_bf16_hardware(); }

bool conv_can_write(const Operation& operation) {
  if (operation.op != Op::Conv && operation.op != Op::ConvInputGrad) return false;
  const Epilogue& epilogue = operation.attrs<ConvAttrs>().epilogue;
  const View& image = operation.outputs[0];
  if (epilogue.saves_preactivation || epilogue.backward_activation || (image.shape[3] > 1 && image.strides[3] != 1))
    return false;
  int64_t stride = pixel_stride(image);
  if (stride < image.shape[3]) return false;
  for (const size_t axis : {2, 1, 0}) {
    if (image.shape[axis] > 1 && image.strides[axis] != stride) return false;
    stride *= image.shape[axis];
  }
  return true;
}

}  // namespace burnish::cpu
