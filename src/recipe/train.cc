// The `train` command, stage by stage.
#include "burnish/train.h"
#include "api/model_access.h"
#include "api/model_files.h"
#include "api/trainer_access.h"
#include "base/error.h"
#include "base/files.h"
#include "base/interrupts.h"
#include "base/wording.h"
#include "edit/heads/estimators.h"
#include "options/rows.h"
#include "recipe/advice.h"
#include "recipe/checkpoint_claim.h"
#include "recipe/loop.h"
#include "recipe/paths.h"
#include "recipe/rescue.h"
#include "recipe/settings.h"
#include "recipe/stored.h"
#include "recipe/trainer_options.h"
#include "report/page.h"
#include "tasks/choices.h"
#include "train/checkpoint/checkpoint.h"

namespace burnish::recipe {

namespace fs = std::filesystem;

namespace {

uint64_t fingerprint(const Model& model) { return training::fingerprint(*ModelAccess::unwrap(model)); }

class Training {
 public:
  Training(const Model& source, const TrainOptions& given)
      : context_(given.compute.threads, given.distributed ? Replicas::join() : Replicas(), given.callbacks),
        source_(source),
        run_{given} {}

  TrainResult run(const Data& data, const fs::path& output) {
    require(!std::holds_alternative<BatchSource>(data),
            "`train` cannot use ready batches; pass them to a Trainer's `fit`");
    options::check_options(settings().compute);
    std::optional<CheckpointClaim> claim;
    if (context_.leads()) check_paths(source_, data, output, settings());
    if (context_.leads() && !settings().checkpoint.empty()) claim.emplace(settings().checkpoint, settings().resume);
    settings().compute.threads = context_.pool.size();
    // An unusable model or device is refused before the data is read.
    static_cast<void>(Session(source_, settings().compute));
    const std::string obstacle = edit::why_estimator_cannot_train(*ModelAccess::outline(source_));
    require(obstacle.empty(), "{}", obstacle);
    if (settings().resume) open_checkpoint();
    given_ = settings();
    if (!given_.resume) run_.has_own_rate = given_.lr.has_value();
    settings() = with_plain_defaults(given_);
    context_.replicas.agree(settings_as_text(settings()));
    read(data);
    const tasks::Problem whole{task_->adapt_model(data_, settings()), data_};
    const std::optional<tasks::Problem> reduced = trainer_ ? std::nullopt : task_->reduce(whole, settings());
    const tasks::Problem& problem = reduced ? *reduced : whole;
    if (!trainer_) start_trainer(problem);
    if (reduced) whole_.emplace(whole.model, learner_of(*trainer_)->options());
    announce();

    Loop loop(*trainer_, problem.data, task_, loop_settings(), run_.loop, context_);
    try {
      loop.run();
      return conclude(loop, problem, output);
    } catch (const Interrupted&) {
      rescue(loop.state(), output, settings().checkpoint.empty() && trainer_->updates() > 0);
      throw;
    } catch (...) {
      rescue(loop.state(), output, false);
      throw;
    }
  }

 private:
  TrainOptions& settings() { return run_.settings; }
  const data::Samples& train_samples() const { return *samples_of(data_.train); }

  void open_checkpoint() {
    const TrainOptions given = settings();
    require(!given.checkpoint.empty(), "--resume needs the file to go on from; give --checkpoint FILE too");
    trainer_ = Trainer::resume(given.checkpoint, {given.compute.threads, given.compute.device, given.distributed});
    run_ = parse_saved_run(learner_of(*trainer_)->loop_state(), given);
    // The Trainer's own record decides it, and older records of a run lack it.
    settings().compute.precision = learner_of(*trainer_)->options().compute.precision;
    settings() = resumed_settings(settings(), given);
    const uint64_t model = fingerprint(source_);
    checkpoint_ = Model::load(given.checkpoint);
    require(model == run_.source_model || model == fingerprint(*checkpoint_),
            "cannot resume: the run in {} began with another model; give that one, or start again without --resume",
            given.checkpoint.string());
    if (run_.loop.history.empty() && run_.loop.batches == 0) trainer_.reset();
  }

