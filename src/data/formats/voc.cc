// Pascal VOC's XML files. pugixml expands none of a document's own entities.
#include <algorithm>
#include <map>
#include <pugixml.hpp>

#include "base/error.h"
#include "base/text.h"
#include "data/formats/annotations.h"
#include "data/formats/cells.h"
#include "data/formats/text_lines.h"

namespace burnish::data {
namespace {

std::optional<Box> voc_box(const pugi::xml_node& corners) {
  const auto at = [&](const char* name) { return parse_coordinate(corners.child_value(name)); };
  const std::optional<float> left = at("xmin"), top = at("ymin"), right = at("xmax"), bottom = at("ymax");
  return left && top && right && bottom ? std::optional(Box{*left, *top, *right, *bottom}) : std::nullopt;
}

/// Classes are numbered as they come up. Throws Error for a file that cannot be used at all.
void read_voc_file(AnnotatedPhoto& photo, const FileTree& tree, std::map<std::string, int>& classes,
                   Annotations& result) {
  const std::string& file = photo.annotation_file;
  const std::string text = read_text(file, tree);
  if (trimmed(text).empty()) return;
  int64_t line = 1, counted_to = 0;
  const auto line_at = [&](int64_t offset) {
    for (; counted_to < std::min<int64_t>(offset, text.size()); ++counted_to) line += text[counted_to] == '\n' ? 1 : 0;
    return line;
  };
  pugi::xml_document document;
  const pugi::xml_parse_result parsed = document.load_buffer(text.data(), text.size());
  if (!parsed) fail("{}, line {}: {}", file, line_at(parsed.offset), lower_case(parsed.description()));
  const pugi::xml_node root = document.child("annotation");
  require(!root.empty(), "{}: it has no <annotation>", file);
  const auto side = [&](const char* name) { return root.child("size").child(name).text().as_int(); };
  photo.recorded_size = {side("height"), side("width")};
  for (const pugi::xml_node& node : root.children("object")) {
    const std::string name(trimmed(node.child_value("name")));
    const std::optional<Box> box = voc_box(node.child("bndbox"));
    if (name.empty() || !box) {
      result.skip_object(file, line_at(node.offset_debug()),
                         box ? "it has no name" : "it has no <bndbox> of four numbers");
      continue;
    }
    photo.objects.push_back({
        .box = *box,
        .class_index = classes.emplace(name, classes.size()).first->second,
        .is_difficult = is_one_of(lower_case(trimmed(node.child_value("difficult"))), {"1", "true"}),
        .place = line_at(node.offset_debug()),
    });
  }
}

}  // namespace

Content voc_content(const std::filesystem::path& file, const FileTree& tree) {
  return contains(read_text(file, tree), "</annotation>") ? Content::Boxes : Content::Other;
}

Annotations read_voc(const AnnotatedFiles& files, const FileTree& tree) {
  Annotations result;
  std::map<std::string, int> classes;
  for (const auto& [path, file] : files.objects.pairs) {
    poll_interrupt();
    try {
      AnnotatedPhoto photo{path, file};
      if (!file.empty()) read_voc_file(photo, tree, classes, result);
      result.photos.push_back(std::move(photo));
    } catch (const Error& error) {
      result.skipped_photos.add("{}", error.what());
    }
  }
  std::vector<int32_t> sorted_index(classes.size());
  for (const auto& [name, index] : classes) {
    sorted_index[index] = result.class_names.size();
    result.class_names.push_back(name);
  }
  for (AnnotatedPhoto& photo : result.photos) {
    for (Object& object : photo.objects) object.class_index = sorted_index[object.class_index];
  }
  return result;
}

}  // namespace burnish::data
