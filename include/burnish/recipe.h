// Whole jobs on data sets: the `train` and `eval` commands, and the epoch loop for a Trainer of your own.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "burnish/compute.h"
#include "burnish/model.h"
#include "burnish/predict.h"
#include "burnish/tensor.h"

namespace burnish {

class Trainer;

struct Batch {
  TensorMap feeds;
  Tensor target;
};

/// Gives the next batch, or nothing at the end of an epoch. The call after that starts the next epoch.
using BatchSource = std::function<std::optional<Batch>()>;

/// - A path: a folder per class of images (or train/ beside val/ or test/), a folder of IDX files, or an .npz file.
/// - Arrays as in an .npz file: one under the name of each of the model's inputs, and "target".
/// - Ready batches, for `fit` and `evaluate` but not `train`.
using Data = std::variant<std::filesystem::path, TensorMap, BatchSource>;

struct Progress {
  /// Such as "reading images", "choosing the scaling", "training", "validating" or "evaluating".
  std::string phase;
  /// Counts from 1; both are 0 outside the epochs.
  int epoch = 0;
  int epochs = 0;
  /// Samples of this phase. The total is 0 if it is not known.
  std::int64_t done = 0;
  std::int64_t total = 0;
  /// The mean over the epoch so far, while training.
  std::optional<double> loss;
  double samples_per_second = 0;
  /// Until the last epoch ends; outside the epochs, until this phase does.
  std::optional<double> seconds_left;
};

struct EpochResult {
  /// Counts from 1.
  int epoch = 0;
  double loss = 0;
  /// Absent without validation data; the accuracy also where the targets are no classes.
  std::optional<double> val_loss;
  std::optional<double> val_accuracy;
  /// The learning rate of the epoch's last update.
  double lr = 0;
  double seconds = 0;
  /// Whether no earlier epoch validated better.
  bool best = false;
};

/// Each is optional, and is called on the thread that started the work. Under MPI, only on rank 0.
struct Callbacks {
  /// A sentence about what was found or chosen, such as the scaling. Warnings go to `set_warning_handler`.
  std::function<void(const std::string&)> on_note;
  /// After every batch.
  std::function<void(const Progress&)> on_progress;
  /// Return false to end training after this epoch.
  std::function<bool(const EpochResult&)> on_epoch;
};

struct ClassFigures {
  std::string label;
  std::int64_t samples = 0;
  /// Absent for a class that was never predicted, and for one without samples.
  std::optional<double> precision;
  std::optional<double> recall;
};

/// A sample whose prediction was wrong.
struct Mistake {
  /// The file's path, or "#N" for the N-th sample of an array.
  std::string sample;
  std::int64_t target = 0;
  std::int64_t predicted = 0;
  /// Of the predicted class.
  double probability = 0;
};

struct Evaluation {
  std::int64_t samples = 0;
  double loss = 0;
  /// The share of correct samples, pixels or tokens; under "bce", of correct labels. Absent for other losses.
  std::optional<double> accuracy;
  std::vector<ClassFigures> classes;
  /// confusion[target][predicted]. Empty under "bce", and above 1,000 classes.
  std::vector<std::vector<std::int64_t>> confusion;
  /// The worst few, worst first.
  std::vector<Mistake> mistakes;
};

/// Options that `train` and `evaluate` share.
struct LossOptions {
  /// "cross_entropy", "bce", "mse", "l1", or the path of an ONNX model that computes a scalar. By default: the loss
  /// that the model was trained with here; else cross entropy for integer targets and "mse" for the rest.
  std::optional<std::string> name;
  /// The output that the loss reads; the first by default.
  std::optional<std::string> output;
  std::optional<int> class_axis;
  std::vector<double> class_weights;
};

struct EvaluateOptions {
  int batch_size = 32;
  /// Class names for a model that carries none.
  std::vector<std::string> labels;
  LossOptions loss;
  ImageOptions images;
  ComputeOptions compute;
  Callbacks callbacks;
};

/// Scores the model on the data's test part, else on its validation part, else on all of it.
Evaluation evaluate(const Model& model, const Data& data, const EvaluateOptions& options = {});

/// The flags of `burnish train`. What is left out is the recipe's choice, or the checkpoint's when resuming.
struct TrainOptions {
  std::optional<int> epochs;
  /// One micro-batch, over all ranks.
  std::optional<int> batch_size;
  /// Micro-batches in one update, and how their gradients combine: "mean" or "sum".
  std::optional<int> accumulate;
  std::optional<std::string> reduction;
  std::optional<std::uint64_t> seed;

