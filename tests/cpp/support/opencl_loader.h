#pragma once

#include <dlfcn.h>

namespace burnish::testing {

/// Calls a function of the system's OpenCL loader, from a test's stand-in for it.
template <typename Result, typename... Arguments>
Result hand_on(const char* name, Arguments... arguments) {
  static void* const loader = dlopen("libOpenCL.so.1", RTLD_NOW);
  return reinterpret_cast<Result (*)(Arguments...)>(dlsym(loader, name))(arguments...);
}

}  // namespace burnish::testing
