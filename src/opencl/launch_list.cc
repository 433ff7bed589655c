#include "opencl/launch_list.h"

#include <algorithm>

#include "base/error.h"

namespace burnish::opencl {
namespace {

void set_argument(cl_kernel kernel, cl_uint& index, const void* value, size_t bytes) {
  check(clSetKernelArg(kernel, index++, bytes, value), "give a kernel its arguments");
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
    queue_.launch(*launch.function, launch.items, launch.group, [&] {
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

void LaunchBuilder::launch(const Function& function, int64_t items, Arguments arguments) {
  const int group = static_cast<int>(std::min<size_t>(tiling_.group, function.largest_group));
  launch_groups(function, ceil_div(narrow(items), group), group, std::move(arguments));
}

void LaunchBuilder::launch_groups(const Function& function, int64_t groups, int group, Arguments arguments) {
  if (groups == 0) return;
  // A kernel that needs many registers can have a lower limit than its device.
  require(
      group <= function.largest_group,
      "this OpenCL device runs only {} work-items together in a kernel that needs {}; set BURNISH_OPENCL_STYLE=cpu, or "
      "use the device \"cpu\"",
      function.largest_group, group);
  // Kernels whose work-items cooperate count groups, never work-items.
  const size_t items = static_cast<size_t>(narrow(groups)) * group;
  list_.launches_.push_back({&function, items, static_cast<size_t>(group), std::move(arguments)});
}

}  // namespace burnish::opencl
