#include "data/parts.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"
#include "data/formats/annotations.h"
#include "data/formats/legend.h"
#include "data/formats/zip_tree.h"
#include "data/layouts/annotated_parts.h"
#include "data/table/photo_column.h"
#include "data/table/table_parts.h"

namespace burnish::data {
namespace {

namespace fs = std::filesystem;

using Paths = std::vector<fs::path>;
using Tree = std::shared_ptr<const FileTree>;

/// Also ends the way down a link that leads in a circle.
constexpr int kDeepestWrapper = 8;
constexpr PartName kLabelledParts[] = {PartName::Train, PartName::Validation, PartName::Test};

void set_part(std::optional<Part>& slot, Part part) {
  if (slot) {
    fail("{} and {} are the same part of the data; move one of them away", slot->path.string(), part.path.string());
  }
  slot = std::move(part);
}

/// Pairs PREFIXimages…ubyte with PREFIXlabels…ubyte, where PREFIX ends in the part's name and a separator.
std::optional<Parts> find_idx_files(const Paths& files, const Tree& tree) {
  const auto prefix_before = [](const fs::path& file, std::string_view word) -> std::optional<std::string> {
    const std::string name = lower_name(file);
    if (!contains(name, word) || !contains(name, "ubyte")) return std::nullopt;
    return name.substr(0, name.find(word));
  };
  Parts parts;
  std::set<std::string> seen;  // a file may lie beside its gzipped self
  for (const fs::path& images : files) {
    const std::optional<std::string> prefix = prefix_before(images, "images");
    if (!prefix || !seen.insert(*prefix).second) continue;
    const auto labels = std::find_if(files.begin(), files.end(),
                                     [&](const fs::path& file) { return prefix_before(file, "labels") == prefix; });
    if (labels == files.end()) fail("{} has no labels; put {}labels-idx1-ubyte beside it", images.string(), *prefix);
    const std::string stem = prefix->substr(0, prefix->size() - 1);
    const auto part = part_named(stem.substr(stem.find_last_of("-_.") + 1));
    set_part(parts[part.value_or(PartName::Train)], {Part::Format::Idx, images, *labels, nullptr, tree});
  }
  return seen.empty() ? std::nullopt : std::optional(parts);
}

std::optional<PartName> part_of(const fs::path& folder) { return part_mentioned(folder.filename().string()); }

bool has_exact_name(const fs::path& folder) { return part_named(folder.filename().string()).has_value(); }

/// Whether the name says what the photos are for, and not what they show.
bool is_named_as_no_class(const fs::path& folder) {
  return part_of(folder) || is_named_for_photos(folder.filename().string()) ||
         is_one_of(lower_name(folder), {"unknown", "data", "all"});
}

/// Whether a table gives photos classes or numbers, and does not only list their boxes or masks.
bool has_targets_of_photos(const fs::path& file, const FileTree& tree) {
  if (is_legend(file)) return false;
  try {
    const Table table = Table::read(file, tree);
    for (const size_t column : table.filled_columns()) {
      const std::string name = lower_case(table.name(column));
      const auto mentions = [&](std::string_view word) { return contains(name, word); };
      if (std::ranges::any_of(std::array{"mask", "label_path", "segmentation", "bbox", "xmin", "x_min"}, mentions))
        return false;
    }
    return table.filled_columns().size() > 1 && lists_photos(table, tree);
  } catch (const Error&) {
    return false;
  }
}

/// Tells the layout of one folder.
class FolderLayout {
 public:
  FolderLayout(fs::path folder, Tree tree, int depth = 0)
      : folder_(std::move(folder)), tree_(std::move(tree)), depth_(depth), listing_(tree_->list(folder_)) {
    for (const fs::path& file : listing_.files) {
      if (is_table(file) && part_mentioned(file.stem().string()) != PartName::Unlabelled) tables_.push_back(file);
    }
  }

