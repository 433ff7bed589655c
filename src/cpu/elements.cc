// The operations that take any type: copies, formulas, reductions and indexing.
#include <algorithm>
#include <cstring>
#include <numeric>

#include "base/error.h"
#include "base/hash.h"
#include "base/memory.h"
#include "cpu/function_kernel.h"
#include "graph/host_call.h"
#include "kernels/stream/copy.h"
#include "kernels/stream/indexing.h"
#include "kernels/stream/pointwise.h"
#include "kernels/stream/sequences.h"

namespace burnish::cpu {
namespace {

kernels::AroundAxis around(const Shape& shape, int64_t axis) {
  return {element_count(shape, 0, axis), shape[axis], element_count(shape, axis + 1, shape.size())};
}

KernelPtr pointwise_kernel(const char* name, const kernels::PointwiseProblem& problem, ThreadPool& pool) {
  kernels::Pointwise kernel(problem, pool.size());
  // The scratch starts with a table of the operands.
  const size_t operands = problem.input_types.size() + problem.formula.results.size();
  const size_t table_bytes = round_up(static_cast<int64_t>(operands * sizeof(std::byte*)), kAlignment);
  const size_t scratch_bytes = table_bytes + kernel.scratch_bytes();
  return make_kernel(name, scratch_bytes,
                     [=, &pool, kernel = std::move(kernel)](Addresses inputs, Addresses outputs, std::byte* scratch) {
                       auto** table = reinterpret_cast<std::byte**>(scratch);
                       std::byte** entry = table;
                       for (const Address& input : inputs) *entry++ = input.as<std::byte>();
                       for (const Address& output : outputs) *entry++ = output.as<std::byte>();
                       kernel.run({table, operands}, scratch + table_bytes, pool);
                     });
}

KernelPtr formula_kernel(const Request& request, const Formula& formula) {
  const auto& attrs = request.operation.attrs<PointwiseAttrs>();
  kernels::PointwiseProblem problem{.shape = attrs.shape,
                                    .formula = formula,
                                    .reduced_results = attrs.summed_results,
                                    .reduce_begin = attrs.sum_begin,
                                    .reduce_end = attrs.sum_end};
  for (const View& input : request.operation.inputs) {
    problem.input_types.push_back(input.dtype);
    problem.input_strides.push_back(&input.strides);
  }
  return pointwise_kernel(attrs.summed_results > 0 ? "pointwise sum" : "pointwise", problem, request.pool);
}

bool is_one_bool(const View& view) {
  return view.dtype == DType::Bool && view.size() > 1 &&
         std::ranges::all_of(view.strides, [](int64_t stride) { return stride == 0; });
}

/// The formula with each Select on the input `flag` replaced by its true branch.
Formula assuming_true(const Formula& formula, size_t input_count, size_t flag) {
  std::vector<int> registers(input_count);
  std::iota(registers.begin(), registers.end(), 0);
  Formula shorter;
  for (Formula::Instruction instruction : formula.instructions) {
    for (int k = 0; k < arity(instruction.fn); ++k) instruction.operands[k] = registers[instruction.operands[k]];
    if (instruction.fn == Fn::Select && instruction.operands[0] == flag) {
      registers.push_back(instruction.operands[1]);
    } else {
      registers.push_back(static_cast<int>(input_count + shorter.instructions.size()));
      shorter.instructions.push_back(instruction);
    }
  }
  for (const int result : formula.results) shorter.results.push_back(registers[result]);
  return shorter;
}

/// Runs one of two kernels, by the bool in one input.
class ChoiceKernel final : public Kernel {
 public:
  ChoiceKernel(size_t flag, KernelPtr if_true, KernelPtr if_false)
      : flag_(flag), if_true_(std::move(if_true)), if_false_(std::move(if_false)) {}

  std::string name() const override { return if_true_->name(); }
  size_t scratch_bytes() const override { return std::max(if_true_->scratch_bytes(), if_false_->scratch_bytes()); }
  void run(Addresses inputs, Addresses outputs, Address scratch) const override {
    (*inputs[flag_].as<uint8_t>() != 0 ? if_true_ : if_false_)->run(inputs, outputs, scratch);
  }

 private:
  size_t flag_;
  KernelPtr if_true_;
  KernelPtr if_false_;
};

/// The indices of a Gather or a Scatter.
class Indices {
 public:
  Indices(const Operation& operation, int64_t length)
      : count_(operation.inputs[1].size()), length_(length), origin_(operation.origin) {}

  std::span<const int64_t> checked(Address address) const {
    const std::span<const int64_t> indices(address.as<int64_t>(), count_);
    for (const int64_t index : indices) {
      if (index >= -length_ && index < length_) continue;
      const std::string place = origin_ && !origin_->empty() ? *origin_ + ": " : "";
      fail("{}index {} is out of range for an axis of size {}; check the values that the model is given", place, index,
           length_);
    }
    return indices;
  }

