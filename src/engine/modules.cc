#include "engine/modules.h"

#include <dlfcn.h>

#include <filesystem>

#include "base/error.h"

namespace burnish::engine {
namespace {

// Found at start-up, since the loader may have been given a path relative to the working folder of that time.
const std::filesystem::path library_folder = [] {
  Dl_info library{};
  dladdr(&library_folder, &library);
  std::error_code ignored;
  return std::filesystem::absolute(library.dli_fname, ignored).parent_path();
}();

}  // namespace

void* load_module(const std::string& module, const char* function, const std::string& remedy) {
  const std::filesystem::path path = library_folder / ("libburnish_" + module + ".so");
  void* handle = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* entry = handle != nullptr ? dlsym(handle, function) : nullptr;
  if (entry == nullptr) fail("cannot load the {} module ({}); {}", module, dlerror(), remedy);
  return entry;
}

}  // namespace burnish::engine