  /// Nothing if the folders are classes, or lead to those.
  std::optional<Parts> parts(Prefer prefer) const {
    if (std::optional<Parts> idx = find_idx_files(listing_.files, tree_)) return idx;
    const auto has_targets = [&] {
      return std::ranges::any_of(tables_, [&](const fs::path& table) { return has_targets_of_photos(table, *tree_); });
    };
    if (std::optional<Parts> annotated = annotated_parts_of_folder(folder_, tree_, prefer, has_targets))
      return annotated;
    if (listing_.folders.size() > 1 && std::ranges::none_of(listing_.folders, is_named_as_no_class) &&
        tables_.empty()) {
      return std::nullopt;
    }
    const Paths folders = folders_with_images();
    if (std::optional<Parts> named = part_folders(folders)) return named;
    const auto classes = std::ranges::count_if(folders, std::not_fn(is_named_as_no_class));
    if (folders.empty() && !tables_.empty()) return parts_of_tables(tables_, tree_);
    if (const Paths tables = classes < 2 ? tables_of_photos() : Paths(); !tables.empty()) {
      return parts_of_tables(tables, tree_);
    }
    const Paths& inner = folders.empty() ? listing_.folders : folders;
    if (inner.size() != 1 || depth_ == kDeepestWrapper) return std::nullopt;
    const FolderLayout wrapped(inner[0], tree_, depth_ + 1);
    if (std::optional<Parts> parts = wrapped.parts(prefer)) return parts;
    if (!is_named_as_no_class(inner[0])) return std::nullopt;
    if (wrapped.has_classes()) return Parts{.train = class_folders(inner[0])};
    // Reading the table will say what is wrong with it.
    return tables_.empty() ? std::nullopt : std::optional(parts_of_tables(tables_, tree_));
  }

  Part class_folders(const fs::path& folder) const {
    return {.format = Part::Format::ClassFolders, .path = folder, .files = tree_};
  }

 private:
  bool holds_images(const fs::path& folder, std::set<fs::path>& visited) const {
    poll_interrupt();
    if (!visited.insert(tree_->canonical(folder)).second) return false;
    const Listing listing = tree_->list(folder);
    return std::ranges::any_of(listing.files, [&](const fs::path& file) { return tree_->is_meant_as_image(file); }) ||
           std::ranges::any_of(listing.folders, [&](const fs::path& inner) { return holds_images(inner, visited); });
  }

  Paths folders_with_images() const {
    Paths folders = listing_.folders;
    std::erase_if(folders, [&](const fs::path& folder) {
      std::set<fs::path> visited{tree_->canonical(folder_)};
      return !holds_images(folder, visited);
    });
    return folders;
  }

  /// False where the images lie loose, be it in test/test/ or in test/unknown/.
  bool has_classes() const {
    if (listing_.folders.size() != 1) return !listing_.folders.empty();
    const fs::path& only = listing_.folders[0];
    return !is_named_as_no_class(only) ||
           (depth_ < kDeepestWrapper && FolderLayout(only, tree_, depth_ + 1).has_classes());
  }

  /// Data sets come with other tables too, such as a list of the classes, and those need not even be readable.
  Paths tables_of_photos() const {
    Paths tables = tables_;
    std::erase_if(tables, [&](const fs::path& table) {
      if (part_named(table.stem().string())) return false;
      try {
        return !lists_photos(Table::read(table, *tree_), *tree_);
      } catch (const Error&) {
        return !part_mentioned(table.stem().string());
      }
    });
    return tables;
  }

  /// This folder as one part: its classes, or the table that lies among its photos.
  std::optional<Part> as_part() const {
    const bool may_list_photos = listing_.folders.size() < 2 && !tables_.empty();
    if (const Paths tables = may_list_photos ? tables_of_photos() : Paths(); !tables.empty()) {
      const Parts parts = parts_of_tables(tables, tree_);
      return parts.train ? parts.train : parts.validation ? parts.validation : parts.test;
    }
    if (listing_.folders.size() == 1 && is_named_as_no_class(listing_.folders[0]) && depth_ < kDeepestWrapper) {
      return FolderLayout(listing_.folders[0], tree_, depth_ + 1).as_part();
    }
    return has_classes() ? std::optional(class_folders(folder_)) : std::nullopt;
  }

  /// Nothing if the folders are classes, which may well be called "train" and "test".
  std::optional<Parts> part_folders(const Paths& folders) const {
    Paths named = folders;
    std::erase_if(named, [](const fs::path& folder) { return !part_of(folder); });
    std::set<std::optional<PartName>> names;
    for (const fs::path& folder : named) names.insert(part_of(folder));
    const bool has_others = named.size() < folders.size();
    if (named.empty() || (has_others && (names.size() == 1 || !names.contains(PartName::Train)))) return std::nullopt;
    // As in covid_test and pregnancy_test.
    if (named.size() > 1 && names.size() == 1 && std::ranges::none_of(named, has_exact_name)) return std::nullopt;

    Parts parts = labelled_folders(named);
    const bool has_labels = parts.train || parts.validation || parts.test;
    if (!parts.train || !parts.validation || !parts.test) add_tables(parts);
    if (parts.train || (has_labels && !names.contains(PartName::Train))) return parts;
    if (!has_labels && (parts.validation || parts.test)) return parts;
    // Among classes, "train" is a vehicle, and "test_tube" and "freight_train" are things.
    const bool are_exact = std::ranges::all_of(named, has_exact_name);
    if (!has_labels && (are_exact ? has_others : names.size() == 1)) return std::nullopt;
    if (!has_labels && !tables_.empty()) return parts_of_tables(tables_, tree_);
    const auto train = std::ranges::find(named, PartName::Train, part_of);
    fail(
        "{} holds images, but no folders, and no table lists them; sort them into one folder for each class, put a "
        "table of their names and classes beside it, or rename it if it is a class",
        (train != named.end() ? *train : named.front()).string());
  }

