#include "engine/feeds.h"

#include <algorithm>

#include "base/error.h"
#include "base/shape.h"

namespace burnish::engine {
namespace {

std::string declared_shape(const TensorInfo& input) {
  std::string text;
  for (size_t axis = 0; axis < input.shape.size(); ++axis) {
    const std::string& name = input.dimension_names[axis];
    text += axis > 0 ? ", " : "";
    text += input.shape[axis] >= 0 ? std::to_string(input.shape[axis]) : name.empty() ? "any" : name;
  }
  return "[" + text + "]";
}

void check_feed(const TensorInfo& input, const Tensor& feed) {
  if (feed.dtype() != input.dtype) {
    fail("input \"{}\" is {}, but the model takes {}; convert it", input.name, name_of(feed.dtype()),
         name_of(input.dtype));
  }
  const auto fits = [](int64_t declared, int64_t given) { return declared < 0 || declared == given; };
  if (input.has_shape && !std::ranges::equal(input.shape, feed.shape(), fits)) {
    fail("input \"{}\" has the shape {}, but the model takes {}; reshape or resize it", input.name,
         to_string(feed.shape()), declared_shape(input));
  }
}

}  // namespace

void check_feeds(const std::vector<TensorInfo>& inputs, const TensorMap& feeds) {
  for (const auto& [name, feed] : feeds) {
    require(static_cast<bool>(feed), "input \"{}\" is an absent tensor; give it elements", name);
    const auto input = std::ranges::find(inputs, name, &TensorInfo::name);
    if (input == inputs.end()) fail("the model has no input \"{}\"; its inputs are {}", name, quoted_names(inputs));
    check_feed(*input, feed);
  }
  for (const TensorInfo& input : inputs) {
    if (!feeds.contains(input.name))
      fail("input \"{}\" is missing; the model needs {}", input.name, quoted_names(inputs));
  }
}

}  // namespace burnish::engine
