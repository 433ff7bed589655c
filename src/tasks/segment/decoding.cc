#include "tasks/segment/decoding.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "base/error.h"
#include "base/rows.h"
#include "data/annotated/class_map.h"
#include "tasks/class_names.h"

namespace burnish::segment {
namespace {

/// The cells of a map that the photo covers, which are at least one.
data::Region window_of(const tasks::PhotoPlace& photo, data::Size map) {
  const auto cells = [](double start, double length, int64_t input, int64_t count) {
    const double scale = 1.0 * count / input, first = std::min(std::nearbyint(start * scale), count - 1.0);
    return std::pair(first, std::max(1.0, std::nearbyint((start + length) * scale) - first));
  };
  const auto [top, height] = cells(photo.place.top, photo.place.height, photo.input.height, map.height);
  const auto [left, width] = cells(photo.place.left, photo.place.width, photo.input.width, map.width);
  return {top, left, height, width};
}

/// The two cells around a pixel's center, and the second one's share.
struct Blend {
  int32_t first, second;
  float share;
};

std::vector<Blend> blends(double start, double cells, int64_t pixels) {
  std::vector<Blend> all;
  for (int64_t i = 0; i < pixels; ++i) {
    const double place = start + std::clamp((i + 0.5) * cells / pixels - 0.5, 0.0, cells - 1);
    const auto first = static_cast<int32_t>(place);
    all.push_back({first, static_cast<int32_t>(std::ceil(place)), static_cast<float>(place - first)});
  }
  return all;
}

/// By how much the second of two classes must score higher than the first, which has 0 where there is one channel.
float margin_for(double threshold, MapOutput::Activation activation, int64_t channels) {
  using Activation = MapOutput::Activation;
  if (activation == Activation::None || activation == Activation::LogSoftmax)
    return static_cast<float>(std::log(threshold) - std::log1p(-threshold));
  return static_cast<float>(channels == 1 ? threshold : 2 * threshold - 1);
}

Tensor resized_indices(const MapOutput& output, const Tensor& row, const tasks::PhotoPlace& photo) {
  Shape shape = row.shape();
  std::erase(shape, 1);
  require(shape.size() == 2, "\"{}\" has the shape {}, which is not one class for each pixel; give another --task",
          output.name, to_string(row.shape()));
  return data::resized_map(row.as(DType::Int16).reshaped(shape), window_of(photo, {shape[0], shape[1]}), photo.photo);
}

}  // namespace

Tensor decode_map(const MapOutput& output, const Tensor& batch, int64_t sample, const tasks::PhotoPlace& photo,
                  std::optional<double> threshold) {
  const Tensor row = take_rows(batch, std::vector{sample});
  if (output.gives_indices()) {
    require(!threshold, "--threshold needs scores, and the model gives only classes; leave it out");
    return resized_indices(output, row, photo);
  }
  const ScoreLayout layout = layout_of(output, row.shape(), photo.input);
  const auto [axis, channels, size] = layout;
  require(!threshold || channels <= 2, "--threshold is for two classes, and the model picks one of {}; leave it out",
          channels);
  require(channels <= data::kMaxAnnotatedClasses, "\"{}\" has {} classes, and a mask at most {}; check --class-axis",
          output.name, channels, data::kMaxAnnotatedClasses);
  const float margin = margin_for(threshold.value_or(0.5), output.activation, channels);
  const Tensor floats = row.as(DType::Float32);
  const int64_t cell_stride = axis == 3 ? channels : 1, class_stride = axis == 3 ? 1 : size.height * size.width;

  const data::Region window = window_of(photo, size);
  const std::vector<Blend> columns = blends(window.left, window.width, photo.photo.width);
  Tensor map = data::filled_map(photo.photo, 0);
  int16_t* classes = map.values<int16_t>().data();
  std::vector<float> line(size.width), best(columns.size());
  for (const Blend& rows : blends(window.top, window.height, photo.photo.height)) {
    std::ranges::fill(best, channels == 1 ? margin : -INFINITY);
    for (int64_t c = 0; c < channels; ++c) {
      const float* plane = floats.values<float>().data() + c * class_stride;
      const float *upper = plane + rows.first * size.width * cell_stride,
                  *lower = plane + rows.second * size.width * cell_stride;
      const float lead = c == 0 && channels == 2 ? margin : 0;
      for (int64_t x = 0; x < size.width; ++x)
        line[x] = (1 - rows.share) * upper[x * cell_stride] + rows.share * lower[x * cell_stride];
      const auto index = static_cast<int16_t>(channels == 1 ? 1 : c);
      for (size_t x = 0; x < columns.size(); ++x) {
        const auto [first, second, share] = columns[x];
        const float score = (1 - share) * line[first] + share * line[second] + lead;
        classes[x] = score > best[x] ? index : classes[x];
        best[x] = score > best[x] ? score : best[x];
      }
    }
    classes += columns.size();
  }
  return map;
}

tasks::Answer mask_answer(const Tensor& map, const std::vector<std::string>& labels) {
  std::vector<int64_t> pixels(std::ranges::max(map.values<int16_t>()) + 1);
  for (const int16_t index : map.values<int16_t>()) ++pixels.at(index);
  tasks::Answer answer{.kind = tasks::Answer::Kind::Mask, .mask = map};
  for (int64_t index = 0; index < std::ssize(pixels); ++index) {
    if (pixels[index] == 0) continue;
    answer.predictions.push_back({index, tasks::label_of(index, labels), 1.0 * pixels[index] / map.size()});
  }
  std::ranges::stable_sort(answer.predictions, std::greater(), &Prediction::probability);
  return answer;
}

}  // namespace burnish::segment
