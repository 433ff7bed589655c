// COCO's JSON. A file may have hundreds of megabytes, so it is read as a stream, one record at a time.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <map>
#include <nlohmann/json.hpp>
#include <numeric>
#include <set>
#include <unordered_map>

#include "base/error.h"
#include "base/text.h"
#include "data/formats/annotations.h"
#include "data/formats/photo_finder.h"
#include "data/formats/text_lines.h"

namespace burnish::data {
namespace {

/// An image, a category or an annotation. Ids may be numbers or texts.
struct CocoRecord {
  std::string id, image_id, category_id, name, url, supercategory;
  Size size;
  bool is_crowd = false;
  std::vector<double> box, runs, runs_size;
  std::vector<std::vector<float>> polygons;
  std::string packed_runs;
};

/// Each length is five bits a character, the lowest first. From the fourth on, it is added to the last but one.
std::vector<double> unpacked_runs(std::string_view text) {
  std::vector<double> runs;
  int64_t value = 0;
  int bits = 0;
  for (const char character : text) {
    const int code = character - '0';
    require(code >= 0 && code < 64 && bits < 40, "its run lengths are damaged");
    value |= int64_t{code & 0x1f} << bits;
    bits += 5;
    if ((code & 0x20) != 0) continue;
    if ((code & 0x10) != 0) value -= int64_t{1} << bits;
    runs.push_back(value + (runs.size() > 2 ? runs[runs.size() - 2] : 0));
    value = bits = 0;
  }
  return runs;
}

bool is_coordinate(double value) { return std::abs(value) < 1e8; }

/// Throws Error with the cause alone.
Outline coco_outline(CocoRecord& record) {
  Outline outline;
  for (const std::vector<float>& polygon : record.polygons) {
    require(polygon.size() % 2 == 0 && std::ranges::all_of(polygon, is_coordinate), "its polygon is damaged");
    if (polygon.size() >= 6) outline.polygons.push_back(polygon);
  }
  if (!record.packed_runs.empty()) record.runs = unpacked_runs(record.packed_runs);
  if (record.runs.empty()) return outline;
  const std::vector<double>& size = record.runs_size;
  const auto is_count = [](double value) { return value >= 0 && value <= kMaxPixels && value == std::floor(value); };
  require(size.size() == 2 && std::ranges::all_of(size, is_count) && std::ranges::all_of(record.runs, is_count) &&
              std::accumulate(record.runs.begin(), record.runs.end(), 0.0) == size[0] * size[1],
          "its run lengths do not add up to their size");
  outline.runs.assign(record.runs.begin(), record.runs.end());
  outline.runs_size = {std::llround(size[0]), std::llround(size[1])};
  return outline;
}

/// Some files give only a photo's `coco_url`, which ends as its path does. Nothing is fetched.
std::string folder_and_file_of(const std::filesystem::path& url) {
  return url.parent_path().filename() / url.filename();
}

/// Gathers the records, which may come in any order.
class CocoContents {
 public:
  CocoContents(std::filesystem::path file, Wanted wanted) : file_(std::move(file)), wanted_(wanted) {
    result_.place_noun = "annotation";
  }

  void add_image(const CocoRecord& record) {
    AnnotatedPhoto& photo = photo_with(record.id);
    const std::string name = record.name.empty() ? folder_and_file_of(record.url) : record.name;
    require(!name.empty(), "{}: image {} has no file_name; give each one", file_.native(), record.id);
    require(photo.path.empty() || photo.path == name, "{}: {} and {} have the same id; give each image its own",
            file_.native(), photo.path, name);
    photo.path = name;
    photo.recorded_size = record.size;
  }

  void add_category(const CocoRecord& record) {
    Category& category = categories_[category_with(record.id)];
    const std::string& name = record.name.empty() ? record.id : record.name;
    require(category.name.empty() || category.name == name,
            "{}: the categories \"{}\" and \"{}\" have the same id; give each its own", file_.native(), category.name,
            name);
    category.name = name;
    category.parent = record.supercategory;
  }

  void add_annotation(CocoRecord& record) {
    if (++annotations_ % 4096 == 0) poll_interrupt();
    Object object{.class_index = category_with(record.category_id), .is_crowd = record.is_crowd};
    categories_[object.class_index].is_used = true;
    object.place = std::strtoll(record.id.c_str(), nullptr, 10);
    if (std::to_string(object.place) != record.id) object.place = annotations_;
    try {
      const std::vector<double>& box = record.box;
      if (wanted_ == Wanted::Outlines) {
        object.outline = std::make_shared<Outline>(coco_outline(record));
      } else if (box.empty()) {
        object.box = coco_outline(record).bounds();
      } else {
        require(box.size() == 4 && std::ranges::all_of(box, is_coordinate), "its bbox is not four numbers");
        const auto side = [](double value) { return static_cast<float>(value); };
        object.box = {side(box[0]), side(box[1]), side(box[0] + box[2]), side(box[1] + box[3])};
      }
      photo_with(record.image_id).objects.push_back(std::move(object));
    } catch (const Error& error) {
      result_.skip_object(file_, object.place, error.what());
    }
  }

