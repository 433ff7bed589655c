// An alias shares its anchor's node, and nothing here goes down by recursion, so none expands.
#include "data/layouts/data_yaml.h"

#include <yaml-cpp/depthguard.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <set>
#include <unordered_set>

#include "base/error.h"
#include "base/text.h"
#include "data/formats/legend.h"
#include "data/formats/photo_finder.h"
#include "data/formats/text_lines.h"

namespace burnish::data {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMostYamlMegabytes = 4;
/// An alias repeats a text for the price of two letters.
constexpr size_t kLongestYamlText = 4096;

std::string yaml_text(const YAML::Node& node, const fs::path& file) {
  if (node.IsMap() || node.IsSequence() || node.Scalar().size() > kLongestYamlText) {
    fail("{}, line {}: a name or a path is expected here; write one, of up to {} bytes", file.string(),
         node.Mark().line + 1, kLongestYamlText);
  }
  return node.Scalar();
}

std::vector<std::string> yaml_names(const YAML::Node& names, const fs::path& file, const FileTree& tree) {
  if (names.IsScalar()) {
    const fs::path legend = file.parent_path() / fs::path(with_slashes(names.Scalar())).filename();
    require(tree.is_file(legend), "{}, line {}: the names are no list; write them as [cat, dog]", file.string(),
            names.Mark().line + 1);
    return read_legend(legend, tree).names();
  }
  Legend legend;
  std::set<int> values;
  for (const auto& item : names) {
    const int value = names.IsMap() ? item.first.as<int>(-1) : static_cast<int>(values.size());
    if (value < 0 || value >= kMaxAnnotatedClasses || !values.insert(value).second) {
      fail("{}, line {}: the classes are not numbered; give each its own number, from 0 to {}", file.string(),
           (names.IsMap() ? item.first : names).Mark().line + 1, kMaxAnnotatedClasses - 1);
    }
    const std::string name = yaml_text(names.IsMap() ? item.second : YAML::Node(item), file);
    legend.entries.push_back({name.empty() ? std::to_string(value) : name, value});
  }
  return legend.names();
}

DataYaml parse_data_yaml(const fs::path& file, const FileTree& tree) {
  std::string text = read_text(file, tree, kMostYamlMegabytes);
  // yaml-cpp takes no lone CR for the end of a line.
  if (!contains(text, "\n")) std::ranges::replace(text, '\r', '\n');
  const YAML::Node document = YAML::Load(text);
  DataYaml yaml{file};
  // Of a key that repeats, only the last value is read: each could be an alias of a long list.
  YAML::Node names, class_count, root;
  std::map<PartName, YAML::Node> parts;
  for (const auto& item : document.IsMap() ? document : YAML::Node()) {
    if (item.second.IsNull() || item.first.Scalar().size() > kLongestYamlText) continue;
    const std::string key = lower_case(item.first.Scalar());
    require(key != "<<", "{}, line {}: keys cannot be merged in with <<; write them out", file.native(),
            item.first.Mark().line + 1);
    if (key == "names") names.reset(item.second);
    if (key == "nc") class_count.reset(item.second);
    if (key == "path") root.reset(item.second);
    if (key == "kpt_shape") yaml.has_keypoints = true;
    if (const std::optional<PartName> part = part_named(key); part && !item.second.IsMap())
      parts[*part].reset(item.second);
  }
  yaml.names = yaml_names(names, file, tree);
  yaml.root = yaml_text(root, file);
  for (const auto& [part, paths] : parts) {
    if (paths.IsScalar()) yaml.entries[part] = {yaml_text(paths, file)};
    if (!paths.IsSequence()) continue;
    require(paths.size() <= 4096, "{}, line {}: there are over 4,096 paths; list the photos in a .txt file",
            file.native(), paths.Mark().line + 1);
    std::vector<std::string>& entries = yaml.entries[part];
    for (const YAML::Node& entry : paths) entries.push_back(yaml_text(entry, file));
  }
  const int count = class_count.as<int>(-1);
  require(yaml.names.empty() || count < 0 || count == std::ssize(yaml.names),
          "{} has nc: {}, but {} names; mend the one that is wrong", file.string(), count, yaml.names.size());
  require(!yaml.names.empty() || !yaml.entries.empty(), "{} describes no data set; give it train, val and names",
          file.string());
  return yaml;
}

/// Tries the whole path, and then ever less of its start, from each of the folders. What names a part is not dropped.
std::optional<fs::path> locate(const fs::path& written, const std::vector<fs::path>& folders,
                               FunctionRef<bool(const fs::path&)> exists) {
  if (written.is_absolute() && exists(written)) return written;
  const fs::path relative = written.relative_path().lexically_normal();
  std::vector<fs::path> names(relative.begin(), relative.end());
  std::erase_if(names, [](const fs::path& name) { return name.empty() || name == "." || name == ".."; });
  if (names.empty()) return (folders[0] / written).lexically_normal();
  // Each try spells the path anew.
  constexpr size_t kMostNames = 64;
  for (size_t first = 0; first < names.size() && names.size() <= kMostNames; ++first) {
    fs::path rest;
    for (size_t i = first; i < names.size(); ++i) rest /= names[i];
    // Roboflow writes ../train for the folder beside the file, so that comes before the path as it is written.
    for (const fs::path& folder : folders) {
      if (exists(folder / rest)) return folder / rest;
    }
    const fs::path as_written = (folders[0] / written).lexically_normal();
    if (first == 0 && exists(as_written)) return as_written;
    const auto names_part = [](const fs::path& name) { return part_of_layout(name).has_value(); };
    if (names_part(names[first]) && std::none_of(names.begin() + first + 1, names.end(), names_part)) break;
  }
  return std::nullopt;
}

/// Under "labels" in place of the last "images", or else beside the photo.
std::string label_file(const fs::path& photo, const FileTree& tree) {
  const std::string beside = fs::path(photo).replace_extension(".txt");
  const size_t images = lower_case(photo.parent_path().string()).rfind("images");
  for (const char* word : {"labels", "Labels"}) {
    if (images == std::string::npos) break;
    const std::string file = std::string(beside).replace(images, 6, word);
    if (tree.is_file(file)) return file;
  }
  return tree.is_file(beside) ? beside : "";
}

}  // namespace

