#include "data/folded_name.h"

#include <utf8proc.h>

#include <cstdlib>
#include <memory>

namespace burnish::data {

std::string folded_name(const std::string& name) {
  const std::unique_ptr<utf8proc_uint8_t, decltype(&std::free)> folded(
      utf8proc_NFKC_Casefold(reinterpret_cast<const utf8proc_uint8_t*>(name.c_str())), std::free);
  return folded ? reinterpret_cast<const char*>(folded.get()) : name;
}

}  // namespace burnish::data
