// What a device must do to run programs. It sees one operation at a time, and nothing of graphs or of the memory plan.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/function_ref.h"
#include "graph/primitives.h"

namespace burnish {

/// A block of a device's memory.
class Buffer {
 public:
  Buffer(size_t bytes, void* host) : bytes_(bytes), host_(static_cast<std::byte*>(host)) {}
  virtual ~Buffer() = default;
  size_t bytes() const { return bytes_; }
  /// Null unless the host can address it.
  std::byte* host() const { return host_; }

 private:
  size_t bytes_;
  std::byte* host_;
};

using BufferPtr = std::shared_ptr<Buffer>;

/// Where an operand's first element is: aligned to its type and no more. A kernel touches nothing outside its operands.
struct Address {
  Buffer* buffer = nullptr;
  size_t offset = 0;

  explicit operator bool() const { return buffer != nullptr; }
  /// The host's pointer; null for an absent operand.
  template <typename T>
  T* as() const {
    return buffer != nullptr ? reinterpret_cast<T*>(buffer->host() + offset) : nullptr;
  }
};

/// How an operand's elements lie in memory. Strides count elements, and may be 0 or negative.
template <typename Sizes>
struct BasicView {
  bool present = false;
  DType dtype = DType::Float32;
  Sizes shape;
  Sizes strides;

  explicit operator bool() const { return present; }
  typename Sizes::value_type size() const { return element_count(shape); }
  bool is_dense() const;
};

/// Devices see only fixed sizes.
using View = BasicView<Shape>;

View dense_view(DType dtype, Shape shape);

/// One primitive with the layout of its operands, and no open size. Operands are dense, except:
/// - Copy's input and output, and Pointwise's inputs, have any strides. They already have the operation's whole shape.
/// - MatMul's a and b have any strides. They already have the result's leading axes.
/// - Attention's and AttentionGrad's q, k and v have any strides but for 1 on the last axis. The mask has any strides,
///   and already has the shape [B, H, S, T].
/// - The x of IntegerConv, IntegerMatMul and DynamicQuantize has a `row_stride`. IntegerMatMul's weights have any
/// strides.
/// - Outputs have whatever strides `Device::can_write` accepts.
///
/// A dense output may be the very memory of a dense input with the same element size and count, for: Pointwise (any
/// input), the residual of an epilogue, BatchNormGrad's and LayerNormGrad's dy, Softmax's x and Scatter's x.
/// An operation has some element to write, and only those of Reduce, Gather, Scatter and Pointwise's inputs can be
/// empty.
struct Operation {
  Op op;
  Attributes attributes;
  std::vector<View> inputs;
  std::vector<View> outputs;
  /// The ONNX node that it came from, for messages.
  std::shared_ptr<const std::string> origin;

  template <typename Attrs>
  const Attrs& attrs() const {
    return std::get<Attrs>(attributes);
  }
};

/// An operation whose operands are always at the same addresses.
struct BoundOperation {
  Operation operation;
  /// Of its inputs, and then of its outputs.
  std::vector<Address> addresses;
};

/// An operation that is ready to run. Several threads may run one kernel at once, each with its own scratch.
class Kernel {
 public:
  virtual ~Kernel() = default;
  /// For profiles, such as "conv winograd 4x4".
  virtual std::string name() const = 0;
  virtual size_t scratch_bytes() const { return 0; }
  /// Whether a device other than the CPU has left this operation to the CPU.
  virtual bool is_host_fallback() const { return false; }
  /// May return before the work is done. The scratch is aligned to `Device::alignment` and holds no known value.
  virtual void run(std::span<const Address> inputs, std::span<const Address> outputs, Address scratch) const = 0;
};

/// Lets a kernel replace a constant operand by a packed form, which is made once and shared by all programs.
class ConstantOperands {
 public:
  virtual ~ConstantOperands() = default;
  virtual bool is_constant(size_t slot) const = 0;
  /// `format` must tell apart all forms that `pack` could make of one operand in one View. The kernel keeps the buffer,
  /// and gets no address for that slot when it runs.
  virtual BufferPtr packed(size_t slot, const std::string& format, size_t bytes,
                           FunctionRef<void(Address source, Address target)> pack) = 0;
};

/// Work and transfers happen in the order in which they were asked for.
class Device {
 public:
  virtual ~Device() = default;

  /// "cpu" or "opencl:N".
  virtual std::string name() const = 0;
  /// Whether its kernels work on the host's memory, wherever that is.
  virtual bool is_host() const { return false; }
  virtual size_t alignment() const = 0;
  virtual size_t largest_buffer() const = 0;

  /// Uninitialized memory.
  virtual BufferPtr allocate(size_t bytes) = 0;
  /// A buffer with the tensor's elements, for reading only: the CPU shares them.
  virtual BufferPtr upload(const Tensor& tensor) = 0;
  /// The host's memory must stay as it is, and is not to be read, until `finish`.
  virtual void write(Address target, const void* source, size_t bytes) = 0;
  virtual void read(Address source, void* target, size_t bytes) = 0;
  /// Waits for all work. A device that works in the background throws its kernels' errors here.
  virtual void finish() = 0;
  /// Writes an int32 that is not 0 if a kernel that this thread has started has an error for `finish` to throw. Later
  /// kernels can read it and skip their writes, so the host need not wait in between.
  virtual void write_fault(Address target) {
    static constexpr int32_t kNoFault = 0;
    write(target, &kNoFault, sizeof kNoFault);
  }

  /// Whether it compiles the primitives of quantized models.
  virtual bool has_integer_kernels() const { return false; }
  /// How many floats of an image each of its threads keeps in a cache of its own, and how many threads it has. A device
  /// that gives no floats never sees a Chain, or a LayerNorm with groups.
  struct Caches {
    int64_t floats = 0;
    int threads = 1;
  };
  virtual Caches caches() const { return {}; }
  /// Calls `task` with each index, on several threads if it has them. A kernel that a task runs uses only that thread.
  virtual void run_tasks(int64_t count, FunctionRef<void(int64_t)> task) {
    for (int64_t index = 0; index < count; ++index) task(index);
  }
  /// Whether the operation's kernel can write its outputs with these strides, so that a Concat needs no copy.
  virtual bool can_write(const Operation& /*operation*/) const { return false; }
  virtual std::unique_ptr<Kernel> compile(const Operation& operation, ConstantOperands& constants) = 0;
  /// One kernel for all these Pointwise operations, or null. It runs without operands. None of the operations is empty,
  /// touches what another writes, or keeps more than one element of a sum. A device whose launches are costly starts
  /// those together that have the same formula and the same buffers.
  virtual std::unique_ptr<Kernel> compile_together(std::span<const BoundOperation> /*operations*/) { return nullptr; }
};

}  // namespace burnish
