#include "data/layouts/division.h"

#include <algorithm>
#include <set>
#include <unordered_set>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "data/formats/photo_finder.h"
#include "data/formats/text_lines.h"

namespace burnish::data {
namespace {

namespace fs = std::filesystem;

bool is_joint_list(const fs::path& file) { return is_one_of(lower_name(file), {"trainval.txt", "train_val.txt"}); }

bool has_annotations(const Selection& selection) {
  return std::ranges::any_of(selection.pairs, [](const PhotoAndFile& pair) { return !pair.file.empty(); });
}

Division divide_by_folders(const Pairing& pairing) {
  const auto is_training = [](const Pairing::Pair& pair) { return pair.shelf->part == PartName::Train; };
  const bool has_training = std::ranges::any_of(pairing.pairs, is_training);
  Division division;
  for (const auto& [names, shelf] : pairing.pairs) {
    if (!shelf->part && has_training) continue;
    Selection& selection = division[shelf->part.value_or(PartName::Train)];
    if (selection.pairs.empty()) selection.place = shelf->folder;
    while (!lies_within(shelf->folder, selection.place)) selection.place = selection.place.parent_path();
    selection.pairs.push_back(names);
  }
  for (const auto& [path, shelf] : pairing.orphans) {
    const auto part = division.find(shelf->part.value_or(PartName::Train));
    if (part != division.end()) part->second.missing_photos.add("{}: it has no photo", path->native());
  }
  return division;
}

/// Finds the lines of lists among paired photos.
class ListedPhotos {
 public:
  explicit ListedPhotos(const Pairing& pairing) : pairing_(pairing), photos_(photos_of(pairing)), finder_(photos_) {}
  ListedPhotos(const ListedPhotos&) = delete;
  ListedPhotos& operator=(const ListedPhotos&) = delete;

  const Pairing& pairing() const { return pairing_; }

  Selection select(const fs::path& list, const FileTree& tree) const {
    Selection selection{list};
    std::unordered_set<size_t> listed;
    for (TextLines lines(read_text(list, tree)); const std::optional<TextLine> line = lines.next();) {
      const std::string text(line->text);
      if (text.starts_with('#')) continue;
      // A mask or some numbers may follow the photo's name, which may have spaces too.
      const std::string first_word = text.substr(0, text.find_first_of(" \t,"));
      std::optional<size_t> found = finder_.find(has_image_ending(first_word) ? first_word : text);
      if (!found) found = finder_.find(first_word);
      if (!found) {
        selection.missing_photos.add("{}, line {}: there is no photo {}", list.native(), line->number, text);
      } else if (listed.insert(*found).second) {
        selection.pairs.push_back(pairing_.pairs[*found].names);
      }
    }
    return selection;
  }

 private:
  static std::vector<std::string> photos_of(const Pairing& pairing) {
    std::vector<std::string> photos;
    for (const Pairing::Pair& pair : pairing.pairs) photos.push_back(pair.names.photo);
    return photos;
  }

