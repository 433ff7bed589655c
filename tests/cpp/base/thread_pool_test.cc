#include "base/thread_pool.h"

#include <sys/wait.h>
#include <unistd.h>

#include <thread>

#include "base/error.h"
#include "support/tensors.h"

namespace burnish {
namespace {

bool runs_each_task_once(ThreadPool& pool, int64_t count) {
  std::vector<std::atomic<int>> calls(count);
  pool.run(count, [&](int64_t index, int worker) { calls[index] += worker < pool.size() ? 1 : 2; });
  return std::ranges::all_of(calls, [](const auto& n) { return n == 1; });
}

TEST(ThreadPool, RunsEachTaskOnceForManyCallers) {
  ThreadPool pool(3);
  std::vector<std::jthread> callers;
  for (int caller = 0; caller < 3; ++caller) {
    callers.emplace_back([&] {
      for (int i = 0; i < 500; ++i) EXPECT_TRUE(runs_each_task_once(pool, i % 40));
    });
  }
}

TEST(ThreadPool, RangesCoverEverythingFromMultiplesOfTheGrain) {
  ThreadPool pool(2);
  std::atomic<int64_t> total = 0;
  pool.run_ranges(1003, 16, [&](int64_t begin, int64_t end, int) {
    EXPECT_EQ(begin % 16, 0);
    total += end - begin;
  });
  EXPECT_EQ(total, 1003);
}

TEST(ThreadPool, PassesOnAnErrorAndGoesOnWorking) {
  ThreadPool pool(2);
  EXPECT_THAT([&] { pool.run(9, [](int64_t i, int) { require(i != 7, "seven"); }); }, testing::FailsWith("seven"));
  EXPECT_TRUE(runs_each_task_once(pool, 9));
}

TEST(ThreadPool, WorksAfterAFork) {
  ThreadPool pool(2);
  ASSERT_TRUE(runs_each_task_once(pool, 9));
  const pid_t child = fork();
  if (child == 0) _exit(runs_each_task_once(pool, 9) ? 0 : 1);
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

}  // namespace
}  // namespace burnish
