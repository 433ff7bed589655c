#include "runtime/program.h"

#include "base/error.h"
#include "runtime/kernel_list.h"
#include "runtime/shared_memory.h"

namespace burnish {
namespace {

std::vector<Type> fixed_types(std::vector<Type> types, const Sizes& sizes) {
  for (Type& type : types) {
    for (Dim& size : type.shape) size = sizes(size);
  }
  return types;
}

}  // namespace

struct Program::Impl {
  Runtime& runtime;
  KernelList kernels;
  std::vector<Type> input_types;
  std::vector<Type> output_types;
};

Program::Program(const Graph& graph, Runtime& runtime, std::span<const InPlace> in_place)
    : Program(make_schedule(graph, runtime.device(), in_place), Sizes(), runtime, nullptr) {}

Program::Program(const GraphSchedule& schedule, const Sizes& sizes, Runtime& runtime, const Program* sibling)
    : impl_(new Impl{runtime,
                     {schedule, sizes, runtime, sibling != nullptr ? &sibling->impl_->kernels : nullptr},
                     fixed_types(schedule.input_types, sizes),
                     fixed_types(schedule.output_types, sizes)}) {}

Program::~Program() = default;

const std::vector<Type>& Program::input_types() const { return impl_->input_types; }

const std::vector<Type>& Program::output_types() const { return impl_->output_types; }

size_t Program::arena_bytes() const { return impl_->kernels.arena_bytes(); }

size_t Program::own_bytes() const { return impl_->kernels.own_bytes(); }

void Program::run(std::span<const Address> inputs, std::span<const Address> outputs, const RunHooks& hooks) const {
  require(inputs.size() == input_types().size() && outputs.size() == output_types().size(),
          "a program was given the wrong number of operands");
  ArenaPool& pool = impl_->runtime.arenas();
  ArenaPool::Arena arena = pool.take(impl_->runtime.device(), arena_bytes());
  std::vector<Address> blocks;
  for (const BufferPtr& block : arena.blocks) blocks.push_back({block.get()});
  impl_->kernels.run(inputs, outputs, blocks, hooks);
  // The device may still be using the arena. That is safe, since it runs the next borrower's kernels only after these.
  pool.give_back(std::move(arena));
}

std::vector<Tensor> Program::run(const std::vector<Tensor>& inputs, const RunHooks& hooks) const {
  Device& device = impl_->runtime.device();
  std::vector<Tensor> results = impl_->runtime.results().take(output_types());
  const size_t count = inputs.size() + results.size();
  std::vector<Buffer> borrowed;
  std::vector<BufferPtr> owned;
  std::vector<Address> addresses;
  borrowed.reserve(count);
  addresses.reserve(count);
  const auto add = [&](const Tensor& tensor, bool is_input) {
    addresses.push_back(
        {device.is_host()
             ? &borrowed.emplace_back(tensor.bytes(), const_cast<void*>(tensor.data()))
             : owned.emplace_back(is_input ? device.upload(tensor) : device.allocate(tensor.bytes())).get()});
  };
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Type& type = input_types().at(i);
    require(inputs[i].dtype() == type.dtype && std::ranges::equal(inputs[i].shape(), type.shape, {}, {}, &Dim::example),
            "input {} does not fit the program", i);
    add(inputs[i], true);
  }
  for (const Tensor& result : results) add(result, false);
  run(std::span(addresses).first(inputs.size()), std::span(addresses).subspan(inputs.size()), hooks);

  for (size_t i = 0; i < results.size() && !device.is_host(); ++i) {
    if (results[i].size() > 0) device.read(addresses[inputs.size() + i], results[i].data(), results[i].bytes());
  }
  device.finish();
  return results;
}

}  // namespace burnish
