#pragma once

#include <utility>
#include <vector>

#include "train/device_tensor.h"

namespace burnish::training {

/// Copies to and from a device that share one wait. It keeps their memory alive until then.
class Transfers {
 public:
  explicit Transfers(Device& device) : device_(device) {}
  Transfers(const Transfers&) = delete;
  Transfers& operator=(const Transfers&) = delete;
  /// Waits if an exception has come before `wait`.
  ~Transfers();

  /// For kernels that start after this call. `write` converts the elements to the target's type.
  Address upload(const Tensor& values);
  void write(const DeviceTensor& target, const Tensor& values);
  /// A tensor that `wait` fills with what all work until then has left in `source`.
  Tensor fetch(const DeviceTensor& source);
  /// Throws the errors of kernels.
  void wait();

 private:
  Device& device_;
  std::vector<BufferPtr> uploads_;
  std::vector<Tensor> written_;
  std::vector<std::pair<DeviceTensor, Tensor>> fetched_;
};

}  // namespace burnish::training
