#pragma once

#include <cstdint>

namespace burnish {

/// What a thread has handed to pools. Profiles show from it how finely a kernel's work is split.
struct TaskTally {
  std::int64_t jobs = 0;
  std::int64_t tasks = 0;
};

/// The calling thread's tally since it last asked.
TaskTally take_task_tally();

}  // namespace burnish
