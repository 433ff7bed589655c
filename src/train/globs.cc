#include "train/globs.h"

#include <fnmatch.h>

#include <algorithm>

#include "base/error.h"

namespace burnish::training {

bool matches(const std::string& glob, const std::string& name) {
  return glob == name || fnmatch(glob.c_str(), name.c_str(), FNM_NOESCAPE) == 0;
}

bool matches_any(const std::vector<std::string>& globs, const std::string& name) {
  return std::any_of(globs.begin(), globs.end(), [&](const std::string& glob) { return matches(glob, name); });
}

void require_match(const std::string& glob, const std::vector<std::string>& weights, std::string_view option) {
  if (std::any_of(weights.begin(), weights.end(), [&](const std::string& name) { return matches(glob, name); })) return;
  require(!weights.empty(), "{} names \"{}\", but the model has no weights; leave it out", option, glob);
  fail("{} names \"{}\", which matches no weight; `burnish inspect` lists their names, such as \"{}\"", option, glob,
       weights.front());
}

}  // namespace burnish::training
