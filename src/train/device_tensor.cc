#include "train/device_tensor.h"

#include <algorithm>

#include "engine/compile.h"
#include "graph/ops.h"

namespace burnish::training {
namespace {

/// The index of `address`, or the size. The operands of one weight are added together, so the search runs backwards.
size_t find_address(const std::vector<Address>& addresses, Address address) {
  for (size_t i = addresses.size(); i-- > 0;) {
    if (addresses[i].buffer == address.buffer && addresses[i].offset == address.offset) return i;
  }
  return addresses.size();
}

}  // namespace

DeviceTensor::DeviceTensor(Runtime& runtime, Type type) : runtime_(&runtime), type_(std::move(type)) {
  buffer_ = runtime.device().allocate(std::max<size_t>(size(), 1) * size_of(type_.dtype));
}

DeviceTensor DeviceTensor::element(int64_t index) const {
  DeviceTensor part = *this;
  part.offset_ += index * size_of(type_.dtype);
  part.type_.shape = {};
  return part;
}

void DeviceTensor::write(const Tensor& values) const {
  const Tensor converted = values.as(type_.dtype);
  if (bytes() > 0) runtime_->device().write(address(), converted.data(), bytes());
  runtime_->device().finish();
}

BoundProgram::BoundProgram(Runtime& runtime, const char* origin) : runtime_(runtime), graph_(engine::new_graph()) {
  graph_->set_origin(std::make_shared<std::string>(origin));
}

Value BoundProgram::read(const DeviceTensor& source) {
  const size_t index = find_address(inputs_, source.address());
  if (index < inputs_.size()) return graph_->inputs()[index];
  inputs_.push_back(source.address());
  return graph_->input(std::to_string(index), source.type().dtype,
                       source.type().shape.empty() ? Shape{} : Shape{source.size()});
}

void BoundProgram::write(const DeviceTensor& target, Value value) {
  const size_t input = find_address(inputs_, target.address());
  if (input < inputs_.size()) in_place_.push_back({outputs_.size(), input});
  outputs_.push_back(target.address());
  results_.push_back(cast(value, target.type().dtype));
}

void BoundProgram::compile() {
  if (program_ != nullptr) return;
  graph_->set_outputs(results_);
  program_ = engine::compile(*graph_, runtime_, in_place_);
  graph_.reset();
}

void BoundProgram::run(const RunHooks& hooks) {
  compile();
  program_->run(inputs_, outputs_, hooks);
}

}  // namespace burnish::training
