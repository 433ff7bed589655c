// A zip archive, whose names are searched for every layout of data, and whose files are then read.
#include "harness.h"
#include "reading.h"

void burnish::fuzz::try_input(std::string_view bytes) {
  const data::Parts parts = data::find_parts(as_file(bytes, "input.zip"));
  read_samples(parts, model_of_photos());
  if (parts.train && parts.train->annotated) read_annotations(parts);
}
