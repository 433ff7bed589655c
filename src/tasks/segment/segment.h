// A class for each pixel of a photo.
#pragma once

#include "tasks/task.h"

namespace burnish::segment {

constexpr const char* kName = "segment";

bool is_segmenter(const Model& model);
bool recognizes(tasks::Request& request);
std::unique_ptr<tasks::Task> open(const tasks::Request& request);

}  // namespace burnish::segment
