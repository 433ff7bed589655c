// The only file outside a task's folder that includes its headers.
#include "api/model_access.h"
#include "base/error.h"
#include "base/wording.h"
#include "edit/convert/unfuse.h"
#include "edit/metadata/training_record.h"
#include "tasks/classify/classify.h"
#include "tasks/detect/detect.h"
#include "tasks/embed/embed.h"
#include "tasks/regress/regress.h"
#include "tasks/segment/segment.h"
#include "tasks/task.h"

namespace burnish::tasks {
namespace {

/// The last one recognizes everything.
constexpr TaskType kTasks[] = {
    {.name = "segment",
     .criterion = "miou",
     .higher_is_better = true,
     .flips = true,
     .recognizes = segment::recognizes,
     .open = segment::open,
     .fits_model = segment::is_segmenter},
    {.name = "detect",
     .criterion = "map",
     .higher_is_better = true,
     .has_predictions = true,
     .flips = true,
     .recognizes = detect::recognizes,
     .open = detect::open,
     .fits_model = detect::is_detector},
    {.name = "embed",
     .criterion = "spearman",
     .other_criterion = "mrr",
     .higher_is_better = true,
     .has_predictions = true,
     .augments = false,
     .recognizes = embed::recognizes,
     .open = embed::open},
    {.name = "classify",
     .criterion = "macro_f1",
     .higher_is_better = true,
     .has_predictions = true,
     .recognizes = classify::recognizes,
     .open = classify::open},
    {.name = "regress",
     .criterion = "rmse",
     .augments = false,  // a crop changes a position, a size or a count
     .recognizes = [](Request&) { return true; },
     .open = regress::open},
};

}  // namespace

std::vector<std::string> task_names() {
  std::vector<std::string> names;
  for (const TaskType& type : kTasks) names.emplace_back(type.name);
  return names;
}

std::string recorded_task(const Model& model) { return edit::read_training_record(*ModelAccess::outline(model)).task; }

const TaskType& task_named(std::string_view name) {
  for (const TaskType& type : kTasks) {
    if (type.name == name) return type;
  }
  fail("there is no task \"{}\"; give one of {}", name, listed(task_names(), std::size(kTasks)));
}

const TaskType& find_task(Request& request) {
  if (edit::has_fused_layers(*ModelAccess::outline(request.model))) {
    onnx::Model model = *ModelAccess::unwrap(request.model);
    edit::unfuse_layers(model);
    request.model = ModelAccess::wrap(std::move(model));
  }
  if (request.name) return task_named(*request.name);
  const TaskType* recorded = std::ranges::find_if(
      kTasks, [task = recorded_task(request.model)](const TaskType& type) { return task == type.name; });
  if (recorded != std::end(kTasks) && (request.wants_ranking || request.wants_referee)) return *recorded;
  return *std::ranges::find_if(kTasks, [&](const TaskType& type) { return type.recognizes(request); });
}

data::Prefer preferred_reading(const Model& model, const std::optional<std::string>& name) {
  const auto fits = [&](const TaskType& type) { return type.takes_annotations() && type.fits_model(model); };
  const bool wants_annotations = name ? task_named(*name).takes_annotations() : std::ranges::any_of(kTasks, fits);
  return wants_annotations ? data::Prefer::Annotations : data::Prefer::Classes;
}

/// The accuracy and then the loss decide a tie, and where the criterion is undefined.
bool TaskType::prefers(const EpochResult& epoch, const EpochResult& other) const {
  const char* metric = criterion_among(epoch.metrics);
  const auto ours = epoch.metrics.find(metric), theirs = other.metrics.find(metric);
  if (ours != epoch.metrics.end() && theirs != other.metrics.end() && ours->second != theirs->second) {
    return (ours->second > theirs->second) == higher_is_better;
  }
  return epoch.val_accuracy != other.val_accuracy ? epoch.val_accuracy > other.val_accuracy
                                                  : epoch.val_loss < other.val_loss;
}

}  // namespace burnish::tasks
