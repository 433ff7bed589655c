#include "burnish/evaluate.h"

#include "api/model_access.h"
#include "base/files.h"
#include "burnish/session.h"
#include "data/trained_samples.h"
#include "options/rows.h"
#include "recipe/advice.h"
#include "recipe/paths.h"
#include "recipe/scoring.h"
#include "report/page.h"

namespace burnish {

Evaluation evaluate(const Model& model, const Data& data, const EvaluateOptions& options) {
  options::check_options(options);
  RunContext context(options.compute.threads, {}, options.callbacks);
  static_cast<void>(Session(model, options.compute));  // refuses an unusable model or device before the data is read
  if (!options.report.empty()) recipe::check_paths(model, data, options);
  const data::Parts parts = data::find_parts(data, tasks::preferred_reading(model, options.task));
  const data::Part& part = recipe::test_part(parts);
  if (!part.path.empty() && part.path != std::get<std::filesystem::path>(data))
    context.note("Evaluating on " + part.origin());
  const recipe::OpenTask task = recipe::open_task({.model = model,
                                                   .context = context,
                                                   .name = options.task,
                                                   .loss = options.loss,
                                                   .images = options.images,
                                                   .compute = options.compute,
                                                   .labels = options.labels,
                                                   .part = part,
                                                   .columns = options.columns,
                                                   .text = options.text});
  data::DataSource test = task->read(part, tasks::Split::Test);

  const Trainer trainer = make_scorer(model, task, options.compute);
  const tasks::Scores scores = task->evaluate(
      test, [&](const data::DataSource& source) { return score(trainer, source, task, options.batch_size, context); });
  const data::TrainedSamples trained(*ModelAccess::unwrap(model));
  const int64_t leaked = samples_of(test) != nullptr ? trained.count_among(*samples_of(test)) : 0;
  if (leaked > 0) context.note(recipe::leak_advice(leaked));
  if (!options.report.empty()) {
    const std::vector advice = leaked > 0 ? std::vector{recipe::leak_advice(leaked)} : task->judge(scores.evaluation);
    const std::string name = std::filesystem::path(ModelAccess::unwrap(model)->source_path).filename();
    replace_file(options.report, report::evaluation_page({name.empty() ? "The model" : name, scores.evaluation,
                                                          task.type->criterion_among(scores.evaluation.metrics), advice,
                                                          task->report_sections(scores, samples_of(test))}));
  }
  return scores.evaluation;
}

}  // namespace burnish
