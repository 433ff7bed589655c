#include "data/layouts/pairing.h"

#include <algorithm>
#include <map>
#include <set>
#include <span>
#include <tuple>
#include <unordered_map>
#include <unordered_set>

#include "base/error.h"
#include "base/text.h"

namespace burnish::data {
namespace {

/// What is left of a name without the words that only say what the file is.
std::string bare_stem(const ShelvedFile& file, bool is_mask) {
  std::vector<std::string> words = words_of(file.path->stem().string());
  // Some sets mark their masks with one letter.
  if (is_mask && words.size() > 1 && is_one_of(words.back(), {"l", "p", "m"})) words.pop_back();
  std::string stem;
  for (const std::string& word : words) {
    const bool says_kind =
        is_annotation_word(word) || is_named_for_photos(word) || is_one_of(word, {"sat", "rgb", "input", "ground"});
    if (!says_kind) stem += word + " ";
  }
  return stem;
}

std::string lower_stem(const ShelvedFile& file) { return lower_case(file.path->stem().string()); }

bool is_named_as_mask(const ShelvedFile& file) {
  return std::ranges::any_of(words_of(file.path->stem().string()), is_annotation_word);
}

bool may_belong(const ShelvedFile& photo, const ShelvedFile& file) {
  const Shelf &ours = *photo.shelf, &theirs = *file.shelf;
  if (&ours == &theirs) return true;
  if (theirs.holds != Shelf::Holds::Annotations) return false;
  // A folder that says nothing of photos may be a class, such as "train" beside "mask".
  const bool parts_fit =
      ours.part == theirs.part || (ours.holds == Shelf::Holds::Photos && (!ours.part || !theirs.part));
  return parts_fit && (ours.subfolder == theirs.subfolder || ours.subfolder.empty() || theirs.subfolder.empty());
}

/// The greater, the nearer a file's folder is to a photo's.
auto nearness(const Shelf& ours, const Shelf& theirs) {
  const auto differs = std::ranges::mismatch(ours.folder, theirs.folder);
  return std::tuple(ours.part == theirs.part, ours.subfolder == theirs.subfolder, &ours != &theirs,
                    std::distance(ours.folder.begin(), differs.in1),
                    ours.folder.filename() == theirs.folder.filename());
}
using Nearness = std::invoke_result_t<decltype(nearness), Shelf, Shelf>;

/// A folder of files that names no part or subfolder serves the copies of a photo in all of them alike.
Nearness strength_of_claim(const Shelf& ours, const Shelf& theirs) {
  Nearness result = nearness(ours, theirs);
  std::get<0>(result) |= !theirs.part;
  std::get<1>(result) |= theirs.subfolder.empty();
  return result;
}

/// The greater, the better: the nearest folder wins, and then the one with the plainest name.
auto fitness(const ShelvedFile& photo, const ShelvedFile& file) {
  const std::filesystem::path& theirs = file.shelf->folder;
  int64_t words = 0;
  for (auto name = std::ranges::mismatch(photo.shelf->folder, theirs).in2; name != theirs.end(); ++name)
    words += words_of(name->string()).size();
  return std::tuple(nearness(*photo.shelf, *file.shelf), -words, photo.path->stem() == file.path->stem());
}

struct FileMatch {
  const ShelvedFile* file = nullptr;
  /// One that fits as well.
  const ShelvedFile* rival = nullptr;
};

/// Files by a key, and by their subfolder: the frames of a thousand videos may all be called 0001.
class FileIndex {
 public:
  void add(const std::string& key, const ShelvedFile& file) {
    files_[key].push_back(&file);
    files_[key + "/" + file.shelf->subfolder].push_back(&file);
  }

