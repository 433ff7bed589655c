#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "graph/graph.h"
#include "runtime/device.h"
#include "runtime/profile.h"

namespace burnish {

class ArenaPool;
class ConstantStore;
class ResultPool;
struct GraphSchedule;

/// A device with what its programs share: computed and packed constants, and the memory that they run in.
class Runtime {
 public:
  explicit Runtime(std::shared_ptr<Device> device);
  ~Runtime();

  Device& device() const { return *device_; }
  ConstantStore& constants() const { return *constants_; }
  ArenaPool& arenas() const { return *arenas_; }
  ResultPool& results() const { return *results_; }

  /// Waits for the device, and copies a buffer to the host.
  Tensor download(Address source, const Type& type) const;

 private:
  std::shared_ptr<Device> device_;
  std::unique_ptr<ConstantStore> constants_;
  std::unique_ptr<ArenaPool> arenas_;
  std::shared_ptr<ResultPool> results_;
};

/// A promise that the caller gives one address for this output and this input, which is then updated in place.
struct InPlace {
  size_t output;
  size_t input;
};

struct RunHooks {
  /// Called with each output's index as soon as the kernel that completes it has been started.
  std::function<void(size_t output)> on_output;
  /// If set, each kernel is waited for, timed and added here.
  std::vector<KernelProfile>* profile = nullptr;
  /// Whether an interrupt may stop the run between two kernels. That suits no program that updates in place.
  bool may_stop = false;
};

/// A flat list of kernels over one arena. It never changes, so threads may run it at once. Its Runtime must outlive it.
class Program {
 public:
  /// Takes the graph as it is, in the order of its nodes; `compile` in engine/compile.h runs the passes first.
  Program(const Graph& graph, Runtime& runtime, std::span<const InPlace> in_place = {});
  /// For a schedule with open sizes. A `sibling` is its program for other sizes, which lends what they have in common.
  Program(const GraphSchedule& schedule, const Sizes& sizes, Runtime& runtime, const Program* sibling);
  ~Program();

  const std::vector<Type>& input_types() const;
  const std::vector<Type>& output_types() const;
  size_t arena_bytes() const;
  /// Roughly the memory that it holds and shares with no sibling.
  size_t own_bytes() const;

  /// Starts the work on dense operands in the device's memory, and does not wait for it.
  void run(std::span<const Address> inputs, std::span<const Address> outputs, const RunHooks& hooks = {}) const;
  /// Uploads, runs, downloads and waits.
  std::vector<Tensor> run(const std::vector<Tensor>& inputs, const RunHooks& hooks = {}) const;

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace burnish
