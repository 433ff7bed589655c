#include "tasks/classify/new_head.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/wording.h"
#include "edit/heads/head.h"
#include "edit/metadata/metadata.h"
#include "tasks/class_names.h"
#include "tasks/classify/classes.h"
#include "tasks/classify/targets.h"

namespace burnish::classify {
namespace {

bool has_head(const onnx::Model& model, const tasks::ScoredOutput& output) {
  return edit::head_if_any(model, output.info.name).has_value();
}

std::vector<std::string> index_names(int64_t classes) { return tasks::completed_labels({}, classes); }

void check_labels(const tasks::ScoredOutput& output, const data::TrainingData& data,
                  const std::vector<std::string>& labels) {
  const data::Samples& train = *samples_of(data.train);
  const bool are_rows = !are_indices(*train.dataset, output) && output.width > 1;
  const int64_t needed =
      are_rows ? train.dataset->targets.size() / train.dataset->size() : std::ssize(count_classes(train));
  require(are_rows ? needed == std::ssize(labels) || !output.is_row() : needed <= std::ssize(labels),
          "--labels has {}, and {} has {}; give one name for each, from class 0 on",
          counted(std::ssize(labels), "name"), train.origin, counted(needed, "class"));
}

int64_t classes_for_indices(const data::TrainingData& data, int64_t present_classes, bool keeps_classes) {
  const data::Samples& train = *samples_of(data.train);
  const std::vector<int64_t> counts = count_classes(train);
  const int64_t used = counts.size() - std::ranges::count(counts, 0);
  int64_t needed = counts.size();
  if (const data::Samples* validation = samples_of(data.validation)) {
    needed = std::max<int64_t>(needed, count_classes(*validation).size());
  }
  if (present_classes > 0 && needed > present_classes) {
    require(
        needed <= 2 * used,
        "the targets go up to {}, with few values in between, and the model has {}; number the classes from 0, with "
        "-100 for what to ignore",
        needed - 1, counted(present_classes, "class"));
    return needed;
  }
  const bool one_each = train.dataset->targets.size() == train.dataset->size();
  const bool are_others = one_each && !keeps_classes && used == needed && needed > 1 && 2 * needed <= present_classes;
  return are_others ? needed : present_classes;
}

HeadChange replace(onnx::Model& model, const tasks::ScoredOutput& output, const edit::NewHead& wanted) {
  const std::vector<std::string> old_labels = edit::reusable_labels(model, wanted.labels);
  const bool were_own = !edit::own_labels(model).empty();
  const std::set<std::string> known(old_labels.begin(), old_labels.end());
  const int64_t kept =
      std::ranges::count_if(wanted.labels, [&](const std::string& label) { return known.contains(label); });
  const bool loses_some = kept < std::ssize(old_labels);
  edit::replace_head(model, wanted, output.info.name);
  HeadChange change{.is_new = kept == 0};
  for (int64_t row = 0; row < std::ssize(wanted.labels); ++row) {
    if (!known.contains(wanted.labels[row])) change.new_rows.push_back(row);
  }
  if (kept == wanted.classes) {
    change.note = fmt::format("The model knows these classes already, and {}",
                              loses_some ? "its head keeps only them" : "keeps its head");
  } else if (kept > 0) {
    change.note = fmt::format("The head keeps the {} that it knows, and gets {} more", counted(kept, "class"),
                              wanted.classes - kept);
  } else {
    change.note = "The model gets a new head for " + counted(wanted.classes, "class");
  }
  if (loses_some && were_own) {
    change.warning =
        fmt::format("the data is of other classes, so the new model knows only {} of the {} that its source has", kept,
                    counted(old_labels.size(), "class"));
  }
  return change;
}

}  // namespace

edit::NewHead head_for_backbone(const tasks::ScoredOutput& output, const data::TrainingData& data,
                                const std::vector<std::string>& given_labels, bool needs_labels) {
  const data::Samples& train = *samples_of(data.train);
  if (!train.class_names.empty())
    return {train.class_names.size() > 1 ? std::ssize(train.class_names) : 0, train.class_names};
  const Tensor& targets = train.dataset->targets;
  const int64_t each = targets.size() / train.dataset->size();
  if (each > 1 && (targets.shape().size() > 2 || !output.is_row())) return {};
  if (each == 1 && !are_indices(*train.dataset, output)) return {};
  if (!given_labels.empty()) {
    check_labels(output, data, given_labels);
    return {std::ssize(given_labels), given_labels};
  }
  int64_t classes = each > 1 ? each : std::max<int64_t>(2, std::ssize(count_classes(train)));
  if (const data::Samples* validation = samples_of(data.validation); validation != nullptr && each == 1)
    classes = std::max(classes, std::ssize(count_classes(*validation)));
  return {classes <= std::max(each, 2 * train.dataset->size()) ? classes : 0, index_names(needs_labels ? classes : 0)};
}

HeadChange head_for_labels(onnx::Model& model, const tasks::ScoredOutput& output, const data::TrainingData& data,
                           const std::vector<std::string>& labels, uint64_t seed) {
  check_labels(output, data, labels);
  const bool has_room = std::ssize(labels) == std::max<int64_t>(output.width, 2);
  const std::vector<std::string> own = edit::own_labels(model);
  const bool has_names = !own.empty() && own != index_names(std::ssize(own));
  if (!has_room || (output.width > 1 && has_names && has_head(model, output)))
    return replace(model, output, {std::ssize(labels), labels, seed});
  edit::set_labels(model, labels);
  return {};
}

HeadChange head_for_names(onnx::Model& model, const tasks::ScoredOutput& output, const data::Samples& train,
                          uint64_t seed) {
  const std::vector<std::string>& labels = train.class_names;
  require(labels.size() != 1, "{} has only the class \"{}\"; add samples of the other classes", train.origin,
          labels[0]);
  // The head of a classifier whose config.json says "POSITIVE" knows "positive".
  if (const std::vector<std::string> own = edit::own_labels(model); !own.empty())
    edit::set_labels(model, spelled_as(labels, own));
  HeadChange change;
  if (labels.size() == 2 && edit::is_single_score(model, output.info.name)) {
    change = {labels != edit::reusable_labels(model, labels) && has_head(model, output),
              fmt::format("The model's one score is for \"{}\", against \"{}\"", labels[1], labels[0])};
    if (change.is_new) edit::replace_head(model, {1, {}, seed}, output.info.name);
  } else if (std::ssize(labels) != output.width || has_head(model, output)) {
    return replace(model, output, {std::ssize(labels), labels, seed});
  }
  edit::set_labels(model, labels);
  return change;
}

HeadChange head_for_indices(onnx::Model& model, const tasks::ScoredOutput& output, const data::TrainingData& data,
                            bool was_trained, bool needs_labels, uint64_t seed) {
  int64_t classes = classes_for_indices(data, output.width, was_trained || !edit::own_labels(model).empty());
  if (classes < output.width && !has_head(model, output)) classes = output.width;
  const std::vector<std::string> labels = index_names(needs_labels ? classes : 0);
  if (classes != output.width) return replace(model, output, {classes, labels, seed});
  const bool has_names = !edit::labels(model).empty();
  if (!has_names) edit::set_labels(model, labels);
  const auto used = std::ssize(count_classes(*samples_of(data.train)));
  if (has_names || was_trained || used >= classes || !output.is_row()) return {};
  return {.warning = format_message("the data has {}, and the model keeps all of its {}; for a head with only the "
                                    "data's, name them with --labels FILE",
                                    counted(used, "class"), classes)};
}

HeadChange head_of_width(onnx::Model& model, const tasks::ScoredOutput& output, int64_t classes, uint64_t seed) {
  return classes == output.width ? HeadChange() : replace(model, output, {classes, {}, seed});
}

}  // namespace burnish::classify