  FileMatch best_for(const ShelvedFile& photo, const std::string& key) {
    const std::string& subfolder = photo.shelf->subfolder;
    Files fitting = fitting_files(photo, key + "/" + subfolder);
    if (fitting.empty()) fitting = fitting_files(photo, subfolder.empty() ? key : key + "/");
    if (fitting.size() < 2) return {fitting.empty() ? nullptr : fitting[0]};
    std::vector<std::pair<decltype(fitness(photo, photo)), const ShelvedFile*>> ranked;
    for (const ShelvedFile* file : fitting) ranked.emplace_back(fitness(photo, *file), file);
    std::ranges::stable_sort(ranked, std::greater(), [](const auto& entry) { return entry.first; });
    const bool is_crowded =
        ranked.size() >= kMostWeighed && std::get<0>(ranked[0].first) == std::get<0>(ranked[kMostWeighed - 1].first);
    return {ranked[0].second, is_crowded || ranked[0].first == ranked[1].first ? ranked[1].second : nullptr};
  }

 private:
  using Files = std::vector<const ShelvedFile*>;

  /// So many files that lie equally near to a photo are not told apart.
  static constexpr size_t kMostWeighed = 16;

  Files fitting_files(const ShelvedFile& photo, const std::string& key) {
    const auto found = files_.find(key);
    if (found == files_.end()) return {};
    Files files = found->second.size() < kMostWeighed ? found->second : nearest_files(*photo.shelf, key, found->second);
    std::erase_if(files, [&](const ShelvedFile* file) { return !may_belong(photo, *file); });
    return files;
  }

  /// Of many files with one key: those on the photo's own shelf, and the nearest among the annotations of each part.
  Files nearest_files(const Shelf& ours, const std::string& key, const Files& files) {
    const auto among_annotations = [](std::optional<PartName> part, const std::filesystem::path& name,
                                      const std::filesystem::path& folder) {
      return fmt::format("{} {}/{}", part ? static_cast<int>(*part) : -1, name.native(), (folder / "").native());
    };
    const auto beside = [](const Shelf& shelf) { return fmt::format("{}/", static_cast<const void*>(&shelf)); };
    const auto [slot, is_new] = by_place_.try_emplace(key);
    std::multimap<std::string, const ShelvedFile*>& places = slot->second;
    for (const ShelvedFile* file : is_new ? std::span(files) : std::span(files).first(0)) {
      const Shelf& theirs = *file->shelf;
      if (theirs.holds != Shelf::Holds::Annotations) {
        places.emplace(beside(theirs), file);
      } else {
        places.emplace(among_annotations(theirs.part, theirs.folder.filename(), theirs.folder), file);
        places.emplace(among_annotations(theirs.part, "", theirs.folder), file);
      }
    }
    Files nearest;
    const auto take = [&](const std::string& start) {
      size_t taken = 0;
      for (auto place = places.lower_bound(start);
           taken < kMostWeighed && place != places.end() && place->first.starts_with(start); ++place, ++taken) {
        nearest.push_back(place->second);
      }
      return taken > 0;
    };
    take(beside(ours));
    const std::vector<std::filesystem::path> folders = folder_and_parents(ours.folder);
    for (const std::optional<PartName> part :
         {std::optional<PartName>(), {PartName::Train}, {PartName::Validation}, {PartName::Test}}) {
      for (const std::filesystem::path& folder : folders) {
        if (take(among_annotations(part, ours.folder.filename(), folder)) || take(among_annotations(part, "", folder)))
          break;
      }
    }
    return nearest;
  }

