// What the tasks with classes say alike of their names.
#pragma once

#include <string>
#include <vector>

#include "api/run_context.h"
#include "base/error.h"
#include "base/wording.h"

namespace burnish::tasks {

/// A class that the labels lack is called by its index.
inline std::string label_of(int64_t index, const std::vector<std::string>& labels) {
  return index < std::ssize(labels) ? labels[index] : std::to_string(index);
}

/// The same for all of `classes`.
inline std::vector<std::string> completed_labels(std::vector<std::string> labels, int64_t classes) {
  while (std::ssize(labels) < classes) labels.push_back(std::to_string(labels.size()));
  return labels;
}

inline void require_label_for_each(const std::vector<std::string>& labels, int64_t classes) {
  require(std::ssize(labels) == classes,
          "there are {}, but the model has {}; give one name for each, in the order of its outputs",
          counted(std::ssize(labels), "label"), counted(classes, "class"));
}

inline void note_assumed_order(const std::vector<std::string>& names, const RunContext& context) {
  context.note("The model's classes have no names, so they are taken to be the data's, in this order: " +
               listed(names, 10));
}

}  // namespace burnish::tasks
