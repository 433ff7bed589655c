#include "tasks/segment/findings.h"

#include <algorithm>
#include <set>

#include "base/wording.h"
#include "data/annotated/class_names.h"
#include "data/image/drawing.h"
#include "data/image/resize.h"
#include "report/class_sections.h"
#include "report/highlights.h"
#include "report/html.h"
#include "tasks/segment/pixel_metric.h"

namespace burnish::segment {
namespace {

/// The classes that the pictures tint.
std::vector<data::DrawnClass> tinted_classes(const Evaluation& scores) {
  std::vector<data::DrawnClass> classes;
  for (int64_t index = 0; index < std::ssize(scores.classes); ++index) {
    if (!data::is_background(scores.classes[index].label)) classes.push_back({index});
  }
  return classes;
}

/// Of the classes that the pictures show.
std::string color_legend(const Evaluation& scores, const std::set<int16_t>& shown) {
  std::string html = R"(<p id="legend">Each pair has the mask on the left, and the model's answer on the right.<br>)";
  for (const data::DrawnClass& drawn : tinted_classes(scores)) {
    if (!shown.contains(static_cast<int16_t>(drawn.class_index))) continue;
    const auto [red, green, blue] = data::class_color(drawn.class_index);
    html += fmt::format(R"(<span style="color:#{:02x}{:02x}{:02x}">■</span>&nbsp;{} &ensp;)", red, green, blue,
                        report::user_name(scores.classes[drawn.class_index].label));
  }
  return html + "</p>";
}

std::string photo_pairs(const char* title, const char* id, const std::vector<ScoredPhoto>& photos,
                        const Evaluation& scores, data::MaskDataset& masks) {
  const std::vector<data::DrawnClass> classes = tinted_classes(scores);
  std::set<int16_t> shown;
  std::string figures;
  for (const auto& [miou, sample, answer] : photos) {
    const data::Image whole = masks.image(sample);
    const Tensor truth = masks.mask(sample);
    if (!whole || !truth) continue;
    const data::Image photo = resized(whole, data::size_of_map(answer));
    std::string pictures;
    for (const Tensor& map : {data::resized_map(truth, photo.size), answer}) {
      shown.insert(map.values<int16_t>().begin(), map.values<int16_t>().end());
      pictures += report::picture(with_mask(photo, map, classes));
    }
    figures += report::photo_figure(masks.file(sample), pictures, fmt::format("miou {:.3f}", miou));
  }
  if (figures.empty()) return "";
  return report::section(title, color_legend(scores, shown) + report::gallery_of_pairs(id, figures));
}

}  // namespace

std::vector<std::string> judge_masks(const Evaluation& scores) {
  constexpr double kHardlyFound = 0.1, kLeastShareToTell = 0.01;
  std::vector<std::string> missed, absent, advice;
  int64_t pixels = 0;
  for (const ClassFigures& figures : scores.classes) {
    pixels += figures.samples;
    if (figures.samples == 0) absent.push_back(figures.label);
    if (figures.samples > 0 && figures.metrics.at("iou") < kHardlyFound) missed.push_back(figures.label);
  }
  if (!missed.empty())
    advice.push_back(fmt::format("The model hardly finds {}: the IoU is below {}.", listed(missed), kHardlyFound));
  for (const auto& [target, predicted, count] : commonest_confusions(scores, 1)) {
    if (count < kLeastShareToTell * pixels) continue;
    advice.push_back(fmt::format("The commonest mistake is to take {} for {}, on {:.1f}% of all pixels.",
                                 scores.classes[target].label, scores.classes[predicted].label,
                                 100.0 * count / pixels));
  }
  if (!absent.empty())
    advice.push_back(
        fmt::format("No scored mask has {}, so the score does not say whether that is found.", listed(absent)));
  return advice;
}

std::string mask_sections(const tasks::Scores& scores, data::MaskDataset& masks) {
  const auto& photos = std::any_cast<const std::vector<ScoredPhoto>&>(scores.details);
  const int64_t best = std::ssize(photos) / 2;
  return "<p>The tables count pixels.</p>" + report::class_tables(scores.evaluation) +
         photo_pairs("Worst photos", "worst", {photos.begin(), photos.end() - best}, scores.evaluation, masks) +
         photo_pairs("Best photos", "best", {photos.rbegin(), photos.rbegin() + best}, scores.evaluation, masks);
}

}  // namespace burnish::segment
