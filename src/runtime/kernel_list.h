#pragma once

#include <span>
#include <vector>

#include "runtime/schedule.h"

namespace burnish {

/// The kernels of a schedule at fixed sizes, with the address of every operand. A Program runs this once, and a Scan
/// once for each iteration.
class KernelList {
 public:
  /// A `sibling` is a list of the same schedule at other sizes. It lends what does not depend on them.
  KernelList(const GraphSchedule& schedule, const Sizes& sizes, Runtime& runtime, const KernelList* sibling = nullptr);

  size_t arena_bytes() const { return arena_bytes_; }
  /// Roughly the memory that it holds for these sizes alone.
  size_t own_bytes() const;
  /// `arena` has the start of each of its blocks.
  void run(std::span<const Address> inputs, std::span<const Address> outputs, std::span<const Address> arena,
           const RunHooks& hooks) const;

 private:
  /// An address, once a run supplies the base.
  struct Operand {
    enum Base { Fixed, Input, Output, Arena };
    Base base = Fixed;
    uint32_t index = 0;
    Address address;
  };

  struct Call {
    std::shared_ptr<const Kernel> kernel;
    std::shared_ptr<const std::string> origin;
    /// A bit for each input that the kernel holds in a packed form.
    uint64_t packed_slots = 0;
    double flops = 0;
    double bytes = 0;
    /// It has that many of `operands_`, and then one for its scratch.
    uint32_t inputs = 0;
    uint32_t outputs = 0;
    /// Whether it has run once and for all. Then it has no operands.
    bool is_done = false;
  };

  void compile_kernels(const GraphSchedule& schedule, const Sizes& sizes, Runtime& runtime, const KernelList* sibling);
  Buffer* buffer_of(const Storage& storage, size_t index, const Sizes& sizes, Runtime& runtime,
                    const KernelList* sibling);
  void prepare(const GraphSchedule& schedule, const Sizes& sizes, Runtime& runtime, const KernelList* sibling);
  /// For each of the program's outputs, how many calls must have run until it is complete.
  std::vector<size_t> calls_until_complete(size_t outputs) const;
  void start(const Call& call, std::span<const Address> operands, const RunHooks& hooks) const;

  Device& device_;
  std::shared_ptr<const std::vector<Tensor>> large_constants_;
  /// By storage: the constants, size tables and prepared values that some kernel reads as they are.
  std::vector<BufferPtr> buffers_;
  std::vector<Call> calls_;
  std::vector<Operand> operands_;
  size_t prepared_bytes_ = 0;
  size_t arena_bytes_ = 0;
};

}  // namespace burnish
