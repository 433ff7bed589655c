// Divides paired photos into parts, by their folders or by lists such as ImageSets/Main/train.txt.
#pragma once

#include <filesystem>
#include <map>
#include <vector>

#include "data/layouts/pairing.h"

namespace burnish::data {

/// One part's photos, with files of one kind.
struct Selection {
  /// Its list, or the folder that holds it.
  std::filesystem::path place;
  std::vector<PhotoAndFile> pairs;
  Faults missing_photos;
};

using Division = std::map<PartName, Selection>;

/// Whether a file is named as a list of one part's photos.
bool is_part_list(const std::filesystem::path& file);

/// What has no part is for training, unless other photos are named so. Masks may have lists of their own.
Division divide(const Pairing& pairing, const std::vector<Shelf>& shelves, const FileTree& tree, bool are_masks);

/// The photos that a list names, or that lie in a folder.
Selection select_listed(const Pairing& pairing, const std::filesystem::path& list, const FileTree& tree);
Selection select_within(const Pairing& pairing, const std::filesystem::path& folder);

bool lies_within(const std::filesystem::path& path, const std::filesystem::path& folder);

}  // namespace burnish::data
