#include "data/annotated/annotation_reader.h"

#include <algorithm>

#include "base/error.h"
#include "base/hash.h"
#include "base/wording.h"
#include "data/image/decode.h"
#include "data/image/deep_images.h"

namespace burnish::data {
namespace {

struct ScannedPhoto {
  AnnotatedDataset::Entry entry;
  Picture picture;
  MaskCensus census;
  /// With the file's name; "" if the photo can be used.
  std::string fault;
};

ScannedPhoto scan_photo(AnnotatedPhoto annotated, bool has_mask_file, const InputFormat& format,
                        const FileTree& files) {
  ScannedPhoto result{{std::move(annotated)}};
  AnnotatedDataset::Entry& entry = result.entry;
  const std::string* file = &entry.annotated.path;
  try {
    std::string bytes = files.read_image(*file);
    entry.hash = hash_text(bytes);
    const Picture& picture = result.picture = decode_resized(
        bytes, [&](Size photo) { return AnnotatedDataset::kept_size(photo, format); }, format.range);
    entry.size = picture.photo_size;
    entry.frame = frame_of_objects(entry.annotated, entry.size, picture.orientation);
    if (!has_mask_file) return result;
    require(!entry.annotated.annotation_file.empty(), "it has no mask");
    file = &entry.annotated.annotation_file;
    bytes = files.read_image(*file);
    entry.mask_hash = hash_text(bytes);
    const StoredMask mask = decode_mask(bytes);
    entry.frame = frame_of_mask({mask.size, mask.orientation}, entry.size, picture.orientation);
    result.census = MaskCensus(mask, *file);
  } catch (const Error& error) {
    result.fault = fmt::format("{} ({})", *file, error.what());
  }
  return result;
}

/// Throws Error if the files cannot be read. Photos that are missing count as skipped.
void take_faults(const PairedFiles& files, Annotations& annotations) {
  require(files.ambiguity.empty(), "{}", files.ambiguity);
  annotations.skipped_photos.include(files.missing_photos);
}

Annotations read_objects(const Part& part, Wanted wanted) {
  const AnnotatedFiles& files = *part.annotated;
  Annotations annotations = part.format == Part::Format::Coco   ? read_coco(part.path, files, *part.files, wanted)
                            : part.format == Part::Format::Yolo ? read_yolo(files, *part.files, wanted)
                                                                : read_voc(files, *part.files);
  take_faults(files.objects, annotations);
  // Before the photos are decoded.
  require(annotations.class_names.size() <= kMaxAnnotatedClasses, "{} has over {} classes; use fewer", part.origin(),
          kMaxAnnotatedClasses);
  return annotations;
}

void add_misfit(const AnnotatedDataset::Entry& entry, Size other, Faults& faults) {
  faults.add("{} is {}x{}, but {} has {}x{}", entry.annotated.path, entry.size.height, entry.size.width,
             entry.annotated.annotation_file, other.height, other.width);
}

void warn_of_all(const Faults& faults, const char* start, const char* noun, size_t most, const RunContext& context) {
  if (faults.count() > 0)
    context.warn(fmt::format("{} {}:{}", start, counted(faults.count(), noun), faults.lines(most)));
}

/// Turns the part's own classes into those of the run.
void match_classes(std::vector<AnnotatedDataset::Entry>& entries, const std::vector<std::string>& own,
                   ClassNames& classes) {
  std::vector<bool> is_used(own.size());
  for (const auto& entry : entries) {
    for (const Object& object : entry.annotated.objects) {
      is_used.resize(std::max<size_t>(is_used.size(), object.class_index + 1));
      is_used[object.class_index] = true;
    }
  }
  std::vector<int> index(is_used.size());
  for (int i = 0; i < std::ssize(index); ++i) {
    // Only the first part brings classes of which it has no object.
    if (is_used[i] || classes.known() == 0) index[i] = own.empty() ? classes.numbered(i) : classes.named(own[i]);
  }
  for (auto& entry : entries) {
    for (Object& object : entry.annotated.objects) object.class_index = index[object.class_index];
  }
}

}  // namespace

AnnotationReader::AnnotationReader(Preprocessing preprocessing, RunContext& context,
                                   const std::vector<std::string>& known_classes)
    : preprocessing_(std::move(preprocessing)), context_(context), classes_(known_classes) {}

void AnnotationReader::set_preprocessing(const Preprocessing& chosen) {
  preprocessing_ = chosen;
  for (const std::shared_ptr<AnnotatedDataset>& dataset : datasets_) dataset->format = chosen.format;
}

Samples AnnotationReader::read_boxes(const Part& part, bool may_change_range) {
  require(has_boxes(part), "{} has no boxes; pass data in the format of YOLO, COCO or Pascal VOC", part.origin());
  Annotations annotations = read_objects(part, Wanted::Boxes);
  Entries entries = scan_objects(part, annotations, Wanted::Boxes, may_change_range);
  match_classes(entries, annotations.class_names, classes_);
  return finish(std::make_shared<BoxDataset>(std::move(entries), preprocessing_.format, budget_, part.files), part,
                annotations);
}

Samples AnnotationReader::read_masks(const Part& part, bool may_change_range) {
  require(has_masks(part), "{} has no masks; pass images beside their masks, or polygons in the format of COCO or YOLO",
          part.origin());
  if (!part.annotated->masks.pairs.empty()) return read_mask_files(part, may_change_range);
  Annotations annotations = read_objects(part, Wanted::Outlines);
  Entries entries = scan_objects(part, annotations, Wanted::Outlines, may_change_range);
  const int background = classes_.background(annotations.class_names);
  match_classes(entries, annotations.class_names, classes_);
  return finish(std::make_shared<MaskDataset>(std::move(entries), MaskCoding(), background, preprocessing_.format,
                                              budget_, part.files),
                part, annotations);
}

Samples AnnotationReader::read_mask_files(const Part& part, bool may_change_range) {
  const AnnotatedFiles& files = *part.annotated;
  Annotations annotations;
  take_faults(files.masks, annotations);
  for (const auto& [photo, mask] : files.masks.pairs) annotations.photos.push_back({photo, mask});
  std::vector<Legend> legends;
  for (const std::filesystem::path& file : files.legends) legends.push_back(read_legend(file, *part.files));
  // A data.yaml beside boxes names those, and has no background.
  if (!has_boxes(part)) {
    Legend& described = legends.emplace_back(Legend{"the data's YAML file"});
    for (const std::string& name : files.class_names)
      described.entries.push_back({name, static_cast<int>(described.entries.size())});
  }
  std::erase_if(legends, [](const Legend& legend) { return legend.entries.empty(); });

  MaskCensus census;
  Entries entries = scan(part, annotations, may_change_range, &census);
  Faults misfits;
  for (const AnnotatedDataset::Entry& entry : entries) {
    const Size size = upright_size(entry.frame.size, entry.frame.orientation);
    if (!have_same_aspect(size, entry.size)) add_misfit(entry, size, misfits);
  }
  warn_of_all(misfits, "stretching the masks of", "image", 3, context_);
  MaskCoding coding = interpreter_.interpret(census, legends, classes_, part.origin(), context_);
  require(classes_.all().size() > 1, "all masks of {} have the same one value, as {} has; give each class its own",
          part.origin(), entries[0].annotated.annotation_file);
  return finish(std::make_shared<MaskDataset>(std::move(entries), std::move(coding), kVoidClass, preprocessing_.format,
                                              budget_, part.files),
                part, annotations);
}

AnnotationReader::Entries AnnotationReader::scan(const Part& part, Annotations& annotations, bool may_change_range,
                                                 MaskCensus* census) {
  std::vector<AnnotatedPhoto> photos = std::move(annotations.photos);
  InputFormat& format = preprocessing_.format;
  ProgressMeter meter(context_, "reading images", photos.size());
  Entries entries;
  entries.reserve(photos.size());
  Extent extent;
  bool all_are_deep = true;
  for (size_t first = 0; first < photos.size();) {
    std::vector<ScannedPhoto> group(std::min<size_t>(8 * context_.pool.size(), photos.size() - first));
    context_.pool.run(group.size(), [&](int64_t i, int /*worker*/) {
      group[i] = scan_photo(std::move(photos[first + i]), census != nullptr, format, *part.files);
    });
    for (ScannedPhoto& photo : group) {
      if (!photo.fault.empty()) {
        annotations.skipped_photos.add("{}", photo.fault);
        continue;
      }
      photo.entry.cached.keep(photo.picture, *budget_);
      if (census != nullptr) census->include(photo.census);
      extent.include(photo.picture.extent);
      all_are_deep &= static_cast<bool>(photo.picture.extent);
      entries.push_back(std::move(photo.entry));
    }
    meter.advance_to(first += group.size());
  }
  require(!entries.empty(), "no image of {} can be used; put whole {} files where the annotations expect them:{}",
          part.origin(), kReadableFormats, annotations.skipped_photos.lines(3));
  if (extent)
    format.range = range_for_part(extent, all_are_deep, format.range, may_change_range, part.origin(), context_);
  return entries;
}

AnnotationReader::Entries AnnotationReader::scan_objects(const Part& part, Annotations& annotations, Wanted wanted,
                                                         bool may_change_range) {
  Entries entries = scan(part, annotations, may_change_range);
  Faults scaled, unscaled;
  int64_t objects = 0, without_file = 0;
  for (AnnotatedDataset::Entry& entry : entries) {
    const Size recorded = entry.annotated.recorded_size;
    if (recorded.height > 0 && recorded.width > 0 && upright_size(recorded, entry.frame.orientation) != entry.size) {
      add_misfit(entry, recorded, entry.frame.size == recorded ? scaled : unscaled);
    }
    align_objects(entry.annotated, entry.frame, entry.size, wanted, annotations);
    objects += entry.annotated.objects.size();
    without_file += entry.annotated.annotation_file.empty() ? 1 : 0;
  }
  require(objects > 0 || annotations.skipped_objects.count() == 0,
          "no object of {} can be used; mend the annotations:{}", part.origin(), annotations.skipped_objects.lines(3));
  warn_of_all(scaled, "scaling the objects of", "resized image", 3, context_);
  warn_of_all(unscaled, "passing over the recorded size of", "image", 3, context_);
  if (annotations.class_names.empty() && classes_.known() == 0 && objects > 0) {
    context_.warn(fmt::format("nothing names the classes of {}, so they are numbered; write their names in classes.txt",
                              part.origin()));
  }
  if (without_file > 0) {
    context_.note(fmt::format("Taking {} without a label file in {} to show no objects", counted(without_file, "image"),
                              part.origin()));
  }
  return entries;
}

Samples AnnotationReader::finish(std::shared_ptr<AnnotatedDataset> dataset, const Part& part,
                                 const Annotations& annotations) {
  for (const std::string& warning : part.annotated->warnings) context_.warn(warning);
  warn_of_all(annotations.skipped_photos, "skipped", "image", Faults::kMostNamed, context_);
  warn_of_all(annotations.skipped_objects, "skipped", "object", Faults::kMostNamed, context_);
  classes_.settle();
  datasets_.push_back(dataset);
  Samples samples = all_of(std::move(dataset), part.origin());
  samples.class_names = classes_.all();
  samples.skipped = annotations.skipped_photos.count();
  return samples;
}

}  // namespace burnish::data
