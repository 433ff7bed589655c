#include "data/table/photo_column.h"

#include <algorithm>
#include <map>
#include <set>
#include <unordered_map>

#include "base/error.h"
#include "base/hash.h"
#include "base/text.h"
#include "data/folded_name.h"
#include "data/formats/photo_finder.h"
#include "data/part_names.h"
#include "data/table/columns.h"

namespace burnish::data {
namespace {

namespace fs = std::filesystem;

/// How far below the table photos are looked for, and how many of a path's last names are compared.
constexpr size_t kDeepestFolder = 6;

std::string path_in(std::string_view cell) {
  return with_slashes(std::string(cell.starts_with("file://") ? cell.substr(7) : cell));
}

/// The file's own name first.
std::vector<std::string> last_names(std::string_view path) {
  std::vector<std::string> names;
  while (!path.empty() && names.size() <= kDeepestFolder) {
    const size_t slash = path.rfind('/');
    const std::string_view name = path.substr(slash + 1);
    if (!is_one_of(name, {"", ".", ".."})) names.emplace_back(name);
    path = path.substr(0, slash == path.npos ? 0 : slash);
  }
  return names;
}

std::string without_image_ending(const std::string& name) {
  return has_image_ending(name) ? name.substr(0, name.rfind('.')) : name;
}

/// Files by the last names of their paths.
class PhotoIndex {
 public:
  enum class Spelling {
    /// With or without the ending.
    Exact,
    /// In any letter case, with any ending, and without the zeros in front that a spreadsheet drops.
    Loose
  };
  struct File {
    std::string path;
    /// Higher in a folder that is named for the table's part, and negative in that of another.
    int rank = 0;
  };
  struct Match {
    const File* file = nullptr;
    /// Another that fits as well.
    const File* rival = nullptr;
    /// How many names agree, and whether those are all that the cell has.
    size_t depth = 0;
    bool is_whole = false;
  };

  PhotoIndex(const std::vector<File>& files, Spelling spelling) : spelling_(spelling) {
    for (const File& file : files) {
      std::vector<std::string> names = last_names(file.path);
      add(file, names);
      if (spelling == Spelling::Loose || !has_image_ending(names[0])) continue;
      names[0] = without_image_ending(names[0]);
      add(file, names);
    }
  }

  Match find(const std::string& path) const {
    Match best;
    const std::vector<uint64_t> keys = keys_of(last_names(path));
    for (size_t depth = 1; depth <= keys.size(); ++depth) {
      const auto found = files_.find(keys[depth - 1]);
      if (found == files_.end()) break;
      best = {found->second.first, found->second.second, depth, depth == keys.size()};
    }
    return best;
  }

 private:
  std::vector<uint64_t> keys_of(std::vector<std::string> names) const {
    std::vector<uint64_t> keys;
    for (std::string& name : names) {
      if (spelling_ == Spelling::Loose) name = folded_name(keys.empty() ? without_image_ending(name) : name);
      if (spelling_ == Spelling::Loose && !name.empty())
        name.erase(0, std::min(name.find_first_not_of('0'), name.size() - 1));
      keys.push_back(hash_combine(keys.empty() ? 0 : keys.back(), hash_text(name)));
    }
    return keys;
  }

  void add(const File& file, const std::vector<std::string>& names) {
    for (const uint64_t key : keys_of(names)) {
      auto& [best, rival] = files_[key];
      if (best == nullptr || file.rank > best->rank) {
        best = &file, rival = nullptr;
      } else if (file.rank == best->rank) {
        rival = &file;
      }
    }
  }

  Spelling spelling_;
  std::unordered_map<uint64_t, std::pair<const File*, const File*>> files_;
};

/// Takes a cell as a path first. Folders are listed only if that fails.
class PhotoSearch {
 public:
  PhotoSearch(const Table& table, const FileTree& files)
      : tree_(files), folder_(table.path().parent_path()), stem_(table.path().stem().string()) {}

  /// "" if there is none.
  std::string as_path(std::string_view cell) const {
    if (cell.empty()) return "";
    if (const fs::path path = folder_ / cell; tree_.is_file(path)) return path.string();
    if (const std::string other = path_in(cell); other != cell && tree_.is_file(folder_ / other))
      return folder_ / other;
    return "";
  }

  void list_all() {
    std::set<fs::path> visited;
    list(folder_, kDeepestFolder, false, visited);
    const fs::path own = tree_.canonical(folder_);
    const bool is_for_tables =
        is_one_of(lower_name(own), {"annotations", "annotation", "labels", "meta", "metadata", "csv", "splits"});
    if (!files_.empty() || !is_for_tables) return;
    for (const fs::path& folder : listing(own.parent_path()).folders) {
      const std::string name = folder.filename().string();
      if (is_named_for_photos(name) || part_mentioned(name)) list(folder, kDeepestFolder, true, visited);
    }
  }

