// What `burnish train` does.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "burnish/columns.h"
#include "burnish/compute.h"
#include "burnish/data.h"
#include "burnish/evaluate.h"
#include "burnish/images.h"
#include "burnish/model.h"
#include "burnish/progress.h"
#include "burnish/text.h"

namespace burnish {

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
  /// The schedules' own settings; schedule.h says which has which. One that the schedule lacks is an error.
  std::optional<double> decay_epochs;
  std::optional<double> end_lr;
  std::optional<double> power;
  std::optional<bool> cycle;
  std::optional<double> decay_factor;
  std::optional<bool> staircase;
  std::vector<std::pair<double, double>> milestones;
  std::optional<int> rate_batch_size;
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
  /// Mild random crops, on by default; and mirroring, by default only for detectors and segmenters.
  std::optional<bool> augment;
  std::optional<bool> flip;
  ImageOptions images;

  /// Written after each epoch and on an interrupt. Without `resume`, it must not exist yet.
  std::filesystem::path checkpoint;
  /// Goes on from `checkpoint`.
  bool resume = false;
  /// A self-contained HTML page.
  std::filesystem::path report;

  ComputeOptions compute;
  /// Joins the MPI job that launched this process. Rank 0 alone writes files.
  bool distributed = false;
  Callbacks callbacks;

  /// Globs over stored tensors that learn although burnish would hold them fixed.
  std::vector<std::string> unfreeze;
  /// "classify", "regress", "detect", "segment" or "embed". By default it follows from the model and the data.
  std::optional<std::string> task;
  ColumnOptions columns;
  /// Names for the classes of data that only numbers them.
  std::vector<std::string> labels;
  TextOptions text;
};

struct TrainResult {
  std::vector<EpochResult> epochs;
  /// The epoch whose weights were written, counting from 1; or 0 if none did better than `before`.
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
  /// The samples that could not be used for training or validation, such as broken files.
  std::int64_t skipped = 0;
  /// What was written: the model, its external data if it has any, and the report.
  std::vector<std::filesystem::path> files;
  /// The validation's metrics ahead of the first epoch: those of the incoming model, or of its fitted head.
  std::optional<std::map<std::string, double>> before;
  /// The samples whose labels are likeliest to be wrong, the worst first.
  std::vector<Mistake> suspects;
};

/// Fits the model's head to the data's classes, fine-tunes it, and writes the best epoch as an inference model.
/// A run that is interrupted or fails leaves `output` alone. Before it throws, it saves its best model so far under a
/// new name, which it gives in a warning.
TrainResult train(const Model& model, const Data& data, const std::filesystem::path& output,
                  const TrainOptions& options = {});

}  // namespace burnish