  const Pairing& pairing_;
  std::vector<std::string> photos_;
  PhotoFinder finder_;
};

/// All the folders that a paired photo lies within.
std::set<fs::path> folders_around(const Pairing& pairing) {
  std::set<fs::path> folders;
  for (const Shelf* shelf = nullptr; const Pairing::Pair& pair : pairing.pairs) {
    if (std::exchange(shelf, pair.shelf) == pair.shelf) continue;
    for (fs::path& folder : folder_and_parents(shelf->folder)) folders.insert(std::move(folder));
  }
  return folders;
}

/// Gives each of the folders the pairs that lie within it.
void share_out(const Pairing& pairing, std::map<fs::path, Pairing>& by_folder) {
  std::vector<Pairing*> around;
  for (const Shelf* shelf = nullptr; const Pairing::Pair& pair : pairing.pairs) {
    if (std::exchange(shelf, pair.shelf) != pair.shelf) {
      around.clear();
      for (const fs::path& folder : folder_and_parents(shelf->folder)) {
        if (const auto found = by_folder.find(folder); found != by_folder.end()) around.push_back(&found->second);
      }
    }
    for (Pairing* own : around) own->pairs.push_back(pair);
  }
}

/// Empty unless the shelf has lists that name some of the photos.
Division divide_by_lists(const ListedPhotos& photos, const Shelf& shelf, const FileTree& tree) {
  Division division;
  Selection rest;
  for (const fs::path& file : shelf.files) {
    if (!is_part_list(file)) continue;
    Selection listed = photos.select(file, tree);
    if (!has_annotations(listed)) continue;
    Selection& slot = is_joint_list(file) ? rest : division[part_named(file.stem().string()).value()];
    require(slot.pairs.empty(), "{} and {} list the same part of the data; move one of them away", slot.place.string(),
            file.string());
    slot = std::move(listed);
  }
  if (division.contains(PartName::Train) || (division.empty() && rest.pairs.empty())) return division;
  if (rest.pairs.empty()) rest = divide_by_folders(photos.pairing())[PartName::Train];
  std::unordered_set<std::string> held_out;
  for (const auto& [name, selection] : division) {
    for (const PhotoAndFile& pair : selection.pairs) held_out.insert(pair.photo);
  }
  std::erase_if(rest.pairs, [&](const PhotoAndFile& pair) { return held_out.contains(pair.photo); });
  if (has_annotations(rest)) division[PartName::Train] = std::move(rest);
  return division;
}

}  // namespace

bool is_part_list(const fs::path& file) {
  return is_joint_list(file) || (has_ending(file, ".txt") && part_named(file.stem().string()));
}

Division divide(const Pairing& pairing, const std::vector<Shelf>& shelves, const FileTree& tree, bool are_masks) {
  Division division = divide_by_folders(pairing);
  if (division.size() != 1) return division;
  const auto unfitness = [&](const Shelf* shelf) {
    const std::string name = lower_name(shelf->folder);
    return name == (are_masks ? "segmentation" : "main") ? 0 : name == "segmentation" ? 2 : 1;
  };
  std::vector<const Shelf*> with_lists;
  for (const Shelf& shelf : shelves) {
    if (std::ranges::any_of(shelf.files, is_part_list)) with_lists.push_back(&shelf);
  }
  std::ranges::stable_sort(with_lists, {}, unfitness);
  if (with_lists.empty()) return division;
  // Sets that lie side by side, as VOC2007 and VOC2012 or the exports of several videos do, each have their lists.
  const std::set<fs::path> with_photos = folders_around(pairing);
  const auto set_of = [&](const Shelf* shelf) {
    const std::vector<fs::path> folders = folder_and_parents(shelf->folder);
    const auto nearest = std::ranges::find_if(folders, [&](const fs::path& one) { return with_photos.contains(one); });
    return nearest == folders.end() ? folders.back() : *nearest;
  };
  std::map<fs::path, Pairing> sets;
  for (const Shelf* shelf : with_lists) sets[set_of(shelf)];
  share_out(pairing, sets);
  std::set<fs::path> divided;
  Division listed;
  for (int taken_unfitness = 0; const Shelf* shelf : with_lists) {
    if (!listed.empty() && unfitness(shelf) != taken_unfitness) break;
    taken_unfitness = unfitness(shelf);
    const fs::path set = set_of(shelf);
    const auto is_divided = [&](const fs::path& folder) { return divided.contains(folder); };
    if (std::ranges::any_of(folder_and_parents(set), is_divided)) continue;
    for (auto& [name, found] : divide_by_lists(ListedPhotos(sets[set]), *shelf, tree)) {
      Selection& selection = listed[name];
      if (selection.pairs.empty()) selection.place = found.place;
      std::ranges::move(found.pairs, std::back_inserter(selection.pairs));
      selection.missing_photos.include(found.missing_photos);
      divided.insert(set);
    }
  }
  return listed.empty() ? division : listed;
}

Selection select_listed(const Pairing& pairing, const fs::path& list, const FileTree& tree) {
  return ListedPhotos(pairing).select(list, tree);
}

Selection select_within(const Pairing& pairing, const fs::path& folder) {
  Selection selection{folder};
  for (const auto& [names, shelf] : pairing.pairs) {
    if (lies_within(shelf->folder, folder)) selection.pairs.push_back(names);
  }
  return selection;
}

bool lies_within(const fs::path& path, const fs::path& folder) {
  return std::mismatch(folder.begin(), folder.end(), path.begin(), path.end()).first == folder.end();
}

}  // namespace burnish::data
