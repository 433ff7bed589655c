#include "recipe/stored.h"

#include "base/error.h"
#include "base/shallow_json.h"
#include "options/record.h"
#include "options/rows.h"

// Each list names what is stored, for both directions. A key that a record lacks takes its default.

namespace burnish {
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(EpochResult, epoch, loss, val_loss, val_accuracy, lr, seconds, best,
                                                task, metrics)
}  // namespace burnish

namespace burnish::data {
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Focus, hard, easy_in_epoch)
}  // namespace burnish::data

namespace burnish::tasks {
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Averaging, recency, first_updates)
}  // namespace burnish::tasks

namespace burnish::report {

void to_json(Json& json, const TracePoint& point) {
  json = {{"epoch", point.epoch}, {"loss", point.recent_loss}, {"lr", point.lr}};
}

void from_json(const Json& json, TracePoint& point) {
  point = {.epoch = json.at("epoch"), .recent_loss = json.at("loss"), .lr = json.at("lr")};
}

}  // namespace burnish::report

namespace burnish::recipe {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(LoopState, history, before, averaging, least_area, focus, trace,
                                                batches, loss_sum, loss_samples, seconds, lr, first_loss, recent_loss,
                                                runaway_batches)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(SavedRun, source_model, train_data, validation_data, loop, has_own_rate)

namespace {

/// Raise it when a stored run would no longer go on as it would have.
constexpr int kRunVersion = 1;

Json settings_record(TrainOptions settings) {
  return options::to_record(options::table_of(settings), options::Keys::Dashes);
}

}  // namespace

std::map<std::string, std::string> settings_as_text(TrainOptions settings) {
  return options::stored_as_text(options::table_of(settings));
}

std::string to_json(const SavedRun& run) {
  Json json = run;
  json["settings"] = settings_record(run.settings);
  json["version"] = kRunVersion;
  return json_line(json, false);
}

SavedRun parse_saved_run(const std::string& text, const TrainOptions& given) {
  const std::string path = given.checkpoint.string();
  const Json json = shallow_json(text);
  require(json.contains("version"), "{} was saved by a Trainer, not by `train`; go on from it with Trainer.resume",
          path);
  SavedRun run{.settings = given};
  try {
    require(json["version"].get<int>() <= kRunVersion, "{} is from a newer burnish; upgrade to resume it", path);
    json.get_to(run);
    Json settings = settings_record({});
    settings.update(json.at("settings"));
    const options::Table table = options::table_of(run.settings);
    options::read_record(settings, options::Keys::Dashes, table);
    if (!run.settings.optimizer) run.settings.optimizer = "sgd";
    options::fill_defaults(table);
  } catch (const Json::exception&) {
    run.settings.epochs.reset();
  }
  require(run.settings.epochs && run.settings.patience,
          "the record of the run in {} is damaged; start again without --resume", path);
  return run;
}

}  // namespace burnish::recipe
