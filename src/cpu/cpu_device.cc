#include "cpu/cpu_device.h"

#include <cstring>
#include <utility>

#include "base/deferred.h"
#include "base/error.h"
#include "base/memory.h"
#include "cpu/gemm.h"
#include "cpu/operations.h"
#include "cpu/weight_memory.h"
#include "graph/quantized.h"
#include "kernels/dense/block.h"
#include "runtime/program.h"
#include "runtime/view.h"

namespace burnish::cpu {
namespace {

class HostBuffer final : public Buffer {
 public:
  explicit HostBuffer(Tensor tensor) : Buffer(tensor.bytes(), tensor.data()), tensor_(std::move(tensor)) {}

 private:
  Tensor tensor_;
};

bool is_depthwise(const Operation& operation) {
  const View& filters = operation.op == Op::ConvFilterGrad ? operation.outputs[0] : operation.inputs[1];
  const int64_t groups = operation.attrs<ConvAttrs>().groups;
  return groups > 1 && filters.shape[0] == groups && filters.shape[1] == 1;
}

/// The device for which this thread is compiling a kernel. What it allocates meanwhile are that kernel's packed
/// weights.
thread_local const Device* compiling_device = nullptr;

struct Compiling {
  explicit Compiling(const Device& device) : outer(std::exchange(compiling_device, &device)) {}
  ~Compiling() { compiling_device = outer; }

  const Device* outer;
};

class CpuDevice final : public Device {
 public:
  CpuDevice(int threads, Precision precision) : pool_(threads), precision_(precision) {}

  std::string name() const override { return "cpu"; }
  bool is_host() const override { return true; }
  size_t alignment() const override { return kAlignment; }
  size_t largest_buffer() const override { return size_t{1} << 60; }

  BufferPtr allocate(size_t bytes) override {
    return upload({DType::UInt8,
                   {static_cast<int64_t>(bytes)},
                   compiling_device == this ? weights_.take(bytes) : burnish::allocate(bytes)});
  }
  BufferPtr upload(const Tensor& tensor) override { return std::make_shared<HostBuffer>(tensor); }
  void write(Address target, const void* source, size_t bytes) override {
    std::memcpy(target.as<void>(), source, bytes);
  }
  void read(Address source, void* target, size_t bytes) override { std::memcpy(target, source.as<void>(), bytes); }
  void finish() override {}

  bool has_integer_kernels() const override { return true; }
  Caches caches() const override { return {kernels::dense::cache_floats(), pool_.size()}; }
  void run_tasks(int64_t count, FunctionRef<void(int64_t)> task) override {
    pool_.run(count, [&](int64_t index, int) { task(index); });
  }

  bool can_write(const Operation& operation) const override {
    if (operation.op == Op::IntegerConv || operation.op == Op::IntegerMatMul)
      return row_stride(operation.outputs[0]).has_value();
    if (operation.op == Op::AttentionGrad) return attention_grad_can_write(operation);
    return operation.op == Op::Conv && !is_depthwise(operation) && conv_can_write(operation);
  }

  KernelPtr compile(const Operation& operation, ConstantOperands& constants) override {
    const Compiling compiling(*this);
    const Request request{operation, constants, pool_, precision_};
    switch (operation.op) {
      case Op::Copy: return compile_copy(request);
      case Op::Random: return compile_random(request);
      case Op::Gather: return compile_gather(request);
      case Op::Scatter: return compile_scatter(request);
      case Op::Pointwise: return compile_pointwise(request);
      case Op::Reduce: return compile_reduce(request);
      case Op::Cumulate: return compile_cumulate(request);
      case Op::HostCall: return compile_host_call(request);
      case Op::TopK: return compile_top_k(request);
      case Op::MatMul: return compile_matmul(request);
      case Op::Conv:
      case Op::ConvInputGrad:
      case Op::ConvFilterGrad: return is_depthwise(operation) ? compile_depthwise(request) : compile_conv(request);
      case Op::Pool:
      case Op::PoolGrad: return compile_pool(request);
      case Op::BatchNorm:
      case Op::BatchNormGrad: return compile_batch_norm(request);
      case Op::LayerNorm:
      case Op::LayerNormGrad: return compile_layer_norm(request);
      case Op::Chain: return compile_chain(request);
      case Op::Softmax: return compile_softmax(request);
      case Op::Attention:
      case Op::AttentionGrad: return compile_attention(request);
      case Op::IntegerConv:
      case Op::IntegerMatMul: return compile_integer_layer(request);
      case Op::LowBitMatMul: return compile_low_bit_matmul(request);
      case Op::DynamicQuantize: return compile_dynamic_quantize(request);
      case Op::Lookup: return compile_lookup(request);
      case Op::ByteMap: return compile_byte_map(request);
      case Op::Requantize: return compile_requantize(request);
      case Op::ByteSum: return compile_byte_sum(request);
      default: fail("{} is not an operation that a device runs", name_of(operation.op));
    }
  }

 private:
  ThreadPool pool_;
  Precision precision_;
  WeightMemory weights_;
};

}  // namespace

std::shared_ptr<Device> make_device(int threads, Precision precision) {
  return std::make_shared<CpuDevice>(threads, precision);
}

std::vector<Tensor> fold(const Node& node, const std::vector<Tensor>& operands) {
  if (node.op == Op::Constant) return {read_whole(node.attrs<ConstantAttrs>().tensor)};
  if (node.op == Op::Reshape) return {operands[0].reshaped(node.outputs[0].shape())};
  Graph graph(fold);
  Values inputs;
  std::vector<Tensor> present;
  for (const Tensor& operand : operands) {
    inputs.push_back(operand ? graph.input("", operand.dtype(), operand.shape()) : Value());
    if (operand) present.push_back(operand);
  }
  graph.set_outputs(is_quantized(node) ? expand_quantized(node, inputs) : graph.add(node.op, node.attributes, inputs));
  Runtime runtime(make_device(1));
  return Program(graph, runtime).run(present);
}

}  // namespace burnish::cpu