 private:
  int64_t count_;
  int64_t length_;
  std::shared_ptr<const std::string> origin_;
};

}  // namespace

KernelPtr compile_copy(const Request& request) {
  const View& source = request.operation.inputs[0];
  const View& target = request.operation.outputs[0];
  kernels::StridedCopy copy(size_of(target.dtype), target.shape, source.strides, target.strides);
  const char* name = copy.transposes() ? "transpose" : "copy";
  return make_kernel(name, 0, [copy = std::move(copy), &pool = request.pool](Addresses in, Addresses out, std::byte*) {
    copy.run(in[0].as<void>(), out[0].as<void>(), pool);
  });
}

KernelPtr compile_pointwise(const Request& request) {
  const std::vector<View>& inputs = request.operation.inputs;
  const Formula& formula = request.operation.attrs<PointwiseAttrs>().formula;
  KernelPtr general = formula_kernel(request, formula);
  const size_t flag = std::ranges::find_if(inputs, is_one_bool) - inputs.begin();
  if (flag == inputs.size()) return general;

  // An optimizer guards all that it writes with one flag, which is nearly always true and should then cost nothing.
  return std::make_unique<ChoiceKernel>(flag, formula_kernel(request, assuming_true(formula, inputs.size(), flag)),
                                        std::move(general));
}

// A reduction is a formula without instructions, over a view in which the reduced axes are neighbours.
KernelPtr compile_reduce(const Request& request) {
  const auto& attrs = request.operation.attrs<CombineAttrs>();
  const View& x = request.operation.inputs[0];
  const int64_t end = attrs.axes.empty() ? 0 : attrs.axes.back() + 1;
  Axes order;
  for (int64_t axis = 0; axis < static_cast<int64_t>(x.shape.size()); ++axis) {
    if (axis + 1 == end) order.insert(order.end(), attrs.axes.begin(), attrs.axes.end());
    if (!std::binary_search(attrs.axes.begin(), attrs.axes.end(), axis)) order.push_back(axis);
  }
  const Shape shape = permuted(x.shape, order);
  const Shape strides = permuted(x.strides, order);
  const Formula identity{.results = {0}};
  const int64_t begin = end - static_cast<int64_t>(attrs.axes.size());
  return pointwise_kernel("reduce", {shape, identity, {x.dtype}, {&strides}, 1, attrs.combine, begin, end},
                          request.pool);
}

KernelPtr compile_gather(const Request& request) {
  const Operation& operation = request.operation;
  const kernels::AroundAxis shape = around(operation.inputs[0].shape, operation.attrs<AxisAttrs>().axis);
  const Indices indices(operation, shape.length);
  const size_t size = size_of(operation.inputs[0].dtype);
  return make_kernel("gather", 0, [=, &pool = request.pool](Addresses in, Addresses out, std::byte*) {
    kernels::gather(size, in[0].as<void>(), shape, indices.checked(in[1]), out[0].as<void>(), pool);
  });
}

KernelPtr compile_scatter(const Request& request) {
  const Operation& operation = request.operation;
  const Combine combine = operation.attrs<CombineAttrs>().combine;
  const kernels::AroundAxis shape = around(operation.inputs[0].shape, operation.attrs<CombineAttrs>().axes[0]);
  const Indices indices(operation, shape.length);
  const DType dtype = operation.inputs[0].dtype;
  const kernels::StridedCopy copy(size_of(dtype), {operation.inputs[0].size()}, {1}, {1});
  return make_kernel("scatter", 0, [=, &pool = request.pool](Addresses in, Addresses out, std::byte*) {
    const std::span<const int64_t> positions = indices.checked(in[1]);
    if (in[0].as<void>() != out[0].as<void>()) copy.run(in[0].as<void>(), out[0].as<void>(), pool);
    kernels::scatter(dtype, combine, in[2].as<void>(), shape, positions, out[0].as<void>(), pool);
  });
}

KernelPtr compile_cumulate(const Request& request) {
  const Operation& operation = request.operation;
  const Combine combine = operation.attrs<CombineAttrs>().combine;
  const kernels::AroundAxis shape = around(operation.inputs[0].shape, operation.attrs<CombineAttrs>().axes[0]);
  const DType dtype = operation.inputs[0].dtype;
  return make_kernel("cumulate", 0, [=, &pool = request.pool](Addresses in, Addresses out, std::byte*) {
    kernels::cumulate(dtype, combine, in[0].as<void>(), shape, out[0].as<void>(), pool);
  });
}

KernelPtr compile_host_call(const Request& request) {
  const auto borrowed = [](const std::vector<View>& views, Addresses addresses) {
    std::vector<Tensor> tensors;
    for (size_t i = 0; i < views.size(); ++i)
      tensors.emplace_back(views[i].dtype, views[i].shape,
                           std::shared_ptr<void>(addresses[i].as<void>(), [](void*) {}));
    return tensors;
  };
  const char* name = request.operation.attrs<HostCallAttrs>().name;
  return make_kernel(name, 0,
                     [=, operation = request.operation, &pool = request.pool](Addresses in, Addresses out, std::byte*) {
                       host_call_pool = &pool;
                       std::vector<Tensor> results = borrowed(operation.outputs, out);
                       operation.attrs<HostCallAttrs>().function(borrowed(operation.inputs, in), results);
                     });
}

KernelPtr compile_top_k(const Request& request) {
  const View& x = request.operation.inputs[0];
  const auto& attrs = request.operation.attrs<TopKAttrs>();
  const kernels::TopK top{x.dtype, x.size() / x.shape.back(), x.shape.back(), attrs.k, attrs.largest};
  ThreadPool& pool = request.pool;
  return make_kernel("top k", top.scratch_bytes(pool.size()),
                     [top, &pool](Addresses in, Addresses out, std::byte* scratch) {
                       top.run(in[0].as<void>(), out[0].as<void>(), out[1].as<int64_t>(), scratch, pool);
                     });
}

KernelPtr compile_random(const Request& request) {
  const uint64_t stream = request.operation.attrs<RandomAttrs>().stream;
  const int64_t count = request.operation.outputs[0].size();
  return make_kernel("random", 0, [=, &pool = request.pool](Addresses in, Addresses out, std::byte*) {
    kernels::random_uniform(hash_combine(*in[0].as<int64_t>(), stream), out[0].as<float>(), count, pool);
  });
}

}  // namespace burnish::cpu
