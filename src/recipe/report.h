#pragma once

#include <map>
#include <string>
#include <vector>

#include "burnish/train.h"
#include "data/image.h"
#include "recipe/loop_state.h"

namespace burnish::recipe {

struct ReportContent {
  std::string model_name;
  const TrainResult& result;
  const std::vector<TracePoint>& trace;
  /// None, or for each of the validation's mistakes its image, if it has one.
  const std::vector<data::Image>& pictures;
  std::map<std::string, std::string> settings;
};

/// One HTML page that needs no other file, and runs no script.
std::string report_page(const ReportContent& content);

}  // namespace burnish::recipe
