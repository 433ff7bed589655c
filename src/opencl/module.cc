#include "opencl/module.h"

#include <algorithm>

#include "base/error.h"
#include "opencl/operations.h"

namespace burnish::opencl {
namespace {

bool computes_doubles(const Operation& operation) {
  if (operation.op == Op::Copy || operation.op == Op::Gather) return false;
  const auto is_double = [](const auto& typed) { return typed.dtype == DType::Float64; };
  return std::ranges::any_of(operation.inputs, is_double) ||
         (operation.op == Op::Pointwise &&
          std::ranges::any_of(operation.attrs<PointwiseAttrs>().formula.instructions, is_double));
}

bool has_kernel(const Operation& operation, const Hardware& hardware) {
  constexpr int64_t kLargestK = 16;
  // A scatter's work-items each read all indices in turn. With more, a GPU would be slow enough for its watchdog.
  constexpr int64_t kMaxScatteredIndices = 1 << 18;
  if (!hardware.has_doubles && computes_doubles(operation)) return false;
  switch (operation.op) {
    case Op::MatMul: return operation.inputs[0].dtype == DType::Float32;
    case Op::TopK: return operation.attrs<TopKAttrs>().k <= kLargestK;
    case Op::HostCall: return false;
    case Op::Pointwise: return arguments_fit(operation, hardware);
    case Op::Scatter:
      if (hardware.style != Style::Cpu && operation.inputs[1].size() > kMaxScatteredIndices) return false;
      return operation.inputs[0].dtype != DType::Float16 || operation.attrs<CombineAttrs>().combine == Combine::Replace;
    default: return true;
  }
}

bool is_depthwise(const Operation& operation) {
  const Shape& filters = (operation.op == Op::ConvFilterGrad ? operation.outputs[0] : operation.inputs[1]).shape;
  return filters[0] == operation.attrs<ConvAttrs>().groups && filters[1] == 1;
}

void build_operation(LaunchBuilder& builder) {
  switch (builder.operation().op) {
    case Op::Copy: return build_copy(builder);
    case Op::Random: return build_random(builder);
    case Op::Gather: return build_gather(builder);
    case Op::Scatter: return build_scatter(builder);
    case Op::Pointwise: return build_pointwise(builder);
    case Op::Reduce: return build_reduce(builder);
    case Op::Cumulate: return build_cumulate(builder);
    case Op::TopK: return build_top_k(builder);
    case Op::MatMul: return build_matmul(builder);
    case Op::Conv:
    case Op::ConvInputGrad:
    case Op::ConvFilterGrad: return is_depthwise(builder.operation()) ? build_depthwise(builder) : build_conv(builder);
    case Op::Pool:
    case Op::PoolGrad: return build_pool(builder);
    case Op::BatchNorm: return build_batch_norm(builder);
    case Op::BatchNormGrad: return build_batch_norm_grad(builder);
    case Op::LayerNorm: return build_layer_norm(builder);
    case Op::LayerNormGrad: return build_layer_norm_grad(builder);
    case Op::Softmax: return build_softmax(builder);
    case Op::Attention: return build_attention(builder);
    case Op::AttentionGrad: return build_attention_grad(builder);
    default: fail("{} is not an operation that a device runs", name_of(builder.operation().op));
  }
}

class OpenClDevice final : public Device {
 public:
  OpenClDevice(Queue& queue, size_t index) : queue_(queue), index_(index) {}

  std::string name() const override { return fmt::format("opencl:{}", index_); }
  size_t alignment() const override { return queue_.hardware().alignment; }
  size_t largest_buffer() const override { return queue_.hardware().largest_buffer; }

  BufferPtr allocate(size_t bytes) override { return queue_.allocate(bytes); }
  BufferPtr upload(const Tensor& tensor) override { return queue_.allocate(tensor.bytes(), tensor.data()); }
  void write(Address target, const void* source, size_t bytes) override { queue_.write(target, source, bytes); }
  void read(Address source, void* target, size_t bytes) override { queue_.read(source, target, bytes); }
  void finish() override { queue_.finish(); }
  void write_fault(Address target) override {
    if (!queue_.copy_fault(target)) Device::write_fault(target);
  }

  std::unique_ptr<Kernel> compile(const Operation& operation, ConstantOperands& constants) override {
    if (!has_kernel(operation, queue_.hardware())) return compile_on_host(queue_, operation);
    auto launches = std::make_unique<LaunchList>(queue_, operation);
    LaunchBuilder builder(*launches, operation, constants);
    build_operation(builder);
    return launches;
  }

  std::unique_ptr<Kernel> compile_together(std::span<const BoundOperation> operations) override {
    const auto runs_here = [this](const BoundOperation& bound) {
      return has_kernel(bound.operation, queue_.hardware());
    };
    if (!std::ranges::all_of(operations, runs_here)) return nullptr;
    auto launches = std::make_unique<LaunchList>(queue_, operations[0].operation);
    NoConstants constants;
    LaunchBuilder builder(*launches, operations[0].operation, constants);
    build_pointwise_together(builder, operations);
    return launches;
  }

 private:
  Queue& queue_;
  size_t index_;
};

/// Never destroyed: at exit a driver may have shut down before its objects could be released.
struct Registry {
  static Registry& instance() {
    static auto* const registry = new Registry;
    return *registry;
  }

  const std::vector<Hardware> hardware = find_hardware();
  std::mutex mutex;
  std::map<size_t, Queue> queues;
};

std::vector<std::string> describe_devices() {
  std::vector<std::string> descriptions;
  for (const Hardware& hardware : Registry::instance().hardware) {
    descriptions.push_back(hardware.description + (hardware.defect.empty() ? "" : ", unusable: " + hardware.defect));
  }
  return descriptions;
}

size_t count_preferred() {
  const std::vector<Hardware>& hardware = Registry::instance().hardware;
  const size_t gpus = std::ranges::count(hardware, true, &Hardware::is_gpu);
  return gpus > 0 ? gpus : std::ranges::count(hardware, std::string(), &Hardware::defect);
}

std::shared_ptr<Device> open_device(size_t index) {
  Registry& registry = Registry::instance();
  require(!registry.hardware.empty(),
          "no OpenCL device was found; install your GPU's OpenCL driver, or use the device \"cpu\"");
  require(index < registry.hardware.size(),
          "there is no device \"opencl:{}\", as the last is \"opencl:{}\"; `burnish devices` lists them", index,
          registry.hardware.size() - 1);
  const Hardware& hardware = registry.hardware[index];
  require(hardware.defect.empty(), "\"opencl:{}\", {}, is unusable: {}; update its driver, or use the device \"cpu\"",
          index, hardware.description, hardware.defect);
  const std::lock_guard lock(registry.mutex);
  return std::make_shared<OpenClDevice>(registry.queues.try_emplace(index, hardware).first->second, index);
}

}  // namespace
}  // namespace burnish::opencl

const burnish::opencl::Module* burnish_opencl_module() {
  static const burnish::opencl::Module module{burnish::opencl::describe_devices, burnish::opencl::count_preferred,
                                              burnish::opencl::open_device};
  return &module;
}