  void read(const Data& data) {
    const TrainOptions& given = settings();
    const data::Parts parts = data::find_parts(data, tasks::preferred_reading(source_, given.task));
    tasks::Request request{.model = source_,
                           .context = context_,
                           .name = given.task,
                           .loss = given.loss,
                           .images = given.images,
                           .compute = given.compute,
                           .labels = given.labels,
                           .part = training_part(parts),
                           .trains = true,
                           .has_own_rate = run_.has_own_rate,
                           .checkpoint = checkpoint_,
                           .columns = given.columns,
                           .text = given.text};
    const tasks::TaskType& type = tasks::find_task(request);
    settings().task = type.name;
    settings().augment = given_.augment.value_or(*given.augment && type.augments);
    settings().flip = given_.flip.value_or(*given.augment && type.flips);
    request.will_crop = *given.augment;
    task_ = {&type, type.open(request)};
    trained_ = data::TrainedSamples(*ModelAccess::unwrap(source_));
    data_ = read_training_data(task_, parts, {given.val, given.val_fraction, *given.seed, trained_}, context_);
    trained_.add(train_samples());
    const uint64_t train = train_samples().fingerprint();
    const uint64_t validation =
        samples_of(data_.validation) != nullptr ? samples_of(data_.validation)->fingerprint() : 0;
    if (given.resume) {
      require(train == run_.train_data && validation == run_.validation_data,
              "cannot resume: the {} data differs from that of the run in {}; give the same, or start again without "
              "--resume",
              train != run_.train_data ? "training" : "validation", given.checkpoint.string());
    } else {
      run_.source_model = fingerprint(source_);
    }
    run_.train_data = train;
    run_.validation_data = validation;
    context_.replicas.agree({{"model", fmt::format("{:x}", run_.source_model)},
                             {"training data", fmt::format("{:x}", train)},
                             {"validation data", fmt::format("{:x}", validation)}});
    describe_data();
  }

  void describe_data() const {
    const data::Samples& train = train_samples();
    const data::Samples* held_out = samples_of(data_.validation);
    std::string text = fmt::format("The task is {}. Found {} to train on", task_.type->name,
                                   counted(train.size(), train.dataset->noun()));
    if (held_out != nullptr) {
      text += fmt::format(", and {} {}to validate on", held_out->size(),
                          held_out->dataset == train.dataset ? "set aside " : "");
    }
    if (!train.class_names.empty()) text += "; the classes are " + listed(train.class_names, 10);
    context_.note(text);
  }

  void start_trainer(const tasks::Problem& problem) {
    if (const std::string note = choose_optimizer(settings(), given_, task_->choose_optimizer(settings()));
        !note.empty())
      context_.note(note);
    const bool rate_is_open = !given_.lr && settings().optimizer == "sgd" && given_.per_weight.empty();
    const int epochs = task_->plan_epochs(problem, settings());
    // The user's epochs are whole passes. A run that starts over on resuming has its focus already.
    if (!given_.epochs) run_.loop.focus = task_->focus();
    const int64_t samples = run_.loop.focus ? run_.loop.focus->epoch_size() : train_samples().size();
    choose_duration(settings(), samples, epochs);
    const auto options = [&] { return trainer_options(settings(), task_->loss_options(), samples); };
    trainer_.emplace(problem.model, options());
    const tasks::Start start = task_->warm_start(*trainer_, problem, settings(), rate_is_open);
    weights_to_train_ = start.weights_to_train;
    run_.loop.least_area = start.least_area;
    run_.loop.averaging = start.averaging;
    if (!start.rate) return;
    context_.note(format_message("Chose --lr {:g}: in a trial, the usual {:g} was too large for this model",
                                 *start.rate, *settings().lr));
    settings().lr = start.rate;
    trainer_->set_optimizer(options().optimizer);
  }

  void announce() {
    const TrainOptions& chosen = settings();
    context_.note(fmt::format("Training {}for {} with {} at a rate of {:g}, in batches of {}",
                              *chosen.head_only ? "the head " : "", counted(chosen.epochs.value(), "epoch"),
                              chosen.optimizer == "sgd" ? "SGD" : "AdamW", *chosen.lr, *chosen.batch_size));
    if (const std::optional<data::Focus>& focus = run_.loop.focus) {
      context_.note(
          format_message("Each epoch takes the {} hardest samples, and {} of the others; with --epochs it takes all",
                         counted(std::ssize(focus->hard)), counted(focus->easy_in_epoch)));
    }
    if (run_.loop.history.empty() && run_.loop.batches == 0) return;
    context_.note(fmt::format("Resuming after {} and {}", counted(run_.loop.history.size(), "epoch"),
                              counted(run_.loop.batches, "step")));
  }

  /// The trainer of the whole model, with the current weights.
  Trainer& whole_trainer() {
    if (!whole_) return *trainer_;
    whole_->set_weights(trainer_->weights());
    return *whole_;
  }

  /// A checkpoint lacks this round's record, since it may stand for the source when the run is resumed.
  Model finished_model() {
    onnx::Model model = *ModelAccess::unwrap(whole_trainer().export_model());
    task_->finish_model(model);
    trained_.write(model);
    return ModelAccess::wrap(std::move(model));
  }

