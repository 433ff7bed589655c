#include "cpu/cpu_device.h"
#include "opencl/operations.h"

namespace burnish::opencl {
namespace {

/// The bytes that a view covers, which may start before its first element.
struct Footprint {
  explicit Footprint(const View& view) {
    if (!view || view.size() == 0) return;
    bytes = size_of(view.dtype);
    for (size_t axis = 0; axis < view.shape.size(); ++axis) {
      const size_t reach = (view.shape[axis] - 1) * std::abs(view.strides[axis]) * size_of(view.dtype);
      bytes += reach;
      before += view.strides[axis] < 0 ? reach : 0;
    }
  }

  size_t before = 0;
  size_t bytes = 0;
};

class HostFallback final : public Kernel {
 public:
  HostFallback(Queue& queue, const Operation& operation)
      : queue_(queue),
        host_(cpu::make_device(1)),
        inputs_(operation.inputs.begin(), operation.inputs.end()),
        outputs_(operation.outputs.begin(), operation.outputs.end()) {
    NoConstants constants;
    kernel_ = host_->compile(operation, constants);
  }

  std::string name() const override { return kernel_->name(); }
  bool is_host_fallback() const override { return true; }

  void run(std::span<const Address> inputs, std::span<const Address> outputs, Address /*scratch*/) const override {
    std::vector<BufferPtr> buffers = {host_->allocate(kernel_->scratch_bytes())};
    const auto on_host = [&](const std::vector<Footprint>& operands) {
      std::vector<Address> addresses;
      for (const Footprint& operand : operands) {
        Buffer* buffer = operand.bytes > 0 ? buffers.emplace_back(host_->allocate(operand.bytes)).get() : nullptr;
        addresses.push_back({buffer, operand.before});
      }
      return addresses;
    };
    const std::vector<Address> in = on_host(inputs_);
    const std::vector<Address> out = on_host(outputs_);
    for (size_t i = 0; i < in.size(); ++i) {
      if (in[i])
        queue_.read({inputs[i].buffer, inputs[i].offset - in[i].offset}, in[i].buffer->host(), inputs_[i].bytes);
    }
    queue_.finish();
    kernel_->run(in, out, {buffers[0].get()});
    for (size_t i = 0; i < out.size(); ++i) queue_.write(outputs[i], out[i].as<void>(), outputs_[i].bytes);
    queue_.finish();
  }

 private:
  Queue& queue_;
  std::shared_ptr<Device> host_;
  std::unique_ptr<Kernel> kernel_;
  std::vector<Footprint> inputs_;
  std::vector<Footprint> outputs_;
};

}  // namespace

std::unique_ptr<Kernel> compile_on_host(Queue& queue, const Operation& operation) {
  return std::make_unique<HostFallback>(queue, operation);
}

}  // namespace burnish::opencl
