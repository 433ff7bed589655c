#include "data/text/encodings.h"

#include <algorithm>

namespace burnish::data {

void Encodings::add(const Encoding& encoding) {
  if (std::ranges::any_of(encoding.type_ids, [](int32_t type) { return type != 0; })) {
    type_ids_.resize(ids_.size());
    type_ids_.insert(type_ids_.end(), encoding.type_ids.begin(), encoding.type_ids.end());
  }
  ids_.insert(ids_.end(), encoding.ids.begin(), encoding.ids.end());
  starts_.push_back(ids_.size());
  longest_ = std::max(longest_, std::ssize(encoding.ids));
}

Encoding Encodings::at(size_t text) const {
  const auto first = static_cast<ptrdiff_t>(starts_[text]), end = first + length(text);
  Encoding encoding{{ids_.begin() + first, ids_.begin() + end}, std::vector<int32_t>(length(text))};
  if (end <= std::ssize(type_ids_))
    std::copy(type_ids_.begin() + first, type_ids_.begin() + end, encoding.type_ids.begin());
  return encoding;
}

}  // namespace burnish::data
