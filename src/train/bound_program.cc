#include "train/bound_program.h"

#include "engine/compile.h"
#include "graph/ops.h"
#include "runtime/schedule.h"

namespace burnish::training {

BoundProgram::BoundProgram(Runtime& runtime, const char* origin) : runtime_(runtime), graph_(engine::new_graph()) {
  graph_->set_origin(std::make_shared<std::string>(origin));
}

Value BoundProgram::read(const DeviceTensor& source) {
  const Address address = source.address();
  const auto [entry, is_new] = input_indices_.try_emplace({address.buffer, address.offset}, inputs_.size());
  if (!is_new) return graph_->inputs()[entry->second];
  inputs_.push_back(address);
  return graph_->input(std::to_string(entry->second), source.type().dtype,
                       source.type().shape.empty() ? Shape{} : Shape{source.size()});
}

void BoundProgram::write(const DeviceTensor& target, Value value) {
  const Address address = target.address();
  const auto input = input_indices_.find({address.buffer, address.offset});
  if (input != input_indices_.end()) in_place_.push_back({outputs_.size(), input->second});
  outputs_.push_back(address);
  results_.push_back(cast(value, target.type().dtype));
}

void BoundProgram::write_if(Value condition, const DeviceTensor& target, Value value) {
  write(target, select(condition, value, cast(read(target), value.dtype())));
}

void BoundProgram::compile() {
  if (graph_ == nullptr) return;
  graph_->set_outputs(results_);
  const GraphPtr fused = engine::fuse_for(*graph_, runtime_.device());
  const GraphSchedule schedule = make_schedule(*fused, runtime_.device(), in_place_);
  joint_kernel_ = JointKernel::compile(schedule, inputs_, outputs_, runtime_.device());
  if (joint_kernel_ == nullptr) program_ = std::make_unique<Program>(schedule, Sizes(), runtime_, nullptr);
  graph_.reset();
  input_indices_.clear();
}

void BoundProgram::run(const RunHooks& hooks) {
  compile();
  if (joint_kernel_ != nullptr) return joint_kernel_->run(hooks.profile);
  program_->run(inputs_, outputs_, hooks);
}

}  // namespace burnish::training
