// YOLO's label files: a line for each object, with its class and then a box or a polygon, in shares of the photo's
// size.
#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "data/formats/annotations.h"
#include "data/formats/legend.h"
#include "data/formats/text_lines.h"

namespace burnish::data {
namespace {

/// The class and a box; a sixth number is a confidence or a track.
constexpr size_t kYoloBoxFields = 5;
constexpr size_t kLeastYoloPolygonFields = 7;

/// Empty unless all fields are numbers.
std::vector<float> yolo_numbers(std::string_view line) {
  line = line.substr(0, line.find('#'));
  // Commas separate the fields where nothing else does.
  std::vector<std::string_view> fields = fields_of(line, " \t;\"");
  if (fields.size() < kYoloBoxFields || fields[0].ends_with(',')) fields = fields_of(line, " \t;\",");
  std::vector<float> numbers;
  for (const std::string_view field : fields) {
    const std::optional<double> number = parse_coordinate(field);
    if (!number) return {};
    numbers.push_back(*number);
  }
  return numbers;
}

/// Throws Error with the cause alone.
Object yolo_object(std::vector<float> numbers, size_t classes, bool has_keypoints, Wanted wanted) {
  require(numbers.size() >= kYoloBoxFields, "it is no class number followed by a box or a polygon");
  const float index = numbers[0];
  require(index >= 0 && index == std::floor(index) && index < (classes > 0 ? classes : kMaxAnnotatedClasses),
          "there is no class {}", index);
  const bool is_polygon = numbers.size() >= kLeastYoloPolygonFields && !has_keypoints;
  require(!is_polygon || numbers.size() % 2 == 1, "the polygon has an odd count of coordinates");
  if (!is_polygon) numbers.resize(kYoloBoxFields);
  numbers.erase(numbers.begin());
  require(std::ranges::max(numbers) < 2, "the coordinates are no shares of the photo's size, from 0 to 1");
  Object object{.class_index = static_cast<int32_t>(index)};
  if (is_polygon) {
    Outline outline{{std::move(numbers)}};
    object.box = outline.bounds();
    if (wanted == Wanted::Outlines) object.outline = std::make_shared<Outline>(std::move(outline));
  } else {
    const float x = numbers[0], y = numbers[1], width = numbers[2], height = numbers[3];
    object.box = {x - width / 2, y - height / 2, x + width / 2, y + height / 2};
  }
  return object;
}

}  // namespace

Content yolo_content(const std::filesystem::path& file, const FileTree& tree) {
  Content content = Content::Other;
  for (TextLines lines(read_text(file, tree)); const std::optional<TextLine> line = lines.next();) {
    const size_t count = yolo_numbers(line->text).size();
    if (count >= kLeastYoloPolygonFields && count % 2 == 1) return Content::Outlines;
    if (count >= kYoloBoxFields) content = Content::Boxes;
  }
  return content;
}

Annotations read_yolo(const AnnotatedFiles& files, const FileTree& tree, Wanted wanted) {
  Annotations result{.class_names = files.class_names, .is_relative = true};
  for (const std::filesystem::path& legend : files.legends) {
    if (result.class_names.empty()) result.class_names = read_legend(legend, tree).names();
  }
  for (const auto& [path, file] : files.objects.pairs) {
    poll_interrupt();
    std::string text;
    try {
      if (!file.empty()) text = read_text(file, tree);
    } catch (const Error& error) {
      result.skipped_photos.add("{}", error.what());
      continue;
    }
    AnnotatedPhoto& photo = result.photos.emplace_back(AnnotatedPhoto{path, file});
    for (TextLines lines(std::move(text)); const std::optional<TextLine> line = lines.next();) {
      if (line->text.starts_with('#')) continue;
      try {
        photo.objects.push_back(
            yolo_object(yolo_numbers(line->text), result.class_names.size(), files.has_keypoints, wanted));
        photo.objects.back().place = line->number;
      } catch (const Error& error) {
        result.skip_object(file, line->number, error.what());
      }
    }
  }
  return result;
}

}  // namespace burnish::data
