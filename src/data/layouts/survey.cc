#include "data/layouts/survey.h"

#include <algorithm>
#include <deque>
#include <set>

#include "base/error.h"
#include "base/text.h"

namespace burnish::data {
namespace {

namespace fs = std::filesystem;

Shelf::Holds holdings_named(const fs::path& folder) {
  const std::string name = lower_name(folder);
  const std::vector<std::string> words = words_of(folder.filename().string());
  if (std::ranges::any_of(words, is_annotation_word) || name.ends_with("annot") || name.starts_with("segmentation")) {
    return Shelf::Holds::Annotations;
  }
  const auto is_for_photos = [](const std::string& word) {
    return word.ends_with("images") || is_one_of(word, {"input", "inputs", "rgb", "frames", "original", "originals"});
  };
  return is_named_for_photos(folder.filename().string()) || std::ranges::any_of(words, is_for_photos)
             ? Shelf::Holds::Photos
             : Shelf::Holds::Anything;
}

/// It only wraps others.
bool is_neutral_folder(const fs::path& folder) {
  const std::string name = lower_name(folder);
  return is_one_of(name, {"data", "dataset", "obj", "trainval", "imagesets", "main"}) || name.starts_with("voc");
}

/// Predictions, masks of single objects, and pictures that are drawn for the eye.
bool is_passed_over(const fs::path& folder) {
  const auto is_no_class_mask = [](const std::string& word) {
    return is_one_of(word, {"object", "instance", "instances", "visualization", "vis", "overlay", "overlays"});
  };
  const std::string name = folder.filename().string();
  return part_mentioned(name) == PartName::Unlabelled ||
         (holdings_named(folder) == Shelf::Holds::Annotations && std::ranges::any_of(words_of(name), is_no_class_mask));
}

Shelf shelf_within(const Shelf& outer, const fs::path& folder) {
  Shelf shelf{folder, {}, holdings_named(folder), part_of_layout(folder.filename()), outer.subfolder};
  if (shelf.holds == Shelf::Holds::Anything) shelf.holds = outer.holds;
  if (!shelf.part) shelf.part = outer.part;
  if (!is_layout_folder(folder)) shelf.subfolder += "/" + lower_name(folder);
  return shelf;
}

}  // namespace

bool is_annotation_word(std::string_view word) {
  if (word.ends_with('s')) word.remove_suffix(1);
  return is_one_of(word, {"mask", "label", "annotation", "annot", "anno", "ann", "gt", "groundtruth", "truth", "seg",
                          "segmentation", "trimap", "xml", "target"});
}

std::optional<PartName> part_of_layout(const fs::path& name) {
  std::string text = name.string();
  for (const std::string_view ending : {"annot", "masks", "labels"}) {
    if (lower_case(text).ends_with(ending)) text.erase(text.size() - ending.size());
  }
  const std::optional<PartName> part = part_mentioned(text);
  return part == PartName::Unlabelled ? std::nullopt : part;
}

bool is_layout_folder(const fs::path& folder) {
  return holdings_named(folder) != Shelf::Holds::Anything || part_of_layout(folder.filename()) ||
         is_neutral_folder(folder);
}

bool is_plain_layout_folder(const fs::path& folder) {
  const auto says_no_more = [](const std::string& word) {
    return is_layout_folder(word) || is_one_of(word, {"set", "sets", "class"}) ||
           word.find_first_not_of("0123456789") == word.npos;
  };
  return is_layout_folder(folder) && std::ranges::all_of(words_of(folder.filename().string()), says_no_more);
}

std::vector<Shelf> survey(const fs::path& root, const FileTree& tree, bool enters_all) {
  std::vector<Shelf> shelves;
  std::deque<Shelf> waiting{{root}}, deferred;
  std::set<fs::path> visited;
  bool has_sign = false;
  while (!waiting.empty() || (has_sign && !deferred.empty())) {
    poll_interrupt();
    if (waiting.empty()) waiting.swap(deferred);
    Shelf shelf = std::move(waiting.front());
    waiting.pop_front();
    if (!visited.insert(tree.canonical(shelf.folder)).second) continue;
    Listing listing = tree.list(shelf.folder);
    for (const fs::path& folder : listing.folders) {
      if (is_passed_over(folder)) continue;
      if (enters_all || is_layout_folder(folder)) {
        waiting.push_back(shelf_within(shelf, folder));
      } else if (shelf.part || shelf.holds != Shelf::Holds::Anything) {
        deferred.push_back(shelf_within(shelf, folder));
      }
    }
    has_sign |= shelf.holds == Shelf::Holds::Annotations ||
                std::ranges::any_of(listing.files, [](const fs::path& file) { return has_ending(file, ".json"); });
    shelf.files = std::move(listing.files);
    shelves.push_back(std::move(shelf));
  }
  return shelves;
}

fs::path folder_above(const fs::path& path) {
  const bool has_name = path.has_filename() && path.filename() != "." && path.filename() != "..";
  return has_name ? path.parent_path() : (path / "..").lexically_normal();
}

std::vector<fs::path> folder_and_parents(const fs::path& folder) {
  std::vector<fs::path> folders{folder};
  while (folders.back().has_relative_path()) folders.push_back(folders.back().parent_path());
  return folders;
}

bool has_ending(const fs::path& file, std::string_view ending) { return lower_name(file).ends_with(ending); }

}  // namespace burnish::data
