#pragma once

#include <atomic>
#include <deque>
#include <map>
#include <mutex>
#include <thread>
#include <unordered_map>

#include "opencl/compiler.h"
#include "opencl/tiles.h"
#include "runtime/device.h"

namespace burnish::opencl {

cl_mem memory_of(const Buffer* buffer);

/// A kernel function, which all operations that use it share.
struct Function {
  Owned<cl_kernel, clReleaseKernel> kernel;
  std::string name;
  /// What the driver reports, until a launch shows that it takes less.
  mutable std::atomic<size_t> largest_group = 0;
  mutable std::atomic<bool> has_started = false;
};

/// The work-items of one launch.
struct Grid {
  size_t items;
  size_t group;
  /// If they do not, the group is a power of two, and any smaller one gives the same results.
  bool cooperates;
};

/// One device's in-order queue, with its memory and its programs. There is one for each device, for the life of the
/// process, so that no program is built twice. Safe from many threads.
class Queue {
 public:
  explicit Queue(Hardware hardware);

  const Hardware& hardware() const { return hardware_; }
  const Tiles& tiles() const { return tiles_; }

  /// A copy of `contents`, unless that is null.
  BufferPtr allocate(size_t bytes, const void* contents = nullptr);
  void write(Address target, const void* source, size_t bytes);
  void read(Address source, void* target, size_t bytes);
  /// Waits, and throws if the device gave up on a command, or if one of this thread's kernels met an index out of
  /// range.
  void finish();
  /// See Device::write_fault. False, having written nothing, if none of this thread's kernels checks indices.
  bool copy_fault(Address target);

  const Function& function(const std::string& source, const std::string& name);
  /// Calls `set_arguments` and starts the kernel, with no other thread between the two. False, having started nothing,
  /// if the driver finds the group too large for the kernel and no smaller one will do.
  [[nodiscard]] bool launch(const Function& function, Grid grid, FunctionRef<void()> set_arguments);
  /// For `set_arguments`: where a kernel reports an index out of range, and the number by which it names its operation.
  std::pair<cl_mem, cl_int> watch_indices(const std::shared_ptr<const std::string>& origin);

 private:
  struct Built {
    OwnedProgram program;
    std::map<std::string, Function> functions;
  };
  /// What one thread has started since it last waited.
  struct Watch {
    BufferPtr fault;
    std::vector<std::shared_ptr<const std::string>> origins;
  };

  void expect_same_process() const;
  /// Throws if a wait or a command has ended with an error.
  void check_work(cl_int status) const;
  /// These three with `launch_mutex_` held.
  void check_ended_commands();
  void drain();
  bool enqueue(const Function& function, size_t items, size_t group);

  Hardware hardware_;
  Tiles tiles_;
  Owned<cl_context, clReleaseContext> context_;
  Owned<cl_command_queue, clReleaseCommandQueue> queue_;
  std::atomic<size_t> allocated_ = 0;
  std::mutex programs_mutex_;
  std::unordered_map<std::string, Built> programs_;
  std::mutex launch_mutex_;
  std::map<std::thread::id, Watch> watches_;
  int launches_since_finish_ = 0;
  /// Of the kernels and reads that are not known to have succeeded, oldest first.
  std::deque<Owned<cl_event, clReleaseEvent>> commands_;
};

}  // namespace burnish::opencl
