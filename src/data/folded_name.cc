#include "data/folded_name.h"

#include <utf8proc.h>

#include <algorithm>
#include <cstdlib>
#include <memory>

#include "base/text.h"

namespace burnish::data {

std::string folded_name(const std::string& name) {
  // Each text of a table is folded, and the library is slow.
  if (std::ranges::all_of(name, [](char byte) { return (byte & 0x80) == 0; })) return lower_case(name);
  const std::unique_ptr<utf8proc_uint8_t, decltype(&std::free)> folded(
      utf8proc_NFKC_Casefold(reinterpret_cast<const utf8proc_uint8_t*>(name.c_str())), std::free);
  return folded ? reinterpret_cast<const char*>(folded.get()) : name;
}

}  // namespace burnish::data
