#include "data/annotated/alignment.h"

#include <algorithm>
#include <cmath>

namespace burnish::data {
namespace {

Box scaled_box(const Box& box, float across, float down) {
  return {box.left * across, box.top * down, box.right * across, box.bottom * down};
}

Box upright_box(Box box, Frame frame, Size photo) {
  const float height = frame.size.height, width = frame.size.width;
  if (reverses_columns(frame.orientation)) box = {width - box.right, box.top, width - box.left, box.bottom};
  if (reverses_rows(frame.orientation)) box = {box.left, height - box.bottom, box.right, height - box.top};
  if (swaps_axes(frame.orientation)) box = {box.top, box.left, box.bottom, box.right};
  const Size upright = upright_size(frame.size, frame.orientation);
  return scaled_box(box, static_cast<double>(photo.width) / upright.width,
                    static_cast<double>(photo.height) / upright.height);
}

Box bounds_of(const Object& object) { return object.outline ? object.outline->bounds() : object.box; }

/// Drawing takes time and memory for each column of pixels that an edge crosses, and a few numbers can make millions.
bool is_too_tangled(const Outline& outline, Size frame) {
  constexpr double kMostCrossings = 1 << 24;
  double crossings = 0;
  for (const std::vector<float>& polygon : outline.polygons) {
    const auto x = [&](size_t i) { return std::clamp<double>(polygon[i % polygon.size()], 0, frame.width); };
    for (size_t i = 0; i < polygon.size(); i += 2) crossings += std::abs(x(i + 2) - x(i));
  }
  return crossings > kMostCrossings;
}

/// Null if it has none.
const char* fault_of(const Object& object, Size frame, Wanted wanted) {
  if (wanted == Wanted::Outlines) {
    if (!object.outline || object.outline->empty()) return "it has no outline";
    if (!object.outline->runs.empty() && object.outline->runs_size != frame)
      return "its run lengths are for another size";
    if (is_too_tangled(*object.outline, frame)) return "its edges cross over 16 million columns of pixels in all";
  }
  const Box box = bounds_of(object);
  if (!box.has_area()) return "it has no area";
  const bool is_outside = box.right <= 0 || box.bottom <= 0 || box.left >= frame.width || box.top >= frame.height;
  return is_outside ? "it lies outside the photo" : nullptr;
}

}  // namespace

bool have_same_aspect(Size a, Size b) {
  const double one = static_cast<double>(a.width) * b.height, other = static_cast<double>(b.width) * a.height;
  return std::abs(one - other) <= std::max({a.width, a.height, b.width, b.height});
}

Frame frame_of_objects(const AnnotatedPhoto& annotated, Size photo, int orientation) {
  const Size recorded = annotated.recorded_size;
  if (recorded == photo || recorded.height <= 0 || recorded.width <= 0 || recorded.height > kMaxPixels / recorded.width)
    return {photo};
  if (upright_size(recorded, orientation) == photo) return {recorded, orientation};
  // Some tools record one size for all photos, and then the objects do not keep to it.
  const auto fits = [&](const Object& object) {
    const Box box = bounds_of(object);
    return box.right <= 1.05 * recorded.width && box.bottom <= 1.05 * recorded.height;
  };
  return {have_same_aspect(recorded, photo) && std::ranges::all_of(annotated.objects, fits) ? recorded : photo};
}

Frame frame_of_mask(Frame stored, Size photo, int orientation) {
  const bool is_as_stored = stored.orientation == kUpright && !have_same_aspect(stored.size, photo) &&
                            have_same_aspect(upright_size(stored.size, orientation), photo);
  return is_as_stored ? Frame{stored.size, orientation} : stored;
}

void align_objects(AnnotatedPhoto& annotated, Frame frame, Size photo, Wanted wanted, Annotations& annotations) {
  std::vector<Object> kept;
  kept.reserve(annotated.objects.size());
  for (Object& object : annotated.objects) {
    if (annotations.is_relative) object.box = scaled_box(object.box, photo.width, photo.height);
    if (annotations.is_relative && object.outline) {
      std::vector<float>& polygon = object.outline->polygons[0];
      for (size_t i = 0; i < polygon.size(); ++i) polygon[i] *= i % 2 == 0 ? photo.width : photo.height;
    }
    if (const char* fault = fault_of(object, frame.size, wanted)) {
      annotations.skip_object(annotated.annotation_file, object.place, fault);
      continue;
    }
    object.box = upright_box(bounds_of(object), frame, photo);
    kept.push_back(std::move(object));
  }
  annotated.objects = std::move(kept);
}

}  // namespace burnish::data
