// Photos with boxes, outlines or masks, as their files describe them. No photo has been opened yet.
#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "base/box.h"
#include "data/formats/faults.h"
#include "data/formats/listing.h"
#include "data/image/image.h"

namespace burnish::data {

/// A mask holds its classes in 16 bits.
constexpr int kMaxAnnotatedClasses = 32767;

/// The pixels of one object.
struct Outline {
  bool empty() const { return polygons.empty() && runs.empty(); }
  Box bounds() const;

  /// Each is x, y, x, y and so on, for three corners or more.
  std::vector<std::vector<float>> polygons;
  /// The lengths of runs outside and inside by turns, column by column through an image of `runs_size`.
  std::vector<uint32_t> runs;
  Size runs_size;
};

struct Object {
  /// A detector is neither rewarded nor blamed for finding it.
  bool is_optional() const { return is_crowd || is_difficult; }

  Box box;
  int32_t class_index = 0;
  bool is_crowd = false;
  bool is_difficult = false;
  /// For messages: its line, or its id.
  int64_t place = 0;
  /// Only where masks are wanted.
  std::shared_ptr<Outline> outline;
};

struct AnnotatedPhoto {
  std::string path;
  /// The file that has its objects, or its mask.
  std::string annotation_file;
  /// What the annotations say of the photo's size; 0 if nothing.
  Size recorded_size;
  std::vector<Object> objects;
};

struct Annotations {
  /// Reports an object that is left out.
  void skip_object(const std::string& file, int64_t place, std::string_view cause);

  /// They may repeat. Empty where the classes are only numbered.
  std::vector<std::string> class_names;
  std::vector<AnnotatedPhoto> photos;
  /// Whether coordinates are shares of the photo's width and height.
  bool is_relative = false;
  /// What an object's `place` is.
  const char* place_noun = "line";
  /// Each with its place and the cause.
  Faults skipped_photos, skipped_objects;
};

struct PhotoAndFile {
  std::string photo;
  /// "" if the photo has none.
  std::string file;
};

/// One part's photos, with files of one kind.
struct PairedFiles {
  std::vector<PhotoAndFile> pairs;
  /// Photos that are listed or annotated but not there, each with its place.
  Faults missing_photos;
  /// Why they cannot be read, if two files fit a photo equally well.
  std::string ambiguity;
};

/// The files of one part.
struct AnnotatedFiles {
  /// YOLO's or VOC's.
  PairedFiles objects;
  PairedFiles masks;
  /// Those that a COCO file may mean.
  std::vector<std::string> photos;
  bool has_outlines = false;
  /// Whether the numbers after a YOLO box are keypoints.
  bool has_keypoints = false;
  /// From a data.yaml.
  std::vector<std::string> class_names;
  /// Files that name the classes, the nearest first.
  std::vector<std::filesystem::path> legends;
  std::vector<std::string> warnings;
};

enum class Wanted { Boxes, Outlines };

Annotations read_yolo(const AnnotatedFiles& files, const FileTree& tree, Wanted wanted);
Annotations read_voc(const AnnotatedFiles& files, const FileTree& tree);
Annotations read_coco(const std::filesystem::path& file, const AnnotatedFiles& files, const FileTree& tree,
                      Wanted wanted);

/// What a look at a file shows, without reading it through.
enum class Content { Other, Boxes, Outlines };
Content yolo_content(const std::filesystem::path& file, const FileTree& tree);
Content voc_content(const std::filesystem::path& file, const FileTree& tree);
Content coco_content(const std::filesystem::path& file, const FileTree& tree);

}  // namespace burnish::data
