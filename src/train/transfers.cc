#include "train/transfers.h"

#include "base/error.h"
#include "base/memory.h"

namespace burnish::training {

Transfers::~Transfers() {
  if (uploads_.empty() && written_.empty() && fetched_.empty()) return;
  try {
    device_.finish();
  } catch (const Error&) {  // The exception that is under way came first.
  }
}

Address Transfers::upload(const Tensor& values) { return {uploads_.emplace_back(device_.upload(values)).get()}; }

void Transfers::write(const DeviceTensor& target, const Tensor& values) {
  if (target.bytes() == 0) return;
  device_.write(target.address(), written_.emplace_back(values.as(target.type().dtype)).data(), target.bytes());
}

Tensor Transfers::fetch(const DeviceTensor& source) {
  return fetched_.emplace_back(source, uninitialized_tensor(source.type().dtype, source.type().shape)).second;
}

// The reads start only now, because some drivers wait in a read even when asked not to.
void Transfers::wait() {
  for (auto& [source, target] : fetched_) {
    if (source.bytes() > 0) device_.read(source.address(), target.data(), source.bytes());
  }
  device_.finish();
  uploads_.clear();
  written_.clear();
  fetched_.clear();
}

}  // namespace burnish::training
