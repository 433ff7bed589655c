#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace burnish::training {

/// As the shell's, but * also crosses slashes. A name matches itself, whatever characters it has.
bool matches(const std::string& glob, const std::string& name);
bool matches_any(const std::vector<std::string>& globs, const std::string& name);

/// Throws Error, naming the option that the glob came from, unless it matches one of the weights.
void require_match(const std::string& glob, const std::vector<std::string>& weights, std::string_view option);

}  // namespace burnish::training
