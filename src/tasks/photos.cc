#include "tasks/photos.h"

#include "base/error.h"

namespace burnish::tasks {

data::Preprocessing given_preprocessing(const Request& request, std::optional<data::Size> own_size) {
  data::Preprocessing given = data::find_preprocessing(request.model, request.images, own_size);
  if (request.checkpoint) given.format.range = data::recorded_preprocessing(*request.checkpoint).range;
  return given;
}

void settle_image_options(const data::Preprocessing& chosen, ImageOptions& options, const RunContext& context) {
  if (!chosen.source.empty()) context.note(fmt::format("Using {}, as {} says", flags_of(chosen), chosen.source));
  if (chosen.normalize != "custom") options.normalize = chosen.normalize;
  options.bgr = chosen.format.bgr;
  options.size = {chosen.format.size.height, chosen.format.size.width};
}

std::string flags_of(const data::Preprocessing& preprocessing) {
  return format_message("--normalize {}{}", preprocessing.normalize,
                        preprocessing.format.bgr ? format_message(" --bgr") : "");
}

void describe_preprocessing(const data::Preprocessing& preprocessing, TrainResult& result) {
  result.normalize = preprocessing.normalize;
  result.bgr = preprocessing.format.bgr;
}

}  // namespace burnish::tasks
