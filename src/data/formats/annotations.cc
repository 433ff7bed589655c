#include "data/formats/annotations.h"

#include <algorithm>
#include <cmath>

namespace burnish::data {

Box Outline::bounds() const {
  Box box{INFINITY, INFINITY, -INFINITY, -INFINITY};
  const auto include = [&](float x, float y) {
    box = {std::min(box.left, x), std::min(box.top, y), std::max(box.right, x), std::max(box.bottom, y)};
  };
  for (const std::vector<float>& polygon : polygons) {
    for (size_t i = 0; i < polygon.size(); i += 2) include(polygon[i], polygon[i + 1]);
  }
  const int64_t height = runs_size.height;
  int64_t first = 0;
  for (size_t i = 0; i < runs.size(); first += runs[i++]) {
    if (i % 2 == 0 || runs[i] == 0) continue;
    const int64_t last = first + runs[i] - 1, left = first / height, right = last / height;
    include(left, left == right ? first % height : 0);
    include(right + 1, left == right ? last % height + 1 : height);
  }
  return box.has_area() ? box : Box();
}

void Annotations::skip_object(const std::string& file, int64_t place, std::string_view cause) {
  skipped_objects.add("{}, {} {}: {}", file, place_noun, place, cause);
}

}  // namespace burnish::data
