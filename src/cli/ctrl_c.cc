#include <signal.h>
#include <unistd.h>

#include <atomic>
#include <ctime>

#include "burnish/error.h"
#include "cli/ctrl_c.h"

namespace burnish::cli {
namespace {

std::atomic<std::time_t> first_pressed = 0;

/// Pressed again later, it ends the process at once. Some programs forward one press twice.
void on_ctrl_c(int) {
  const std::time_t now = std::time(nullptr);
  if (first_pressed == 0) first_pressed = now;
  if (now - first_pressed > 1) _exit(kInterruptedStatus);
}

}  // namespace

void catch_ctrl_c() {
  struct sigaction action = {};
  action.sa_handler = on_ctrl_c;
  sigaction(SIGINT, &action, nullptr);
  set_interrupt_check(ctrl_c_pressed);
}

bool ctrl_c_pressed() { return first_pressed != 0; }

}  // namespace burnish::cli
