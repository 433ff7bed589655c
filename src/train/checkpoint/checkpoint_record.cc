// The JSON record of a checkpoint. Its keys are part of the format: add new ones, and rename none.
#include <set>

#include "base/error.h"
#include "edit/defaults.h"
#include "options/record.h"
#include "options/trainer_rows.h"
#include "train/checkpoint/checkpoint.h"
#include "train/losses/names.h"
#include "train/optimizer/optimizer_spec.h"

namespace burnish {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(PolynomialDecay, epochs, end, power, cycle)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ExponentialDecay, epochs, factor, staircase)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(StepDecay, milestones, batch_size)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(CosineDecay, epochs, end)

static void to_json(Json& json, const Setting& setting) {
  json = setting.is_constant ? Json{{"constant", setting.value}} : Json(setting.value);
}

static void to_json(Json& json, Loss loss) { json = name_of(loss); }

static void from_json(const Json& json, Loss& loss) {
  const std::optional<Loss> known = built_in_loss(json.get<std::string>());
  require(known.has_value(), "the checkpoint is damaged: its loss is unknown; restore it from a copy");
  loss = *known;
}

}  // namespace burnish

namespace burnish::training {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(AccumulationGroup, steps, kept_steps, weight, loss_scaling, announced_samples,
                                   reached)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Counters, updates, skipped, skipped_in_a_row, group)

namespace {

constexpr const char* kLossModel = "model";
constexpr const char* kNoSchedule = "constant";
/// In the order of Schedule's alternatives.
const std::pair<const char*, Schedule> kSchedules[] = {{"polynomial", PolynomialDecay{}},
                                                       {"exponential", ExponentialDecay{}},
                                                       {"step", StepDecay{}},
                                                       {"cosine", CosineDecay{}}};

/// As `get_to`, which by itself would take a fraction for an integer.
template <typename T>
void read_checked(const Json& stored, T& value) {
  const Json members = Json(value).flatten();
  for (const auto& [path, member] : members.items()) {
    require(!member.is_number_integer() || stored.at(Json::json_pointer(path)).is_number_integer(),
            "the checkpoint is damaged: one of its counts is no whole number; restore it from a copy");
  }
  stored.get_to(value);
}

Json schedule_record(const std::optional<Schedule>& schedule) {
  Json json = schedule ? std::visit([](const auto& kind) { return Json(kind); }, *schedule) : Json::object();
  json["kind"] = schedule ? kSchedules[schedule->index()].first : kNoSchedule;
  return json;
}

std::optional<Schedule> read_schedule(const Json& json) {
  for (auto [name, schedule] : kSchedules) {
    if (json.at("kind") != name) continue;
    std::visit([&](auto& kind) { read_checked(json, kind); }, schedule);
    return schedule;
  }
  require(json.at("kind") == kNoSchedule, "the checkpoint is damaged: its schedule is unknown; restore it from a copy");
  return std::nullopt;
}

Json optimizer_record(const OptimizerSpec& spec) {
  Json json = {{"kind", spec.is_adamw ? "adamw" : "sgd"}, {"values", spec.settings}};
  json["per_weight"] = json["clip_groups"] = Json::array();
  for (const auto& [glob, own] : spec.per_weight) json["per_weight"].push_back({{"glob", glob}, {"values", own}});
  for (const ClipGroup& group : spec.clip_groups) {
    json["clip_groups"].push_back({{"globs", group.weights}, {"max_norm", group.max_norm}});
  }
  return json;
}

/// It is no `from_json`, which would need a Setting to have a default.
Setting read_setting(const Json& json) {
  return json.is_object() ? constant(json.at("constant").get<double>()) : Setting(json.get<double>());
}

Settings read_settings(const Json& json) {
  Settings settings;
  for (const auto& [name, value] : json.get_ref<const Json::object_t&>()) settings.emplace(name, read_setting(value));
  return settings;
}

OptimizerSpec read_optimizer(const Json& json) {
  OptimizerSpec spec{json.at("kind").get<std::string>() == "adamw", read_settings(json.at("values"))};
  for (const Json& entry : json.at("per_weight"))
    spec.per_weight.emplace_back(entry.at("glob"), read_settings(entry.at("values")));
  for (const Json& group : json.at("clip_groups")) {
    spec.clip_groups.push_back({group.at("globs").get<std::vector<std::string>>(), read_setting(group.at("max_norm"))});
  }
  return spec;
}

Json record_of(TrainerOptions options, const Counters& counters) {
  Json json = options::to_record(options::table_of(options), options::Keys::Underscores);
  json.update(Json(counters));
  const Loss* loss = std::get_if<Loss>(&options.loss);
  json["loss"] = loss != nullptr ? Json(*loss) : Json(kLossModel);
  json["output_losses"] = options.output_losses;
  json["optimizer"] = optimizer_record(to_spec(options.optimizer));
  json["schedule"] = schedule_record(options.schedule);
  json["classes"] = options.classes;
  json["labels"] = options.labels;
  return json;
}

}  // namespace

std::string to_record(const Checkpoint& checkpoint) {
  Json json = record_of(checkpoint.options, checkpoint.counters);
  json["defaults"] = std::set(checkpoint.defaults.begin(), checkpoint.defaults.end());
  try {
    return json.dump();
  } catch (const Json::exception&) {
    fail(
        "a glob, a label or the name of an input or output is not UTF-8, so it cannot be stored; spell it with "
        "wildcards or rename it");
  }
}

void from_record(const std::string& record, Checkpoint& checkpoint) {
  TrainerOptions& options = checkpoint.options;
  try {
    const Json json = Json::parse(record);
    options::read_record(json, options::Keys::Underscores, options::table_of(options));
    read_checked(json, checkpoint.counters);
    if (json.at("loss") != kLossModel) options.loss = json.at("loss").get<Loss>();
    options.optimizer = to_optimizer(read_optimizer(json.at("optimizer")));
    options.schedule = read_schedule(json.at("schedule"));
    read_checked(json.at("classes"), options.classes);
    json.at("labels").get_to(options.labels);
    // Version 1 of the format has neither of these.
    options.output_losses = json.value("output_losses", options.output_losses);
    checkpoint.defaults = json.value("defaults", edit::find_defaults(checkpoint.model));
  } catch (const Json::exception& error) {
    fail("the checkpoint is damaged: {}; restore it from a copy", error.what());
  }
}

std::map<std::string, std::string> record_facts(const TrainerOptions& options, const Counters& counters) {
  Json json = record_of(options, counters);
  const Json values = json["optimizer"]["values"];
  json["optimizer"].erase("values");
  json.update(values);
  std::map<std::string, std::string> facts;
  for (const auto& [name, value] : json.items()) facts.emplace(name, json_line(value, false));
  return facts;
}

}  // namespace burnish::training
