// From the names of folders to a model's classes.
#pragma once

#include <string>
#include <vector>

#include "recipe/samples.h"

namespace burnish::recipe {

/// The classes that a model's output has, for matching folders to them.
struct KnownClasses {
  /// Empty if they have no names.
  std::vector<std::string> labels;
  /// -1 if it is not known.
  int64_t count = -1;
};

/// Target i becomes new_index[i].
void renumber_classes(Samples& samples, const std::vector<int64_t>& new_index, std::vector<std::string> new_names);

/// Renumbers class folders by name, or else by number. `whose` says in messages where the classes come from.
void match_classes(Feed& feed, const KnownClasses& classes, const char* whose, const Job& job);

}  // namespace burnish::recipe
