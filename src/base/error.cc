#include "base/error.h"

#include <atomic>
#include <cstdio>

#include "burnish/compute.h"

namespace burnish {
namespace {

std::atomic<bool (*)()> interrupt_check = nullptr;
std::atomic<void (*)(const std::string&)> warning_handler = nullptr;

}  // namespace

void set_interrupt_check(bool (*check)()) { interrupt_check = check; }

void set_warning_handler(void (*handler)(const std::string&)) { warning_handler = handler; }

void warn(const std::string& message) {
  if (const auto handler = warning_handler.load()) return handler(message);
  std::fprintf(stderr, "warning: %s\n", message.c_str());
}

bool interrupt_requested() {
  const auto check = interrupt_check.load();
  return check != nullptr && check();
}

void poll_interrupt() {
  if (interrupt_requested()) throw Interrupted();
}

}  // namespace burnish
