#include "tasks/segment/pixel_metric.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "report/html.h"
#include "tasks/segment/decoding.h"

namespace burnish::segment {
namespace {

constexpr size_t kPhotosAtEachEnd = 6;
/// The longer side of a photo in the report.
constexpr int64_t kShownSide = 320;
constexpr size_t kMostClassesInMatrix = 1000;

data::Size shown_size(data::Size photo) { return report::shrunk(photo, kShownSide); }

/// Of one class.
struct PixelCounts {
  PixelCounts& operator+=(const PixelCounts& other) {
    return *this = {present + other.present, predicted + other.predicted, both + other.both};
  }
  bool occurs() const { return present + predicted > 0; }
  double iou() const { return both / (present + predicted - both); }

  double present = 0, predicted = 0, both = 0;
};

/// Over the classes that are present or predicted; NaN if there are none.
double mean_iou(const std::vector<PixelCounts>& classes) {
  double sum = 0;
  for (const PixelCounts& counts : classes) sum += counts.occurs() ? counts.iou() : 0;
  return sum / static_cast<double>(std::ranges::count_if(classes, &PixelCounts::occurs));
}

class PixelMetric final : public tasks::Metric {
 public:
  PixelMetric(MapOutput output, std::vector<std::string> labels, const data::MaskDataset& masks, ThreadPool& pool)
      : output_(std::move(output)),
        labels_(std::move(labels)),
        masks_(masks),
        pool_(pool),
        classes_(labels_.size()),
        confusion_(labels_.size() <= kMostClassesInMatrix ? labels_.size() * labels_.size() : 0) {}

  /// Masks may be large, so only as many are held as there are threads.
  void add(const TensorMap& outputs, const data::Shard& shard) override {
    for (size_t first = 0; first < shard.samples.size(); first += pool_.size()) {
      const size_t count = std::min<size_t>(pool_.size(), shard.samples.size() - first);
      std::vector<Tensor> truths(count), answers(count);
      pool_.run(count, [&](int64_t i, int /*worker*/) {
        const int64_t sample = shard.samples[first + i];
        truths[i] = masks_.mask(sample);
        if (!truths[i]) return;
        const data::Region place = placement(masks_.photo_size(sample), masks_.format);
        answers[i] = decode_map(output_, outputs.at(output_.name), first + i,
                                {data::size_of_map(truths[i]), place, masks_.format.size});
      });
      for (size_t i = 0; i < count; ++i) {
        if (truths[i]) compare(shard.samples[first + i], truths[i], answers[i]);
      }
    }
  }

  std::vector<double> state() const override {
    std::vector<double> state = confusion_;
    for (const PixelCounts& counts : classes_)
      state.insert(state.end(), {counts.present, counts.predicted, counts.both});
    for (const ScoredPhoto& photo : photos_) {
      state.insert(state.end(), {photo.miou, static_cast<double>(photo.sample)});
      std::ranges::copy(photo.answer.values<int16_t>(), std::back_inserter(state));
    }
    return state;
  }

  void merge(std::span<const double> state) override {
    auto next = state.begin();
    for (double& count : confusion_) count += *next++;
    for (PixelCounts& counts : classes_) counts += {*next++, *next++, *next++};
    while (next != state.end()) {
      ScoredPhoto photo{*next++, static_cast<int64_t>(*next++)};
      photo.answer = data::filled_map(shown_size(masks_.photo_size(photo.sample)), 0);
      for (int16_t& index : photo.answer.values<int16_t>()) index = static_cast<int16_t>(*next++);
      keep(std::move(photo));
    }
  }

  void write(tasks::Scores& scores) const override {
    Evaluation& evaluation = scores.evaluation;
    PixelCounts all;
    for (size_t c = 0; c < classes_.size(); ++c) {
      const PixelCounts& counts = classes_[c];
      ClassFigures& figures = evaluation.classes.emplace_back(ClassFigures{labels_[c], std::llround(counts.present)});
      if (counts.predicted > 0) figures.precision = counts.both / counts.predicted;
      if (counts.present > 0) figures.recall = counts.both / counts.present;
      if (counts.occurs()) figures.metrics["iou"] = counts.iou();
      all += counts;
    }
    for (auto row = confusion_.begin(); row != confusion_.end(); row += std::ssize(classes_))
      evaluation.confusion.emplace_back(row, row + std::ssize(classes_));
    evaluation.metrics = {{"miou", mean_iou(classes_)}, {"pixel_accuracy", all.both / all.present}};
    scores.details = photos_;
  }

 private:
  void compare(int64_t sample, const Tensor& truth, const Tensor& answer) {
    std::vector<PixelCounts> own(classes_.size());
    const int16_t* next = answer.values<int16_t>().data();
    for (const int16_t target : truth.values<int16_t>()) {
      const int16_t predicted = *next++;
      if (target < 0) continue;
      ++own.at(target).present;
      ++own.at(predicted).predicted;
      own[target].both += target == predicted ? 1 : 0;
      if (!confusion_.empty()) ++confusion_[target * own.size() + predicted];
    }
    for (size_t c = 0; c < own.size(); ++c) classes_[c] += own[c];
    if (const double miou = mean_iou(own); !std::isnan(miou))
      keep({miou, sample, data::resized_map(answer, shown_size(masks_.photo_size(sample)))});
  }

  void keep(ScoredPhoto photo) {
    photos_.push_back(std::move(photo));
    std::ranges::sort(photos_, {}, [](const ScoredPhoto& one) { return std::pair(one.miou, one.sample); });
    if (photos_.size() > 2 * kPhotosAtEachEnd) photos_.erase(photos_.begin() + kPhotosAtEachEnd);
  }

  MapOutput output_;
  std::vector<std::string> labels_;
  const data::MaskDataset& masks_;
  ThreadPool& pool_;
  std::vector<PixelCounts> classes_;
  /// Row by row; empty for too many classes.
  std::vector<double> confusion_;
  std::vector<ScoredPhoto> photos_;
};

}  // namespace

std::unique_ptr<tasks::Metric> pixel_metric(MapOutput output, std::vector<std::string> labels,
                                            const data::MaskDataset& masks, ThreadPool& pool) {
  return std::make_unique<PixelMetric>(std::move(output), std::move(labels), masks, pool);
}

}  // namespace burnish::segment
