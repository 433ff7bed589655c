#pragma once

#include <string>
#include <vector>

#include "burnish/model.h"

namespace burnish::engine {

/// Throws Error unless there is one feed for each input, of its type and shape, and no other.
void check_feeds(const std::vector<TensorInfo>& inputs, const TensorMap& feeds);

/// For messages.
template <typename Named>
std::string quoted_names(const std::vector<Named>& items) {
  std::string text;
  for (const Named& item : items) text += (text.empty() ? "\"" : ", \"") + item.name + '"';
  return text.empty() ? "none" : text;
}

}  // namespace burnish::engine