  std::unordered_map<std::string, Files> files_;
  /// For keys that many files have. Files within one folder sort together.
  std::unordered_map<std::string, std::multimap<std::string, const ShelvedFile*>> by_place_;
};

}  // namespace

ShelvedImages images_on(const std::vector<Shelf>& shelves) {
  ShelvedImages images;
  for (const Shelf& shelf : shelves) {
    std::vector<ShelvedFile> own;
    for (const std::filesystem::path& file : shelf.files) {
      if (has_image_ending(file)) own.push_back({&file, &shelf});
    }
    std::unordered_set<std::string> photo_stems;
    if (shelf.holds != Shelf::Holds::Annotations && std::ranges::any_of(own, is_named_as_mask)) {
      for (const ShelvedFile& image : own) {
        if (!is_named_as_mask(image)) photo_stems.insert(bare_stem(image, false));
      }
    }
    for (const ShelvedFile& image : own) {
      const bool is_mask =
          shelf.holds == Shelf::Holds::Annotations ||
          (!photo_stems.empty() && is_named_as_mask(image) && photo_stems.contains(bare_stem(image, false)));
      (is_mask ? images.masks : images.photos).push_back(image);
    }
  }
  return images;
}

Pairing pair_files(const std::vector<ShelvedFile>& photos, const std::vector<ShelvedFile>& files) {
  Pairing result;
  if (files.empty()) return result;
  std::vector<const ShelvedFile*> matches(photos.size());
  std::unordered_set<const ShelvedFile*> taken;
  // Each round has only the photos and the files that are left.
  const auto match = [&](const auto& photo_key, const auto& file_key) {
    if (taken.size() == files.size()) return;
    FileIndex index;
    for (const ShelvedFile& file : files) {
      if (!taken.contains(&file)) index.add(file_key(file), file);
    }
    std::vector<FileMatch> found(photos.size());
    std::unordered_map<const ShelvedFile*, Nearness> nearest_claims;
    const auto claim = [&](size_t i) { return strength_of_claim(*photos[i].shelf, *found[i].file->shelf); };
    for (size_t i = 0; i < photos.size(); ++i) {
      if (i % 4096 == 0) poll_interrupt();
      if (matches[i] == nullptr) found[i] = index.best_for(photos[i], photo_key(photos[i]));
      if (found[i].file == nullptr) continue;
      Nearness& nearest = nearest_claims[found[i].file];
      nearest = std::max(nearest, claim(i));
    }
    for (size_t i = 0; i < photos.size(); ++i) {
      // A photo without a file must not take that of its namesake in another folder.
      const auto [file, rival] = found[i];
      if (file == nullptr || claim(i) < nearest_claims[file]) continue;
      taken.insert(matches[i] = file);
      if (rival == nullptr || !result.ambiguity.empty()) continue;
      result.ambiguity = fmt::format("{} and {} both belong to {}; move one kind of them away", file->path->native(),
                                     rival->path->native(), photos[i].path->native());
    }
  };
  match(lower_stem, lower_stem);
  match([](const ShelvedFile& photo) { return lower_name(*photo.path); }, lower_stem);
  for (const bool drops_letter : {false, true}) {
    if (!has_image_ending(*files[0].path)) break;
    match([](const ShelvedFile& photo) { return bare_stem(photo, false); },
          [&](const ShelvedFile& mask) { return bare_stem(mask, drops_letter); });
  }

  std::set<const Shelf*> paired;
  std::set<std::optional<PartName>> paired_parts;
  for (size_t i = 0; i < photos.size(); ++i) {
    if (matches[i] == nullptr) continue;
    paired.insert({photos[i].shelf, matches[i]->shelf});
    paired_parts.insert(photos[i].shelf->part);
  }
  for (size_t i = 0; i < photos.size(); ++i) {
    const Shelf* shelf = photos[i].shelf;
    // A subfolder may have only photos without objects.
    const bool is_background =
        !shelf->subfolder.empty() && shelf->holds == Shelf::Holds::Photos && paired_parts.contains(shelf->part);
    if (!paired.contains(shelf) && !is_background) continue;
    result.pairs.push_back({{*photos[i].path, matches[i] != nullptr ? matches[i]->path->string() : ""}, shelf});
  }
  for (const ShelvedFile& file : files) {
    if (!taken.contains(&file) && paired.contains(file.shelf)) result.orphans.push_back(file);
  }
  return result;
}

}  // namespace burnish::data
