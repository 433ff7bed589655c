// What the tasks on photos do alike with their preprocessing.
#pragma once

#include "tasks/task.h"

namespace burnish::tasks {

/// As the user and the model give it. A resumed run keeps the range of deep images that it began with.
data::Preprocessing given_preprocessing(const Request& request, std::optional<data::Size> own_size);

/// Writes what was chosen into the options, which a checkpoint keeps.
void settle_image_options(const data::Preprocessing& chosen, ImageOptions& options, const RunContext& context);

/// The options that would give this normalization, for a message.
std::string flags_of(const data::Preprocessing& preprocessing);

void describe_preprocessing(const data::Preprocessing& preprocessing, TrainResult& result);

}  // namespace burnish::tasks
