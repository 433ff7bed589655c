#include "kernels/low_bit/chosen_matmul.h"

#include <array>

#include "base/memory.h"

namespace burnish::kernels::low_bit {
namespace {

constexpr int64_t kMostRowsOfBatch = 240;

}  // namespace

ChosenMatMul::ChosenMatMul(const Format& format, int64_t matrices, int64_t rows, bool may_round_input, ThreadPool& pool)
    : format_(format),
      matrices_(matrices),
      rows_(rows),
      batch_(std::min(rows, kMostRowsOfBatch)),
      may_round_input_(may_round_input),
      pool_(pool) {}

size_t ChosenMatMul::input_bytes() const { return round_up(batch_ * format_.depth * 4, kAlignment); }
size_t ChosenMatMul::output_bytes() const { return round_up(batch_ * format_.columns * 4, kAlignment); }

size_t ChosenMatMul::scratch_bytes() const {
  return input_bytes() + output_bytes() + MatMul(format_, batch_, may_round_input_, pool_).scratch_bytes();
}

void ChosenMatMul::run(const float* x, const int64_t* choices, const Weights& weights, float* y,
                       std::byte* scratch) const {
  auto* const inputs = reinterpret_cast<float*>(scratch);
  auto* const outputs = reinterpret_cast<float*>(scratch + input_bytes());
  std::array<int64_t, kMostRowsOfBatch> sources{};
  for (int64_t matrix = 0; matrix < matrices_; ++matrix) {
    for (int64_t next = 0; next < rows_;) {
      int64_t count = 0;
      for (; next < rows_ && count < batch_; ++next) {
        if (choices[next] != matrix) continue;
        std::copy_n(x + next * format_.depth, format_.depth, inputs + count * format_.depth);
        sources[count++] = next;
      }
      if (count == 0) break;
      MatMul(format_, count, may_round_input_, pool_)
          .run(inputs, weights.of_matrix(format_, matrix), {outputs, format_.columns},
               scratch + input_bytes() + output_bytes());
      for (int64_t i = 0; i < count; ++i)
        std::copy_n(outputs + i * format_.columns, format_.columns, y + sources[i] * format_.columns);
    }
  }
}

}  // namespace burnish::kernels::low_bit
