// What lies behind a TopK or a suppression at the end of a detector's graph.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "edit/scope.h"
#include "edit/trace.h"

namespace burnish::edit {

struct Selection {
  /// The last values with an entry for every candidate: boxes and scores, or one with both. None if they are not found.
  std::vector<std::string> dense;
  /// Present if there is a suppression.
  std::optional<double> overlap_limit;
  double least_score = 0;
};

/// Nothing if the graph selects nothing after its last layers.
std::optional<Selection> find_selection(const Scope& scope, const Trace& trace);

}  // namespace burnish::edit