  Annotations finish(const AnnotatedFiles& files, const FileTree& tree) && {
    const std::vector<int32_t> class_of = name_classes();
    const PhotoFinder finder(files.photos);
    const std::filesystem::path folder = file_.parent_path();
    for (AnnotatedPhoto& photo : photos_) {
      poll_interrupt();
      std::erase_if(photo.objects, [&](const Object& object) {
        const bool is_unknown = photo.path.empty() || class_of[object.class_index] < 0;
        if (is_unknown) {
          result_.skip_object(file_, object.place,
                              photo.path.empty() ? "its image_id is no image's" : "its category_id is no category's");
        }
        return is_unknown;
      });
      for (Object& object : photo.objects) object.class_index = class_of[object.class_index];
      if (photo.path.empty()) continue;
      photo.annotation_file = file_;
      const std::string name = with_slashes(photo.path);
      if (const std::filesystem::path beside = folder / name; tree.is_file(beside)) {
        photo.path = beside;
      } else if (const std::optional<size_t> found = finder.find(name)) {
        photo.path = files.photos[*found];
      } else if (const auto above = folder.parent_path() / name; contains(name, "/") && tree.is_file(above)) {
        // Named with its folder, a photo may lie among another part's.
        photo.path = above;
      } else {
        result_.skipped_photos.add("{}: there is no {}", file_.native(), photo.path);
        continue;
      }
      result_.photos.push_back(std::move(photo));
    }
    return std::move(result_);
  }

 private:
  struct Category {
    std::string name, parent;
    bool is_used = false;
  };

  AnnotatedPhoto& photo_with(const std::string& id) {
    const auto [slot, is_new] = photo_slots_.try_emplace(id, photos_.size());
    return is_new ? photos_.emplace_back() : photos_[slot->second];
  }

  int32_t category_with(const std::string& id) {
    const auto [slot, is_new] = category_slots_.try_emplace(id, categories_.size());
    if (is_new) categories_.emplace_back();
    return slot->second;
  }

  /// In the order of their ids. A category without objects that only heads others is no class.
  std::vector<int32_t> name_classes() {
    std::set<std::string> parents;
    std::map<std::pair<size_t, std::string>, int32_t> by_id;
    for (const auto& [id, slot] : category_slots_) {
      if (!categories_[slot].name.empty()) by_id[{id.size(), id}] = slot;
      parents.insert(categories_[slot].parent);
    }
    std::vector<int32_t> class_of(categories_.size(), -1);
    for (const auto& [id, slot] : by_id) {
      const Category& category = categories_[slot];
      if (!category.is_used && category.parent != category.name && parents.contains(category.name)) continue;
      class_of[slot] = result_.class_names.size();
      result_.class_names.push_back(category.name);
    }
    return class_of;
  }

  std::filesystem::path file_;
  Wanted wanted_;
  Annotations result_;
  std::vector<AnnotatedPhoto> photos_;
  std::vector<Category> categories_;
  std::unordered_map<std::string, int32_t> photo_slots_, category_slots_;
  int64_t annotations_ = 0;
};

/// Turns the parser's events into records. Their fields lie at depth 3: in an object, in a list, in the file's object.
class CocoEvents final : public nlohmann::json::json_sax_t {
 public:
  CocoEvents(const std::string& file, CocoContents& contents) : file_(file), contents_(contents) {}

  bool null() override { return depth_ <= kFieldDepth || number(NAN); }
  bool binary(binary_t& /*value*/) override { return true; }
  bool boolean(bool value) override { return number(value ? 1 : 0); }
  bool number_integer(int64_t value) override { return integer(value); }
  bool number_unsigned(uint64_t value) override { return integer(value); }
  bool number_float(double value, const std::string& /*text*/) override {
    return text_field_ != nullptr ? set_text(fmt::format("{}", value)) : number(value);
  }

  bool string(std::string& value) override {
    if (text_field_ != nullptr) return set_text(std::move(value));
    if (field_ != Field::Runs || depth_ != kFieldDepth + 1) return number(parse_coordinate(value).value_or(NAN));
    record_.packed_runs = std::move(value);
    return true;
  }

  bool key(std::string& text) override {
    const std::string_view name = text;
    if (depth_ == 1) list_ = name;
    if (depth_ == kFieldDepth) {
      text_field_ = text_named(name);
      field_ = name == "bbox"           ? Field::Box
               : name == "segmentation" ? Field::Polygons
               : name == "iscrowd"      ? Field::Crowd
               : name == "height"       ? Field::Height
               : name == "width"        ? Field::Width
                                        : Field::Other;
    } else if (depth_ == kFieldDepth + 1 && field_ >= Field::Polygons) {
      field_ = name == "counts" ? Field::Runs : name == "size" ? Field::RunsSize : Field::OtherOfRuns;
    }
    return true;
  }

