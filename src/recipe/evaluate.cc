#include "burnish/evaluate.h"

#include "base/error.h"
#include "burnish/session.h"
#include "recipe/reading.h"
#include "recipe/scoring.h"

namespace burnish {

Evaluation evaluate(const Model& model, const Data& data, const EvaluateOptions& options) {
  using namespace recipe;
  require(options.batch_size > 0, "--batch-size is {}; give 1 or more", options.batch_size);
  Job job(options.compute.threads, {}, options.callbacks);
  static_cast<void>(Session(model, options.compute));  // refuses an unusable model or device before the data is read
  const int64_t classes = choose_task(model, options.loss, BatchSource()).classes;
  const KnownClasses known{options.labels.empty() ? model.labels() : options.labels, classes};
  const Feed feed = read_test_data(model, data, known, options.images, job);
  const Task task = choose_task(model, options.loss, feed);
  const auto* samples = std::get_if<Samples>(&feed);
  std::vector<std::string> labels = labels_for(model, options.labels, task.classes);
  if (labels.empty() && samples != nullptr) labels = samples->class_names;

  TrainerOptions scoring = task.trainer_options();
  scoring.batch_norm = BatchNormMode::Frozen;
  scoring.compute = options.compute;
  const Trainer trainer(model, scoring);  // for its losses, and since it takes batches of any size
  Meter meter(job, "evaluating", samples != nullptr ? samples->size() : 0);
  return named(score(trainer, feed, task, options.batch_size, job, [&](int64_t done) { meter.advance_to(done); }), feed,
               labels);
}

}  // namespace burnish
