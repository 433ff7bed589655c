#include "tasks/detect/findings.h"

#include <algorithm>

#include "base/wording.h"
#include "data/image/drawing.h"
#include "data/image/resize.h"
#include "report/chart.h"
#include "report/class_sections.h"
#include "report/html.h"
#include "tasks/detect/box_metric.h"

namespace burnish::detect {
namespace {

constexpr size_t kCurvesInChart = 5, kMostCurves = 30;
constexpr int64_t kShownSide = 400;

std::string precision_curves(const Evaluation& scores, const BoxDetails& details) {
  std::vector<report::Curve> curves;
  for (size_t index = 0; index < details.classes.size() && curves.size() < kMostCurves; ++index) {
    if (details.classes[index].objects == 0) continue;
    report::Curve& curve = curves.emplace_back(
        report::Curve{scores.classes[index].label, static_cast<int>(curves.size() % kCurvesInChart)});
    for (const double precision : details.classes[index].curve)
      curve.points.push_back({0.01 * static_cast<double>(curve.points.size()), precision});
  }
  std::string charts;
  for (std::span rest(curves); !rest.empty(); rest = rest.subspan(std::min(rest.size(), kCurvesInChart))) {
    const std::span some = rest.first(std::min(rest.size(), kCurvesInChart));
    charts += report::chart("Precision", {some.begin(), some.end()}, {"recall", 1});
  }
  return report::section("Precision against recall, at an overlap of 0.5",
                         R"(<div class="charts">)" + charts + "</div>");
}

std::string figure_of(const ScoredPhoto& photo, const Evaluation& scores, data::BoxDataset& photos) {
  const data::Image whole = photos.image(photo.sample);
  if (!whole) return "";
  const data::Size size = photos.photo_size(photo.sample);
  const float scale = static_cast<float>(kShownSide) / static_cast<float>(std::max(size.height, size.width));
  const data::Image image =
      data::resized(whole, {ceil_div(size.height * kShownSide, std::max(size.height, size.width)),
                            ceil_div(size.width * kShownSide, std::max(size.height, size.width))});
  const auto drawn = [&](const Box& box, int32_t index, const std::string& more) {
    return data::DrawnBox{{box.left * scale, box.top * scale, box.right * scale, box.bottom * scale},
                          scores.classes[index].label + more,
                          index};
  };
  std::vector<data::DrawnBox> wanted, given;
  for (const data::Object& object : photos.boxes(photo.sample))
    wanted.push_back(drawn(object.box, object.class_index, ""));
  for (const Detection& answer : photo.answers)
    given.push_back(drawn(answer.box, answer.class_index, fmt::format(" {:.0f}%", 100 * answer.score)));
  return report::photo_figure(photos.file(photo.sample),
                              report::picture(with_boxes(image, wanted)) + report::picture(with_boxes(image, given)),
                              fmt::format("{} labelled, {} found; F1 {:.2f}", wanted.size(), given.size(), photo.f1));
}

}  // namespace

std::vector<std::string> judge_boxes(const Evaluation& scores) {
  std::vector<std::string> advice, lost, weak, absent;
  for (const ClassFigures& figures : scores.classes) {
    if (figures.samples == 0) absent.push_back(figures.label);
    if (figures.recall == 0) lost.push_back(fmt::format("{} (0 of {})", figures.label, counted(figures.samples)));
    if (figures.recall > 0 && figures.recall < 0.5) weak.push_back(figures.label);
  }
  if (!lost.empty())
    advice.push_back(fmt::format("Never found with a probability of {} or more: {}.", kUsualThreshold, listed(lost)));
  if (!weak.empty())
    advice.push_back(fmt::format("Found less than half of the time with a probability of {} or more: {}.",
                                 kUsualThreshold, listed(weak)));
  if (!absent.empty()) advice.push_back(fmt::format("Not scored, since no photo shows them: {}.", listed(absent)));
  return advice;
}

std::string box_sections(const tasks::Scores& scores, data::BoxDataset& photos) {
  const auto& details = std::any_cast<const BoxDetails&>(scores.details);
  const auto gallery = [&](const char* title, const char* id, const auto& some) {
    std::string html;
    for (const ScoredPhoto& photo : some) html += figure_of(photo, scores.evaluation, photos);
    return html.empty() ? "" : report::section(title, report::gallery_of_pairs(id, html));
  };
  const auto middle = details.photos.begin() + (std::ssize(details.photos) + 1) / 2;
  return report::class_tables(scores.evaluation) + precision_curves(scores.evaluation, details) +
         gallery("Worst photos, as labelled and as found", "worst", std::span(details.photos.begin(), middle)) +
         gallery("Best photos", "best", std::vector(details.photos.rbegin(), std::make_reverse_iterator(middle)));
}

}  // namespace burnish::detect
