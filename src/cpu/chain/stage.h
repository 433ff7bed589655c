#pragma once

#include <array>

#include "cpu/chain/band_plan.h"
#include "cpu/operations.h"
#include "kernels/dense/operands.h"

namespace burnish::cpu {

/// What one step of a chain is compiled from.
struct StageRequest {
  const Request& request;
  const Chain& chain;
  const BandPlan& plan;
  size_t index;
  /// A pool of one thread, for the kernels that run inside a task. It outlives the stage.
  ThreadPool& serial;
};

/// The kernel of one step. It never changes: its state is in the scratch memory, of which `shared` is for the whole run
/// and `own` for one call.
class Stage {
 public:
  /// The next band of an input or an output of the chain. Passes that only move data cannot hide their wait for memory,
  /// so the convolutions fetch it while they multiply.
  struct Ahead {
    /// Null if there is nothing to fetch.
    const float* next = nullptr;
    int64_t floats = 0;
    /// Where row 0 would be, if the next band were this one.
    const float* origin = nullptr;
  };

  struct Call {
    /// For each of the chain's values. An image's is where row 0 of the current one is, or would be.
    float* const* values;
    std::byte* shared;
    std::byte* own;
    // Only `run` has these.
    Range rows{};
    int64_t image = 0;
    int64_t band = 0;
    int64_t part = 0;
    bool starts_part = false;
    std::array<Ahead, 2> ahead{};
  };

  explicit Stage(const StageRequest& request)
      : chain_(request.chain), step_(chain_.steps[request.index]), plan_(request.plan), pool_(request.request.pool) {}
  virtual ~Stage() = default;

  virtual const char* name() const = 0;
  virtual size_t shared_bytes() const { return 0; }
  virtual size_t own_bytes() const { return 0; }
  /// The shapes of the two images that it can prefetch: null for none, or `kAnyShape`.
  virtual std::array<const Shape*, 2> prefetched_shapes() const { return {}; }
  static inline const Shape kAnyShape;
  /// Before the first band, and after the last.
  virtual void begin(const Call& /*call*/) const {}
  virtual void end(const Call& /*call*/) const {}
  virtual void run(const Call& call) const = 0;

 protected:
  /// These give null for what is absent. The row is for images.
  float* operand(const Call& call, size_t slot, int64_t row = 0) const { return at(call, step_.operands[slot], row); }
  float* result(const Call& call, size_t slot, int64_t row = 0) const { return at(call, step_.results[slot], row); }
  const Shape& domain() const { return chain_.domain_of(step_); }
  int64_t pixels(const Call& call) const { return call.rows.size() * domain()[2]; }
  static float* as_floats(std::byte* memory) { return reinterpret_cast<float*>(memory); }

  /// A convolution's result and epilogue, from the band's first pixel.
  kernels::dense::Output gemm_output(const Call& call) const {
    const int64_t row = call.rows.begin;
    return {.data = result(call, 0, row),
            .stride = domain()[3],
            .bias = operand(call, kBiasSlot),
            .residual = operand(call, kResidualSlot, row),
            .residual_stride = domain()[3],
            .sum = result(call, 1, row),
            .saved_activation = operand(call, kSavedActivationSlot, row),
            .activation = step_.activation,
            .backward_activation = step_.backward_activation};
  }

  const Chain& chain_;
  const ChainStep& step_;
  const BandPlan& plan_;
  ThreadPool& pool_;

 private:
  float* at(const Call& call, int value, int64_t row) const {
    if (value == ChainStep::kAbsent) return nullptr;
    return call.values[value] + (row == 0 ? 0 : row * chain_.values[value][2] * chain_.values[value][3]);
  }
};

using StagePtr = std::unique_ptr<Stage>;

StagePtr compile_convolution_stage(const StageRequest& request);
StagePtr compile_point_stage(const StageRequest& request);
/// All other steps, which treat each channel on its own.
StagePtr compile_channel_stage(const StageRequest& request);

}  // namespace burnish::cpu
