#include "base/fork_safe_mutex.h"

#include <pthread.h>

#include <atomic>
#include <mutex>

namespace burnish {
namespace {

std::mutex process_mutex;
std::atomic<int> generation = 0;

[[maybe_unused]] const int registered = pthread_atfork([] { process_mutex.lock(); }, [] { process_mutex.unlock(); },
                                                       [] {
                                                         ++generation;
                                                         process_mutex.unlock();
                                                       });

}  // namespace

void ForkSafeMutex::lock() { process_mutex.lock(); }

void ForkSafeMutex::unlock() { process_mutex.unlock(); }

int fork_generation() { return generation.load(std::memory_order_relaxed); }

}  // namespace burnish
