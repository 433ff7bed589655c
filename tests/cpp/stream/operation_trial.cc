#include "stream/operation_trial.h"

#include "kernels/simd.h"

#include <hwy/targets.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/numbers.h"
#include "cpu/cpu_device.h"
#include "support/reference.h"

namespace burnish::testing {
namespace {

/// Bytes that start as NaN and end where an unreadable page begins.
class GuardedBuffer final : public Buffer {
 public:
  explicit GuardedBuffer(size_t bytes) : Buffer(bytes, map(bytes)) {}
  ~GuardedBuffer() override { munmap(host() + bytes() - whole_pages(bytes()), whole_pages(bytes()) + page()); }

 private:
  static int64_t page() { return sysconf(_SC_PAGESIZE); }
  static int64_t whole_pages(size_t bytes) { return round_up(static_cast<int64_t>(bytes), page()); }
  static void* map(size_t bytes) {
    const int64_t usable = whole_pages(bytes);
    void* start = mmap(nullptr, usable + page(), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    std::byte* end = static_cast<std::byte*>(std::memset(start, 0xff, usable)) + usable;
    mprotect(end, page(), PROT_NONE);
    return end - bytes;
  }
};

/// An operand in a buffer that is just large enough for its layout.
class Placed {
 public:
  Placed() = default;
  Placed(const Type& type, const Shape& strides)
      : view{true, type.dtype, type.shape, strides.empty() ? dense_strides(Shape(type.shape)) : strides} {
    int64_t lowest = 0;
    int64_t highest = 0;
    for (size_t axis = 0; axis < view.shape.size() && view.size() > 0; ++axis) {
      (view.strides[axis] < 0 ? lowest : highest) += (view.shape[axis] - 1) * view.strides[axis];
    }
    buffer_ = std::make_shared<GuardedBuffer>(view.size() == 0 ? 0 : (highest - lowest + 1) * size_of(view.dtype));
    address = {buffer_.get(), -lowest * size_of(view.dtype)};
  }

  void write(Tensor tensor) const { transfer(tensor, true); }
  Tensor read() const {
    Tensor tensor(view.dtype, view.shape);
    transfer(tensor, false);
    return tensor;
  }

  View view;
  Address address;

 private:
  void transfer(Tensor& tensor, bool writes) const {
    const auto size = static_cast<int64_t>(size_of(view.dtype));
    const int64_t run = view.is_dense() ? tensor.size() : 1;
    for (int64_t i = 0; i < tensor.size(); i += run) {
      std::byte* placed = address.as<std::byte>();
      for (int64_t axis = std::ssize(view.shape) - 1, rest = i; axis >= 0; rest /= view.shape[axis--]) {
        placed += rest % view.shape[axis] * view.strides[axis] * size;
      }
      std::byte* dense = static_cast<std::byte*>(tensor.data()) + i * size;
      std::memcpy(writes ? placed : dense, writes ? dense : placed, run * size);
    }
  }

  BufferPtr buffer_;
};

View broadcast(View view, const Shape& shape) {
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (view.shape[axis] != shape[axis]) view.strides[axis] = 0;
  }
  view.shape = shape;
  return view;
}

/// Hands out the filters, which are operand 1, if they are to be constant.
class Filters final : public ConstantOperands {
 public:
  explicit Filters(Address address) : address_(address) {}
  bool is_constant(size_t slot) const override { return slot == 1 && address_; }
  BufferPtr packed(size_t, const std::string&, size_t bytes, FunctionRef<void(Address, Address)> pack) override {
    auto buffer = std::make_shared<GuardedBuffer>(bytes);
    pack(address_, {buffer.get()});
    return buffer;
  }

 private:
  Address address_;
};

/// The trial as a graph of one node, or of none for a copy.
void build(const OperationTrial& trial, Graph& graph) {
  Values operands;
  for (const Tensor& input : trial.inputs) {
    operands.push_back(input ? graph.input(std::to_string(operands.size()), input.dtype(), input.shape()) : Value());
  }
  graph.set_outputs(trial.op == Op::Copy ? operands : graph.add(trial.op, trial.attributes, operands));
}

}  // namespace

void for_each_instruction_set(FunctionRef<void()> check) {
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    SCOPED_TRACE(hwy::TargetName(target));
    hwy::SetSupportedTargetsForTest(target);
    check();
  }
  hwy::SetSupportedTargetsForTest(0);
}