  /// train/ is the part, and not train_augmented/ beside it.
  Parts labelled_folders(const Paths& named) const {
    Parts parts;
    for (const bool is_exact : {true, false}) {
      Parts found;
      for (const fs::path& folder : named) {
        const PartName name = part_of(folder).value_or(PartName::Unlabelled);
        if (name == PartName::Unlabelled || has_exact_name(folder) != is_exact || parts[name]) continue;
        if (std::optional<Part> part = FolderLayout(folder, tree_, depth_).as_part())
          set_part(found[name], std::move(*part));
      }
      for (const PartName name : kLabelledParts) {
        if (!parts[name]) parts[name] = found[name];
      }
    }
    return parts;
  }

  /// For the parts that have no class folders.
  void add_tables(Parts& parts) const {
    FolderLayout rest = *this;
    std::erase_if(rest.tables_, [&](const fs::path& table) {
      return parts[part_mentioned(table.stem().string()).value_or(PartName::Train)].has_value();
    });
    const Paths tables = rest.tables_of_photos();
    if (tables.empty()) return;
    Parts listed = parts_of_tables(tables, tree_);
    for (const PartName name : kLabelledParts) {
      const bool has_targets = listed[name] && (listed.train || listed[name]->table->filled_columns().size() > 1);
      if (!parts[name] && has_targets) parts[name] = listed[name];
    }
  }

  fs::path folder_;
  Tree tree_;
  int depth_;
  Listing listing_;
  Paths tables_;
};

/// Nothing if it is neither a table nor a description of annotated photos. A .json or .txt file may be either.
std::optional<Parts> parts_of_file(const fs::path& file, const Tree& tree, Prefer prefer) {
  if (is_table(file)) return parts_of_table(file, tree);
  if (!may_be_table(file) || prefer == Prefer::Annotations) return annotated_parts_of_file(file, tree);
  const bool is_json = lower_name(file).ends_with(".json");
  if (is_json && coco_content(file, *tree) != Content::Other) return annotated_parts_of_file(file, tree);
  const Parts parts = parts_of_table(file, tree);
  const bool may_list_photos = !is_json && parts.train && parts.train->table->filled_columns().size() == 1;
  return may_list_photos ? annotated_parts_of_file(file, tree).value_or(parts) : parts;
}

Parts find_parts_on_disk(const fs::path& data, Prefer prefer) {
  const fs::path archive = enclosing_zip(data);
  const Tree tree = archive.empty() ? std::make_shared<FileTree>() : open_zip(archive);
  if (std::optional<Parts> parts = tree->is_file(data) ? parts_of_file(data, tree, prefer) : std::nullopt)
    return *parts;
  if (archive.empty()) {
    std::error_code error;
    const fs::file_status status = fs::status(data, error);
    if (error) fail("cannot read {}: {}; {}", data.string(), error.message(), kKindsOfData);
    if (!fs::is_directory(status)) {
      const bool is_npz =
          lower_name(data).ends_with(".npz") ||
          (!is_one_of(lower_case(data.extension().string()), {".xlsx", ".ods"}) && InputFile(data).start(2) == "PK");
      require(is_npz, "{} is no data set; {}", data.string(), kKindsOfData);
      return {.train = Part{Part::Format::Npz, data}};
    }
  }
  const FolderLayout layout(data, tree);
  return layout.parts(prefer).value_or(Parts{.train = layout.class_folders(data)});
}

}  // namespace

Parts find_parts(const Data& data, Prefer prefer) {
  if (const auto* path = std::get_if<fs::path>(&data)) return find_parts_on_disk(*path, prefer);
  const Part::Format format =
      std::holds_alternative<TensorMap>(data) ? Part::Format::Arrays : Part::Format::ReadyBatches;
  return {.train = Part{.format = format, .in_memory = &data}};
}

}  // namespace burnish::data