  LoopSettings loop_settings() {
    LoopSettings result{*settings().epochs, *settings().batch_size, settings().patience.value()};
    result.keep_best = result.scores_start = true;
    result.weights_to_train = weights_to_train_;
    result.augmentation = tasks::augmentation_of(settings());
    if (settings().checkpoint.empty()) return result;
    result.save = [this](const LoopState& state) {
      // A reduced problem learns in seconds: resuming repeats that from the start, to the same result.
      if (!whole_) run_.loop = state;
      Trainer& trainer = whole_trainer();
      learner_of(trainer)->loop_state() = to_json(run_);
      trainer.save(settings().checkpoint);
    };
    return result;
  }

  TrainResult conclude(Loop& loop, const tasks::Problem& problem, const fs::path& output) {
    const LoopState& state = loop.state();
    TrainResult result{state.history, state.best_epoch(), std::ssize(state.history) < settings().epochs};
    for (EpochResult& epoch : result.epochs) epoch.task = task_.type->name;
    result.train_samples = train_samples().size();
    result.skipped = train_samples().unusable();
    const data::Samples* validation = samples_of(data_.validation);
    const data::Samples& unseen = validation != nullptr ? *validation : train_samples();
    result.example = unseen.dataset->file(unseen.indices[0]);
    if (state.before) result.before = state.before->metrics;
    const std::optional<tasks::Scores> scores = data_.validation ? std::optional(loop.final_scores()) : std::nullopt;
    if (scores) {
      result.validation = scores->evaluation;
      result.skipped += scores->evaluation.skipped;
      result.advice = task_->judge(scores->evaluation);
    }
    task_->describe(result, problem, settings());
    add_advice(result, *task_.type, data_.leaked);
    const std::string sections =
        scores && !settings().report.empty() ? task_->report_sections(*scores, validation) : "";
    result.seconds = clock_.seconds();
    if (!context_.leads()) return result;

    const UninterruptedScope to_the_end;
    result.files = save_model(finished_model(), output);
    if (settings().report.empty()) return result;
    try {
      // The model that was just written may have taken the name for its data.
      check_replaceable(source_, settings().report);
      replace_file(settings().report, report::report_page({output.filename().string(), result,
                                                           task_.type->criterion_among(result.epochs.back().metrics),
                                                           state.trace, sections, settings_as_text(settings())}));
      result.files.push_back(settings().report);
    } catch (const Error& error) {
      context_.warn(fmt::format("the model is written, but there is no report: {}", error.what()));
    }
    return result;
  }

  /// Saves the best epoch of a run that cannot finish; or, if there is none yet and `unfinished_epoch_counts`, the
  /// weights as they would be validated now.
  void rescue(const LoopState& state, const fs::path& output, bool unfinished_epoch_counts) {
    if (!context_.leads() || (state.history.empty() && !unfinished_epoch_counts)) return;
    const UninterruptedScope to_the_end;
    const std::string what = state.history.empty() ? "the model, part of the way through its first epoch,"
                             : state.best_epoch() == 0
                                 ? "the best model so far, from before the first epoch,"
                                 : fmt::format("the best model so far, of epoch {},", state.best_epoch());
    try {
      state.history.empty() ? learner_of(*trainer_)->swap_with_average() : learner_of(*trainer_)->restore_snapshot();
      const std::vector<fs::path> files = save_under_spare_name(finished_model(), output);
      context_.warn(fmt::format("the run did not finish, and {} is untouched; {} is in {}", output.string(), what,
                                listed({files.begin(), files.end()}, files.size(), " with ")));
    } catch (const std::exception& error) {
      context_.warn(fmt::format("the run did not finish, and {} could not be saved: {}", what, error.what()));
    }
  }

  Stopwatch clock_;
  RunContext context_;
  Model source_;
  SavedRun run_;
  /// The options that the user or the checkpoint has set.
  TrainOptions given_;
  /// With those of this round.
  data::TrainedSamples trained_;
  TensorMap weights_to_train_;
  /// The model of the run that is resumed.
  std::optional<Model> checkpoint_;
  OpenTask task_;
  data::TrainingData data_;
  std::optional<Trainer> trainer_;
  /// Present while `trainer_` has a reduced problem, such as the head alone.
  std::optional<Trainer> whole_;
};

}  // namespace
}  // namespace burnish::recipe

namespace burnish {

TrainResult train(const Model& model, const Data& data, const std::filesystem::path& output,
                  const TrainOptions& options) {
  return recipe::Training(model, options).run(data, output);
}

}  // namespace burnish