  bool start_array(size_t /*count*/) override {
    // A lone polygon sometimes lacks the list around it.
    if (field_ == Field::Polygons && (record_.polygons.empty() || !record_.polygons.back().empty())) {
      record_.polygons.emplace_back();
    }
    return enter();
  }
  bool end_array() override { return leave(); }

  bool start_object(size_t /*count*/) override {
    // Named sides come in any order, so they make no bbox.
    if (field_ == Field::Box) record_.box.push_back(NAN);
    return enter();
  }

  bool end_object() override {
    if (depth_ == kFieldDepth) {
      if (list_ == "images") contents_.add_image(record_);
      if (list_ == "categories") contents_.add_category(record_);
      if (list_ == "annotations") contents_.add_annotation(record_);
      record_ = {};
      field_ = Field::Other;
      text_field_ = nullptr;
    }
    return leave();
  }

  bool parse_error(size_t /*position*/, const std::string& /*token*/, const nlohmann::json::exception& error) override {
    const std::string_view cause = error.what();
    const size_t start = cause.find("] ") + 2;
    fail("{}: {}; mend the JSON, or export it again", file_, cause.substr(start, cause.find("; ") - start));
  }

 private:
  static constexpr int64_t kFieldDepth = 3;
  /// Those from Polygons on belong to the segmentation.
  enum class Field { Other, Height, Width, Crowd, Box, Polygons, Runs, RunsSize, OtherOfRuns };

  std::string* text_named(std::string_view name) {
    if (name == "id") return &record_.id;
    if (name == "image_id") return &record_.image_id;
    if (name == "category_id") return &record_.category_id;
    if (name == "coco_url") return &record_.url;
    if (name == "supercategory") return &record_.supercategory;
    return name == (list_ == "images" ? "file_name" : "name") ? &record_.name : nullptr;
  }

  bool enter() { return ++depth_ > 0; }
  bool leave() { return --depth_ >= 0; }
  bool integer(auto value) { return text_field_ != nullptr ? set_text(std::to_string(value)) : number(value); }

  bool set_text(std::string text) {
    *text_field_ = std::move(text);
    return true;
  }

  bool number(double value) {
    const int64_t whole = is_coordinate(value) ? static_cast<int64_t>(value) : 0;
    if (field_ == Field::Height) record_.size.height = whole;
    if (field_ == Field::Width) record_.size.width = whole;
    if (field_ == Field::Crowd) record_.is_crowd = whole != 0;
    if (field_ == Field::Box) record_.box.push_back(value);
    if (field_ == Field::Runs) record_.runs.push_back(value);
    if (field_ == Field::RunsSize) record_.runs_size.push_back(value);
    // Polygons are drawn to a fifth of a pixel. Rounding to that now keeps a float from falling on the other side.
    if (field_ == Field::Polygons && !record_.polygons.empty()) {
      record_.polygons.back().push_back(is_coordinate(value) ? std::floor(5 * value + 0.5) / 5 : NAN);
    }
    return true;
  }

  const std::string& file_;
  CocoContents& contents_;
  int64_t depth_ = 0;
  std::string list_;
  CocoRecord record_;
  Field field_ = Field::Other;
  std::string* text_field_ = nullptr;
};

}  // namespace

Content coco_content(const std::filesystem::path& file, const FileTree& tree) {
  const auto bytes = tree.read(file);
  if (bytes->empty()) return Content::Other;
  const auto find = [&](std::string_view key, size_t from = 0) {
    const void* found = memmem(bytes->data() + from, bytes->size() - from, key.data(), key.size());
    return found == nullptr ? bytes->size() : static_cast<const char*>(found) - bytes->data() + key.size();
  };
  const auto has = [&](std::string_view key) { return find(key) < bytes->size(); };
  const bool names_photos = has("\"file_name\"") || has("\"coco_url\"");
  if (!names_photos || !has("\"category_id\"") || !has("\"images\"")) return Content::Other;
  constexpr std::string_view kSegmentation = "\"segmentation\"";
  for (size_t at = find(kSegmentation); at < bytes->size(); at = find(kSegmentation, at)) {
    const std::string_view value = bytes->substr(std::min(bytes->find_first_not_of(": \t\r\n[{", at), bytes->size()));
    if (value.starts_with("\"counts") || value.starts_with("\"size") ||
        value.substr(0, 1).find_first_of("-0123456789") == 0) {
      return Content::Outlines;
    }
  }
  return has("\"bbox\"") ? Content::Boxes : Content::Other;
}

Annotations read_coco(const std::filesystem::path& file, const AnnotatedFiles& files, const FileTree& tree,
                      Wanted wanted) {
  CocoContents contents(file, wanted);
  CocoEvents events(file.native(), contents);
  nlohmann::json::sax_parse(*tree.read(file), &events);
  return std::move(contents).finish(files, tree);
}

}  // namespace burnish::data