  void list_only(const std::set<fs::path>& folders) {
    std::set<fs::path> visited;
    for (const fs::path& folder : folders) list(folder, 0, false, visited);
  }

  PhotoIndex::Match by_name(std::string_view cell) {
    const std::string path = path_in(cell);
    if (!exact_) exact_.emplace(files_, PhotoIndex::Spelling::Exact);
    const PhotoIndex::Match exact = exact_->find(path);
    if (exact.is_whole || cell.empty()) return exact;
    if (!loose_) loose_.emplace(files_, PhotoIndex::Spelling::Loose);
    const PhotoIndex::Match loose = loose_->find(path);
    return loose.depth > exact.depth ? loose : exact;
  }

 private:
  /// A folder that may not be read need have nothing to do with the table.
  Listing listing(const fs::path& folder) const {
    try {
      return tree_.list(folder);
    } catch (const Error&) {
      return {};
    }
  }

  int rank_of(const std::string& folder) const {
    const std::optional<PartName> ours = part_mentioned(stem_), theirs = part_mentioned(folder);
    if (lower_case(folder) == lower_case(stem_) || (theirs && theirs == ours)) return 4;
    // A table that names no part is the one with the labels, so that of the training photos.
    if (theirs) return !ours && theirs == PartName::Train ? 2 : -4;
    return is_named_for_photos(folder) ? 1 : 0;
  }

  void list(const fs::path& folder, size_t depth, bool is_ranked, std::set<fs::path>& visited, int rank = 0) {
    poll_interrupt();
    if (!visited.insert(tree_.canonical(folder)).second) return;
    if (is_ranked) rank += rank_of(folder.filename().string());
    const Listing found = listing(folder);
    for (const fs::path& file : found.files) {
      if (has_image_ending(file) || (!file.has_extension() && tree_.is_meant_as_image(file))) {
        files_.push_back({file.string(), rank});
      }
    }
    for (size_t i = 0; depth > 0 && i < found.folders.size(); ++i)
      list(found.folders[i], depth - 1, true, visited, rank);
  }