void for_each_seed(int count, FunctionRef<void(Draw&)> check) {
  for (int seed = 0; seed < count && !::testing::Test::HasFailure(); ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    Draw draw(seed);
    check(draw);
  }
}

Shape Draw::shape() {
  Shape shape;
  const int64_t most = among<int64_t>({100, 3000, 40000});
  for (int64_t axis = between(1, 5); axis > 0; --axis) {
    const int64_t size = among<int64_t>({1, 2, 3, 3, 5, 7, 16, 24, 33, 96, 130, 512, 2500, 9001});
    if (element_count(shape) * size <= most) shape.insert(shape.begin(), size);
  }
  return shape;
}

Activation Draw::activation() {
  using Kind = Activation::Kind;
  return among<Activation>({{},
                            {Kind::Clamp, 0, HUGE_VALF},
                            {Kind::Clamp, -0.25F, 0.75F},
                            {Kind::LeakyRelu, 0.125F},
                            {Kind::Sigmoid},
                            {Kind::Tanh},
                            {Kind::Silu},
                            {Kind::Gelu},
                            {Kind::GeluTanh},
                            {Kind::HardSwish}});
}

Shape Draw::strides(const Shape& shape) {
  Axes order = axis_range(0, std::ssize(shape));
  for (int swaps = 0; swaps < 2 && !order.empty(); ++swaps) {
    if (one_in(2)) std::swap(order.back(), order[between(0, std::ssize(order) - 1)]);
  }
  Shape strides(shape.size());
  int64_t step = one_in(6) ? 2 : 1;
  for (auto axis = order.rbegin(); axis != order.rend(); ++axis) {
    strides[*axis] = one_in(8) ? -step : step;
    step *= shape[*axis] + (one_in(4) ? 1 : 0);
  }
  return strides;
}

std::vector<Tensor> OperationTrial::run(int threads) const {
  Graph graph;
  build(*this, graph);
  Operation operation{op, attributes};
  std::vector<Placed> placed(op == Op::Copy ? 1 : graph.outputs()[0].node().inputs.size());
  std::vector<Address> sources;
  for (size_t i = 0; i < placed.size(); ++i) {
    if (i < inputs.size() && inputs[i]) {
      placed[i] = Placed({inputs[i].dtype(), inputs[i].shape()}, i < strides.size() ? strides[i] : Shape());
      placed[i].write(inputs[i]);
    }
    const View& view = placed[i].view;
    operation.inputs.push_back(op == Op::Pointwise ? broadcast(view, operation.attrs<PointwiseAttrs>().shape) : view);
    sources.push_back(placed[i].address);
  }
  std::vector<Placed> results;
  for (const Value output : graph.outputs()) results.emplace_back(output.type(), output_strides);
  for (const auto& [output, input] : aliases) results[output] = placed[input];
  std::vector<Address> targets;
  for (const Placed& result : results) {
    operation.outputs.push_back(result.view);
    targets.push_back(result.address);
  }

  const std::shared_ptr<Device> device = cpu::make_device(threads);
  Filters filters(constant_filters ? std::exchange(sources[1], {}) : Address());
  const std::unique_ptr<Kernel> kernel = device->compile(operation, filters);
  GuardedBuffer scratch(round_up(static_cast<int64_t>(kernel->scratch_bytes()), 64));
  kernel->run(sources, targets, {&scratch});
  std::vector<Tensor> tensors;
  tensors.reserve(results.size());
  for (const Placed& result : results) tensors.push_back(result.read());
  return tensors;
}

void OperationTrial::check(int threads, double tolerance) const {
  Graph graph;
  build(*this, graph);
  std::vector<Tensor> feeds = inputs;
  std::erase_if(feeds, [](const Tensor& input) { return !input; });
  const std::vector<Tensor> want = op == Op::Copy ? feeds : reference_run(graph, feeds);
  for_each_instruction_set([&] {
    const std::vector<Tensor> got = run(threads);
    for (size_t i = 0; i < want.size(); ++i) {
      EXPECT_TRUE(is_close(got[i], want[i], is_float(got[i].dtype()) ? tolerance : 0))
          << "output " << i << " on " << threads << " threads of\n"
          << to_string(graph);
    }
  });
}

}  // namespace burnish::testing
