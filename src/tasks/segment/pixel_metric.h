#pragma once

#include <memory>

#include "data/annotated/mask_dataset.h"
#include "tasks/metric.h"
#include "tasks/segment/map_output.h"

namespace burnish::segment {

struct ScoredPhoto {
  double miou = 0;
  int64_t sample = 0;
  /// The model's classes, at the size at which they are shown.
  Tensor answer;
};

/// Gives `miou` and `pixel_accuracy` over all pixels, at the masks' own size. The scores' `details` are a vector of
/// ScoredPhoto: the few worst and the few best, in rising order.
std::unique_ptr<tasks::Metric> pixel_metric(MapOutput output, std::vector<std::string> labels,
                                            const data::MaskDataset& masks, ThreadPool& pool);

}  // namespace burnish::segment
