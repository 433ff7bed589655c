#include "opencl/launch_list.h"

#include <algorithm>
#include <bit>

#include "base/error.h"

namespace burnish::opencl {
namespace {

void set_argument(cl_kernel kernel, cl_uint& index, const void* value, size_t bytes) {
  check(clSetKernelArg(kernel, index++, bytes, value), "give a kernel its arguments");
}

[[noreturn]] void refuse(const Function& function, size_t group) {
  require(group > 1,
          "the OpenCL device lacks the resources to start the kernel {} in a group of any size; use a smaller batch, "
          "or the device \"cpu\"",
          function.name);
  fail(
      "the OpenCL device has too few registers or too little local memory to run the kernel {} in groups of {}; set "
      "BURNISH_OPENCL_STYLE=cpu, or use the device \"cpu\"",
      function.name, group);
}

}  // namespace

int narrow(int64_t count) {
  // Half of the range is left for the indices that kernels form past an end and then discard.
  constexpr int64_t kLimit = int64_t{1} << 30;
  if (std::abs(count) > kLimit) {
    fail("a size of {} is past the limit of 2^30 elements on OpenCL; use a smaller batch, or the device \"cpu\"",
         count);
  }
  return static_cast<int>(count);
}

LaunchList::LaunchList(Queue& queue, const Operation& operation) : queue_(queue), origin_(operation.origin) {}

void LaunchList::run(std::span<const Address> inputs, std::span<const Address> outputs, Address scratch) const {
  const auto base_of = [&](const Array& array) -> Address {
    if (array.base == Array::Input) return inputs[array.slot];
    if (array.base == Array::Output) return outputs[array.slot];
    return array.base == Array::Scratch ? scratch : Address{array.buffer};
  };
  for (const Launch& launch : launches_) {
    if (!start(launch, base_of)) refuse(*launch.function, launch.grid.cooperates ? launch.grid.group : 1);
  }
}

bool LaunchList::start(const Launch& launch, FunctionRef<Address(const Array&)> base_of) const {
  return queue_.launch(*launch.function, launch.grid, [&] {
    cl_kernel kernel = launch.function->kernel.get();
    cl_uint index = 0;
    const auto set_pair = [&](cl_mem memory, auto number) {
      set_argument(kernel, index, &memory, sizeof(cl_mem));
      set_argument(kernel, index, &number, sizeof number);
    };
    for (const Argument& argument : launch.arguments) {
      if (const auto* array = std::get_if<Array>(&argument.value)) {
        const Address base = base_of(*array);
        const cl_long at = (static_cast<cl_long>(base.offset) + array->offset) / array->element_size;
        set_pair(memory_of(base.buffer), base ? at : 0);
      } else if (const auto* bytes = std::get_if<std::string>(&argument.value)) {
        set_argument(kernel, index, bytes->data(), bytes->size());
      } else {
        std::apply(set_pair, queue_.watch_indices(origin_));
      }
    }
  });
}

Array LaunchBuilder::operand(Array::Base base, const std::vector<View>& views, size_t slot) {
  if (slot >= views.size() || !views[slot] || views[slot].size() == 0) return {};
  const View& view = views[slot];
  int64_t reach = 0;
  for (size_t axis = 0; axis < view.shape.size(); ++axis)
    reach += (view.shape[axis] - 1) * std::abs(view.strides[axis]);
  narrow(std::max(reach, view.size()));
  return {base, slot, nullptr, static_cast<int64_t>(size_of(view.dtype))};
}

Array LaunchBuilder::scratch(int64_t count, DType dtype) {
  const int64_t offset = round_up(scratch_in_use_, hardware().alignment);
  scratch_in_use_ = offset + narrow(count) * size_of(dtype);
  list_.scratch_bytes_ = std::max(list_.scratch_bytes_, scratch_in_use_);
  return {Array::Scratch, 0, nullptr, static_cast<int64_t>(size_of(dtype)), offset};
}

void LaunchBuilder::with_own_scratch(FunctionRef<void()> work) {
  const size_t before = scratch_in_use_;
  work();
  scratch_in_use_ = before;
}

Array LaunchBuilder::keep(BufferPtr buffer) {
  return {Array::Fixed, 0, list_.kept_.emplace_back(std::move(buffer)).get()};
}

Array LaunchBuilder::table(const std::vector<int>& numbers) {
  return keep(list_.queue_.allocate(numbers.size() * sizeof(int), numbers.data()));
}

bool LaunchBuilder::is_constant_weight(Array array) const {
  // Attention reads each of its operands in several forms.
  return array.base == Array::Input && array.slot == 1 && operation_.op != Op::Attention &&
         operation_.op != Op::AttentionGrad && constants_.is_constant(1);
}

Array LaunchBuilder::derived(Array source, const std::string& format, int64_t count,
                             FunctionRef<void(Array from, Array to)> make) {
  if (!is_constant_weight(source)) {
    const Array target = scratch(count);
    make(source, target);
    return target;
  }
  const std::string form = fmt::format("{} from {}", format, source.offset);
  return keep(constants_.packed(1, form, narrow(count) * sizeof(float), [&](Address from, Address to) {
    std::vector<LaunchList::Launch> earlier = std::exchange(list_.launches_, {});
    source.slot = 0;
    make(source, {Array::Output});
    list_.run({&from, 1}, {&to, 1}, {});
    list_.launches_ = std::move(earlier);
  }));
}

const Function& LaunchBuilder::function(std::string_view file, const std::string& name, DType dtype) const {
  return generated(program_source(tiling_, file, dtype), name);
}

const Function& LaunchBuilder::generated(const std::string& source, const std::string& name) const {
  return list_.queue_.function(source, name);
}

bool LaunchBuilder::can_start(const Function& function, int group, const Arguments& idle) const {
  const auto size = static_cast<size_t>(group);
  if (size > function.largest_group) return false;
  if (function.has_started) return true;
  if (list_.start({&function, {size, size, true}, idle}, [](const Array&) { return Address{}; })) return true;
  function.largest_group = size - 1;
  return false;
}

void LaunchBuilder::launch(const Function& function, int64_t items, Arguments arguments) {
  if (items == 0) return;
  const size_t group = std::bit_floor(std::min<size_t>(tiling_.group, function.largest_group));
  const auto padded = static_cast<size_t>(round_up(narrow(items), group));
  list_.launches_.push_back({&function, {padded, group, false}, std::move(arguments)});
}

void LaunchBuilder::launch_groups(const Function& function, int64_t groups, int group, Arguments arguments) {
  if (groups == 0) return;
  const auto size = static_cast<size_t>(group);
  // A kernel that needs many registers can have a lower limit than its device.
  if (size > function.largest_group) refuse(function, size);
  // Kernels whose work-items cooperate count groups, never work-items.
  list_.launches_.push_back({&function, {narrow(groups) * size, size, true}, std::move(arguments)});
}

}  // namespace burnish::opencl
