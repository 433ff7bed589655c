#pragma once

namespace burnish {

/// A lock that no thread holds while the process forks, so that the child finds what it guards whole and unlocked.
/// All instances are one lock: hold it for a few instructions, and never take a second.
class ForkSafeMutex {
 public:
  void lock();
  void unlock();
};

/// How many forks lie between the first process and this one.
int fork_generation();

}  // namespace burnish
