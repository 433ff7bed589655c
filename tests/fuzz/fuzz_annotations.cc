// A folder of photos with boxes or masks. The fuzzers of YOLO, COCO, VOC and masks differ only in their first inputs.
#include "data/layouts/annotated_parts.h"
#include "harness.h"
#include "packed_folder.h"
#include "reading.h"

void burnish::fuzz::try_input(std::string_view bytes) {
  const auto folder = std::make_shared<PackedFolder>(bytes);
  const std::optional<data::Parts> parts =
      data::annotated_parts_of_folder(PackedFolder::kRoot, folder, data::Prefer::Annotations, [] { return false; });
  if (parts) read_annotations(*parts);
}
