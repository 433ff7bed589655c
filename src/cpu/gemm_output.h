#pragma once

#include "kernels/dense/operands.h"
#include "runtime/device.h"

namespace burnish::cpu {

/// Where a product with an Epilogue goes. Its rows have `columns` elements, and lie `stride` apart in the result.
inline kernels::dense::Output gemm_output(const Epilogue& epilogue, std::span<const Address> inputs,
                                          std::span<const Address> outputs, int64_t columns, int64_t stride) {
  const auto input = [&](size_t slot) { return slot < inputs.size() ? inputs[slot].as<const float>() : nullptr; };
  return {.data = outputs[0].as<float>(),
          .stride = stride,
          .bias = input(kBiasSlot),
          .residual = input(kResidualSlot),
          .residual_stride = columns,
          .sum = epilogue.saves_preactivation ? outputs[1].as<float>() : nullptr,
          .saved_activation = input(kSavedActivationSlot),
          .activation = epilogue.activation,
          .backward_activation = epilogue.backward_activation};
}

}  // namespace burnish::cpu