  const FileTree& tree_;
  fs::path folder_;
  std::string stem_;
  std::vector<PhotoIndex::File> files_;
  std::optional<PhotoIndex> exact_, loose_;
};

using FoundPhotos = std::map<size_t, std::set<std::string>>;

/// Among the columns that name the most photos.
size_t choose_photo_column(const Table& table, const FoundPhotos& found) {
  size_t most = 0;
  for (const auto& [column, photos] : found) most = std::max(most, photos.size());
  Columns columns;
  for (const auto& [column, photos] : found) {
    if (2 * photos.size() > most) columns.push_back(column);
  }
  const auto prefer = [&](const auto& is_better) {
    if (std::ranges::any_of(columns, is_better)) std::erase_if(columns, std::not_fn(is_better));
  };
  prefer([&](size_t column) { return has_image_ending(table.cell(0, column)); });
  prefer([&](size_t column) { return !is_index_column(table, column) && !is_named_for_targets(table, column); });
  prefer([&](size_t column) { return is_named_for_photos(table.name(column)); });
  prefer([&](size_t column) { return contains(lower_case(table.name(column)), "id"); });
  const auto agrees = [&](size_t column) {
    return std::ranges::all_of(some_rows(table, 50), [&](size_t row) {
      const auto name = [&](size_t of) { return fs::path(path_in(table.cell(row, of))).stem(); };
      return name(column) == name(columns[0]) && found.at(column) == found.at(columns[0]);
    });
  };
  if (!std::ranges::all_of(columns, agrees)) {
    fail("{}: the photos could be in any of the columns {}; choose with --input-column", table.path().string(),
         table.describe(columns));
  }
  return columns[0];
}

[[noreturn]] void fail_without_photos(const Table& table, const Columns& columns) {
  const auto has_ending = [&](size_t column) { return has_image_ending(table.cell(0, column)); };
  const auto likeliest = std::ranges::find_if(columns, has_ending);
  const size_t column = likeliest != columns.end() ? *likeliest : columns[0];
  fail(
      "the model takes images, but {} names none that can be found, such as {} in row {}, column {}; list image files "
      "that lie in the table's folder or below it",
      table.path().string(), quoted_cell(table.cell(0, column)), table.row_number(0), table.describe(column));
}

/// Fills in the paths that are still empty. A photo that is missing must not be replaced by its namesake in another
/// class or part, so a match has to be as good as most rows' are.
void find_by_name(PhotoColumn& photos, PhotoSearch& finder, bool others_are_paths) {
  const Table& table = photos.table;
  std::vector<PhotoIndex::Match> matches(table.rows());
  std::map<size_t, size_t> depths;
  int64_t in_other_parts = 0;
  for (size_t row = 0; row < table.rows(); ++row) {
    if (row % 4096 == 0) poll_interrupt();
    if (!photos.paths[row].empty()) continue;
    const PhotoIndex::Match& match = matches[row] = finder.by_name(table.cell(row, photos.column));
    if (match.file == nullptr) continue;
    ++depths[match.depth];
    in_other_parts += match.file->rank < 0 ? 1 : -1;
  }
  const auto usual =
      std::ranges::max_element(depths, {}, [](const auto& entry) { return std::pair(entry.second, entry.first); });
  for (size_t row = 0; row < table.rows(); ++row) {
    const auto& [file, rival, depth, is_whole] = matches[row];
    if (file == nullptr || (!is_whole && (others_are_paths || depth < usual->first))) continue;
    if (file->rank < 0 && depth == 1 && in_other_parts < 0) continue;
    if (rival != nullptr) {
      fail("{}: {} could be {} or {}; write its path from the table's folder", table.place(row, photos.column),
           quoted_cell(table.cell(row, photos.column)), file->path, rival->path);
    }
    photos.paths[row] = file->path;
  }
}

/// What some rows of each column lead to.
struct PhotoSurvey {
  FoundPhotos found;
  /// Whether the cells are paths as they stand, so that no folder was listed.
  bool are_paths = false;
};

PhotoSurvey survey(const Table& table, const Columns& candidates, PhotoSearch& finder, const FileTree& files) {
  const std::vector<size_t> rows = some_rows(table, 50);
  FoundPhotos found;
  bool are_paths = false;
  for (const size_t column : candidates) {
    size_t count = 0;
    for (const size_t row : rows) {
      const std::string path = finder.as_path(table.cell(row, column));
      if (path.empty() || !files.is_meant_as_image(path)) continue;
      found[column].insert(path);
      ++count;
    }
    are_paths |= 2 * count > rows.size();
  }
  if (!are_paths) {
    finder.list_all();
    for (const size_t column : candidates) {
      for (const size_t row : rows) {
        if (const auto* file = finder.by_name(table.cell(row, column)).file) found[column].insert(file->path);
      }
    }
  }
  return {std::move(found), are_paths};
}

/// Also returns whether its cells are paths.
std::pair<PhotoColumn, bool> locate_photos(const Table& table, const std::vector<std::string>& given,
                                           PhotoSearch& finder, const FileTree& files) {
  require(given.size() <= 1, "the model takes one image; give --input-column once");
  const Columns candidates = given.empty() ? table.filled_columns() : table.columns(given);
  const auto [found, are_paths] = survey(table, candidates, finder, files);
  if (found.empty()) fail_without_photos(table, candidates);
  const size_t column = choose_photo_column(table, found);
  const std::string& name = table.name(column);
  const bool header_is_photo = !finder.as_path(name).empty() ||
                               (!are_paths && !is_named_for_photos(name) && finder.by_name(name).file != nullptr);
  return {{header_is_photo ? table.without_header() : table, column}, are_paths};
}

}  // namespace

bool lists_photos(const Table& table, const FileTree& files) {
  PhotoSearch finder(table, files);
  const FoundPhotos found = survey(table, table.filled_columns(), finder, files).found;
  return std::ranges::any_of(found, [&](const auto& entry) { return !is_index_column(table, entry.first); });
}

PhotoColumn find_photo_column(const Table& table, const std::vector<std::string>& given, const FileTree& files) {
  PhotoSearch finder(table, files);
  return locate_photos(table, given, finder, files).first;
}

PhotoColumn find_photos(const Table& table, const std::vector<std::string>& given, const FileTree& files) {
  PhotoSearch finder(table, files);
  auto [photos, are_paths] = locate_photos(table, given, finder, files);
  std::set<fs::path> folders;
  for (size_t row = 0; row < photos.table.rows(); ++row) {
    if (row % 4096 == 0) poll_interrupt();
    const std::string& path = photos.paths.emplace_back(finder.as_path(photos.table.cell(row, photos.column)));
    if (are_paths && !path.empty()) folders.insert(fs::path(path).parent_path());
  }
  if (std::ranges::count(photos.paths, "") == 0) return photos;
  if (are_paths) finder.list_only(folders);
  find_by_name(photos, finder, are_paths);
  return photos;
}

}  // namespace burnish::data
