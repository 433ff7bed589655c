#pragma once

#include <string>

namespace burnish::data {

/// What two spellings of one name share: they may differ in letter case, and in how their accents are stored.
/// A name that is not UTF-8 stays as it is.
std::string folded_name(const std::string& name);

}  // namespace burnish::data