  /// "sgd" or "adamw".
  std::optional<std::string> optimizer;
  std::optional<double> lr;
  std::optional<double> weight_decay;
  /// 0 turns clipping off.
  std::optional<double> clip_norm;
  std::optional<double> loss_scaling;
  /// SGD only.
  std::optional<double> momentum;
  std::optional<bool> nesterov;
  std::optional<double> dampening;
  std::optional<double> velocity_scaling;
  /// "separate" or "combined", held as "float32" or "float16".
  std::optional<std::string> state;
  std::optional<std::string> state_type;
  /// Values for the weights that match a glob, such as {"fc.*", {{"lr", 0.1}}}.
  std::vector<std::pair<std::string, std::map<std::string, double>>> per_weight;

  /// "constant", "polynomial", "exponential", "step" or "cosine".
  std::optional<std::string> schedule;
  /// The schedule's own settings, under the names in its struct: epochs, end, power, cycle, factor, staircase.
  std::map<std::string, double> schedule_settings;
  /// The step schedule's (epoch, multiplier) pairs.
  std::vector<std::pair<double, double>> milestones;
  /// Counts updates.
  std::optional<int> warmup;

  LossOptions loss;
  /// Weighs each class by the inverse of its share of the training samples.
  std::optional<bool> balance_classes;
  /// Globs over weight names.
  std::vector<std::string> freeze;
  std::optional<bool> head_only;
  /// "auto", "train" or "frozen".
  std::optional<std::string> batch_norm;

  std::optional<Data> val;
  /// The share of the training data to validate on, where there is no other; 0 for none.
  std::optional<double> val_fraction;
  /// Stops after so many epochs without a better one; 0 never stops early.
  std::optional<int> patience;
  /// Mild random crops, on by default; and mirroring, off by default.
  std::optional<bool> augment;
  std::optional<bool> flip;
  ImageOptions images;

  /// Written after each epoch and on an interrupt.
  std::filesystem::path checkpoint;
  /// Goes on from `checkpoint`.
  bool resume = false;
  /// A self-contained HTML page.
  std::filesystem::path report;

  ComputeOptions compute;
  /// Joins the MPI job that launched this process. Rank 0 alone writes files.
  bool distributed = false;
  Callbacks callbacks;
};

struct TrainResult {
  std::vector<EpochResult> epochs;
  /// The epoch whose weights were written, counting from 1.
  int best_epoch = 0;
  bool stopped_early = false;
  /// Empty unless the targets are named classes.
  std::vector<std::string> labels;
  /// The scaling and channel order of images; "" for other data.
  std::string normalize;
  bool bgr = false;
  std::int64_t train_samples = 0;
  /// The best epoch on the validation data, if there was any.
  std::optional<Evaluation> validation;
  /// Sentences on how far to trust the result, and what might improve it.
  std::vector<std::string> advice;
  /// A file of the data to try the model on; empty unless the data is images.
  std::filesystem::path example;
  double seconds = 0;
  /// 0 but on the other ranks of an MPI job, which should print nothing.
  int rank = 0;
};

/// Fits the model's head to the data's classes, fine-tunes it, and writes the best epoch as an inference model.
/// Throws Interrupted after writing the checkpoint, if there is one.
TrainResult train(const Model& model, const Data& data, const std::filesystem::path& output,
                  const TrainOptions& options = {});

/// Unlike `train`, `fit` does only what it is told.
struct FitOptions {
  int epochs = 1;
  /// Not used for ready batches, which are neither shuffled nor augmented.
  int batch_size = 32;
  bool shuffle = true;
  std::uint64_t seed = 0;
  /// By default, the data's validation folder if it has one.
  std::optional<Data> val;
  double val_fraction = 0;
  /// Stops after so many epochs without a better one; 0 never stops early.
  int patience = 0;
  /// Ends with the weights of the best epoch, not those of the last.
  bool keep_best = false;
  bool augment = false;
  bool flip = false;
  ImageOptions images;
  Callbacks callbacks;
};

/// Runs epochs of `step` and `flush`, and returns their history.
std::vector<EpochResult> fit(Trainer& trainer, const Data& data, const FitOptions& options = {});

}  // namespace burnish