bool is_yaml(const fs::path& file) { return has_ending(file, ".yaml") || has_ending(file, ".yml"); }

DataYaml read_data_yaml(const fs::path& file, const FileTree& tree) {
  try {
    return parse_data_yaml(file, tree);
  } catch (const YAML::DeepRecursion& error) {
    fail("{}, line {}: it is nested too deep; mend the YAML", file.string(), error.mark.line + 1);
  } catch (const YAML::Exception& error) {
    fail("{}, line {}: {}; mend the YAML", file.string(), error.mark.line + 1, error.msg);
  }
}

std::optional<DataYaml> find_data_yaml(const std::vector<fs::path>& files, const FileTree& tree) {
  std::vector<DataYaml> found;
  for (const fs::path& file : files) {
    if (!is_yaml(file) || !tree.is_file(file)) continue;
    const bool is_meant = lower_case(file.stem().string()) == "data";
    try {
      const std::string text = read_text(file, tree, kMostYamlMegabytes);
      if (!contains(text, "names") && !contains(text, "nc:")) continue;
      if (is_meant) return read_data_yaml(file, tree);
      found.push_back(read_data_yaml(file, tree));
    } catch (const Error&) {
      if (is_meant) throw;
      continue;
    }
    if (found.back().names.empty()) found.pop_back();
  }
  for (const DataYaml& other : found) {
    require(other.names == found[0].names, "{} and {} name other classes; pass one of them as the data",
            found[0].file.string(), other.file.string());
  }
  return found.empty() ? std::nullopt : std::optional(found[0]);
}

Selection select_described(const std::vector<std::string>& entries, const DataYaml& yaml, const FileTree& tree) {
  const auto is_file = [&](const fs::path& path) { return tree.is_file(path); };
  const auto exists = [&](const fs::path& path) {
    try {
      if (is_file(path)) return true;
      const Listing listing = tree.list(path);
      return !listing.files.empty() || !listing.folders.empty();
    } catch (const Error&) {
      return false;
    }
  };
  const fs::path folder = yaml.file.parent_path();
  Selection selection;
  std::unordered_set<std::string> seen, seen_entries;
  const auto add = [&](const fs::path& photo) {
    if (seen.insert(photo.native()).second) selection.pairs.push_back({photo, label_file(photo, tree)});
  };
  for (const std::string& entry : entries) {
    if (!seen_entries.insert(entry).second) continue;
    const fs::path written = fs::path(with_slashes(yaml.root)) / with_slashes(entry);
    const std::optional<fs::path> place = locate(written, {folder}, exists);
    if (!place) return {};
    if (selection.place.empty()) selection.place = *place;
    if (!is_file(*place)) {
      const std::vector<Shelf> shelves = survey(*place, tree, true);
      for (const ShelvedFile& photo : images_on(shelves).photos) add(*photo.path);
      continue;
    }
    for (TextLines lines(read_text(*place, tree)); const std::optional<TextLine> line = lines.next();) {
      if (const auto photo = locate(with_slashes(std::string(line->text)), {place->parent_path(), folder}, is_file)) {
        add(*photo);
      } else {
        selection.missing_photos.add("{}, line {}: there is no photo {}", place->native(), line->number, line->text);
      }
    }
  }
  return selection;
}

}  // namespace burnish::data
