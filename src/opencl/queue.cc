#include "opencl/queue.h"

#include <algorithm>
#include <bit>
#include <cstddef>

#include "base/error.h"
#include "base/fork_safe_mutex.h"

namespace burnish::opencl {
namespace {

class DeviceBuffer final : public Buffer {
 public:
  DeviceBuffer(cl_mem memory, size_t bytes, std::atomic<size_t>& allocated)
      : Buffer(bytes, nullptr), memory_(memory), allocated_(allocated), fork_generation_(fork_generation()) {
    allocated_ += bytes;
  }
  ~DeviceBuffer() override {
    allocated_ -= bytes();
    if (fork_generation_ == fork_generation()) clReleaseMemObject(memory_);
  }

  cl_mem memory() const { return memory_; }

 private:
  cl_mem memory_;
  std::atomic<size_t>& allocated_;
  int fork_generation_;
};

/// Written by `checked` in kernels/axes.cl.
struct IndexFault {
  /// Counts from 1; 0 while there is no fault.
  cl_int operation;
  cl_int size;
  cl_long index;
};

double megabytes(size_t bytes) { return static_cast<double>(bytes) / 1e6; }

}  // namespace

cl_mem memory_of(const Buffer* buffer) {
  return buffer != nullptr ? static_cast<const DeviceBuffer*>(buffer)->memory() : nullptr;
}

Queue::Queue(Hardware hardware) : hardware_(std::move(hardware)), tiles_(tiles_of(hardware_)) {
  expect_same_process();
  const cl_context_properties properties[] = {CL_CONTEXT_PLATFORM,
                                              reinterpret_cast<cl_context_properties>(hardware_.platform), 0};
  cl_int status = CL_SUCCESS;
  context_.reset(clCreateContext(properties, 1, &hardware_.id, nullptr, nullptr, &status));
  check(status, "open the device");
  queue_.reset(clCreateCommandQueue(context_.get(), hardware_.id, 0, &status));
  check(status, "open the device");
}

// A driver's threads do not survive a fork, and the child would wait for them for ever.
void Queue::expect_same_process() const {
  require(hardware_.fork_generation == fork_generation(),
          "OpenCL cannot be used in a process forked after its first use; spawn the process, or fork earlier");
}

BufferPtr Queue::allocate(size_t bytes, const void* contents) {
  expect_same_process();
  // Many drivers promise memory that they lack, and fail later with a vaguer error.
  if (bytes > hardware_.largest_buffer || allocated_ + bytes > hardware_.memory) {
    fail(
        "the OpenCL device is out of memory: {:.0f} MB are needed in one block, {:.0f} of its {:.0f} MB are in use, "
        "and its largest block is {:.0f} MB; use a smaller batch, or the device \"cpu\"",
        megabytes(bytes), megabytes(allocated_), megabytes(hardware_.memory), megabytes(hardware_.largest_buffer));
  }
  const bool copies = contents != nullptr && bytes > 0;
  cl_int status = CL_SUCCESS;
  cl_mem memory = clCreateBuffer(context_.get(), CL_MEM_READ_WRITE | (copies ? CL_MEM_COPY_HOST_PTR : 0),
                                 std::max<size_t>(bytes, 1), copies ? const_cast<void*>(contents) : nullptr, &status);
  check(status, "allocate memory");
  return std::make_shared<DeviceBuffer>(memory, bytes, allocated_);
}

void Queue::write(Address target, const void* source, size_t bytes) {
  expect_same_process();
  if (bytes == 0) return;
  check(clEnqueueWriteBuffer(queue_.get(), memory_of(target.buffer), CL_FALSE, target.offset, bytes, source, 0, nullptr,
                             nullptr),
        "copy to the device");
}

void Queue::read(Address source, void* target, size_t bytes) {
  expect_same_process();
  if (bytes == 0) return;
  const std::lock_guard lock(launch_mutex_);
  cl_event event = nullptr;
  const cl_int status = clEnqueueReadBuffer(queue_.get(), memory_of(source.buffer), CL_FALSE, source.offset, bytes,
                                            target, 0, nullptr, &event);
  // The exception frees the targets of earlier reads, which must be over by then.
  if (status != CL_SUCCESS) drain();
  check(status, "copy from the device");
  commands_.emplace_back(event);
}

// NVIDIA's driver reports a kernel that it has ended as a lack of resources, or as an invalid queue.
void Queue::check_work(cl_int status) const {
  if (status >= CL_SUCCESS) return;
  if (status == CL_MEM_OBJECT_ALLOCATION_FAILURE || status == CL_OUT_OF_HOST_MEMORY) check(status, "finish its work");
  fail(
      "the OpenCL device gave up on its work (error {}), {}; start the program again with a smaller batch, or use the "
      "device \"cpu\"",
      status,
      hardware_.has_watchdog ? "probably because its display's watchdog ends kernels that take some seconds"
                             : "because a kernel faulted, took too long or found no memory");
}

// clFinish also succeeds after a watchdog or a fault has ended a command. The specification promises nothing of the
// context from then on, so the failed command stays at the front and fails every later wait too.
void Queue::check_ended_commands() {
  for (; !commands_.empty(); commands_.pop_front()) {
    cl_int status = CL_COMPLETE;
    check(clGetEventInfo(commands_.front().get(), CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, &status, nullptr),
          "finish its work");
    check_work(status);
    if (status != CL_COMPLETE) return;
  }
}

void Queue::drain() {
  check_work(clFinish(queue_.get()));
  check_ended_commands();
}

void Queue::finish() {
  expect_same_process();
  Watch watch;
  {
    const std::lock_guard lock(launch_mutex_);
    launches_since_finish_ = 0;
    if (auto own = watches_.extract(std::this_thread::get_id())) watch = std::move(own.mapped());
  }
  IndexFault fault{};
  if (watch.fault) read({watch.fault.get()}, &fault, sizeof fault);
  check_work(clFinish(queue_.get()));
  {
    const std::lock_guard lock(launch_mutex_);
    check_ended_commands();
  }
  if (fault.operation == 0) return;
  const std::string& origin = *watch.origins[fault.operation - 1];
  fail("{}{}index {} is out of range for an axis of size {}; check the values that the model is given", origin,
       origin.empty() ? "" : ": ", fault.index, fault.size);
}

bool Queue::copy_fault(Address target) {
  expect_same_process();
  const std::lock_guard lock(launch_mutex_);
  const auto own = watches_.find(std::this_thread::get_id());
  if (own == watches_.end()) return false;
  check(clEnqueueCopyBuffer(queue_.get(), memory_of(own->second.fault.get()), memory_of(target.buffer),
                            offsetof(IndexFault, operation), target.offset, sizeof(cl_int), 0, nullptr, nullptr),
        "copy on the device");
  return true;
}

const Function& Queue::function(const std::string& source, const std::string& name) {
  expect_same_process();
  const std::lock_guard lock(programs_mutex_);
  Built& built = programs_[source];
  if (!built.program) {
    poll_interrupt();
    built.program = build_program(context_.get(), hardware_, source);
  }
  Function& function = built.functions[name];
  if (!function.kernel) {
    cl_int status = CL_SUCCESS;
    function.kernel.reset(clCreateKernel(built.program.get(), name.c_str(), &status));
    check(status, "find a kernel");
    size_t largest_group = 0;
    check(clGetKernelWorkGroupInfo(function.kernel.get(), hardware_.id, CL_KERNEL_WORK_GROUP_SIZE, sizeof(size_t),
                                   &largest_group, nullptr),
          "describe a kernel");
    function.name = name;
    function.largest_group = largest_group;
  }
  return function;
}

bool Queue::enqueue(const Function& function, size_t items, size_t group) {
  cl_event event = nullptr;
  const cl_int status =
      clEnqueueNDRangeKernel(queue_.get(), function.kernel.get(), 1, nullptr, &items, &group, 0, nullptr, &event);
  if (status == CL_SUCCESS) {
    commands_.emplace_back(event);
    function.has_started = true;
    return true;
  }
  // The error may be that of an earlier kernel, which a watchdog has ended.
  drain();
  if (status != CL_OUT_OF_RESOURCES && status != CL_INVALID_WORK_GROUP_SIZE) check(status, "start a kernel");
  return false;
}

// A driver may refuse a group that it has reported as possible, when the kernel's registers or local memory do not fit.
bool Queue::launch(const Function& function, Grid grid, FunctionRef<void()> set_arguments) {
  expect_same_process();
  const std::lock_guard lock(launch_mutex_);
  set_arguments();
  size_t group = grid.cooperates ? grid.group : std::min(grid.group, std::bit_floor(function.largest_group.load()));
  // A refusal drains the queue, so the second try has what earlier kernels held.
  if (!enqueue(function, grid.items, group)) {
    while (!enqueue(function, grid.items, group)) {
      if (grid.cooperates || group == 1) return false;
      group /= 2;
    }
    if (group < grid.group) function.largest_group = group;
  }
  // Many drivers hold work back until it is flushed, and the device would idle while the host starts the rest.
  constexpr int kFlushedTogether = 32;
  if (++launches_since_finish_ % kFlushedTogether == 0) check(clFlush(queue_.get()), "start a kernel");
  // A long loop would otherwise run far ahead of the device, filling the driver's memory and outrunning Ctrl-C.
  constexpr int kMaxQueued = 1 << 13;
  if (launches_since_finish_ < kMaxQueued) return true;
  launches_since_finish_ = 0;
  drain();
  return true;
}

std::pair<cl_mem, cl_int> Queue::watch_indices(const std::shared_ptr<const std::string>& origin) {
  Watch& watch = watches_[std::this_thread::get_id()];
  const IndexFault none{};
  if (!watch.fault) watch.fault = allocate(sizeof none, &none);
  const size_t index = std::find(watch.origins.begin(), watch.origins.end(), origin) - watch.origins.begin();
  if (index == watch.origins.size()) watch.origins.push_back(origin);
  return {memory_of(watch.fault.get()), static_cast<cl_int>(index + 1)};
}

}  // namespace burnish::opencl
