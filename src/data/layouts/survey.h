// The folders of annotated data, and what their names say of them.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "data/formats/listing.h"
#include "data/part_names.h"

namespace burnish::data {

/// The files of one folder. What it holds, and for which part, is said by its own name or by the nearest above it, so
/// images/train and train/images are alike.
struct Shelf {
  enum class Holds { Anything, Photos, Annotations };

  std::filesystem::path folder;
  std::vector<std::filesystem::path> files;
  Holds holds = Holds::Anything;
  std::optional<PartName> part;
  /// The names on the way to it that say neither.
  std::string subfolder;
};

/// Such as "mask", "labels" and "gt", in lower case.
bool is_annotation_word(std::string_view word);
/// Also of "trainannot". Nothing for what has no labels.
std::optional<PartName> part_of_layout(const std::filesystem::path& name);
/// Whether a folder's name says what it holds, or for which part.
bool is_layout_folder(const std::filesystem::path& folder);
/// Whether its name says nothing else, as "val2017" and "JPEGImages" do, and "test_run" does not.
bool is_plain_layout_folder(const std::filesystem::path& folder);

/// The root comes first. Folders that may be classes are entered only if `enters_all`, or once there is a sign of
/// annotations, so a large set of class folders costs little.
std::vector<Shelf> survey(const std::filesystem::path& root, const FileTree& tree, bool enters_all);

/// As written, so links are not resolved. "" is the working folder.
std::filesystem::path folder_above(const std::filesystem::path& path);

/// As written too, from the folder itself up to "" or "/".
std::vector<std::filesystem::path> folder_and_parents(const std::filesystem::path& folder);

bool has_ending(const std::filesystem::path& file, std::string_view ending);

}  // namespace burnish::data
