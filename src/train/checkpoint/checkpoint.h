// A checkpoint is an ONNX model that runs as it is; docs/reference/training.md describes what else it holds.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <unordered_set>
#include <vector>

#include "burnish/trainer.h"
#include "onnx/model.h"

namespace burnish::training {

/// The micro-batches since the last update.
struct AccumulationGroup {
  int steps = 0;
  /// Those that were not dropped.
  int kept_steps = 0;
  /// The sum of the kept ones' weights (see Objective::Targets), over all ranks.
  double weight = 0;
  /// What the accumulators are scaled by.
  double loss_scaling = 1;
  /// See Learner::announce_group; 0 if it was not called.
  int64_t announced_samples = 0;
  /// For each weight that learns, whether a loss depended on it. Empty before the first micro-batch.
  std::vector<bool> reached;
};

struct Counters {
  int64_t updates = 0;
  int64_t skipped = 0;
  int64_t skipped_in_a_row = 0;
  AccumulationGroup group;
};

struct Checkpoint {
  /// With the weights and statistics in the file's own types.
  onnx::Model model;
  TrainerOptions options;
  Counters counters;
  /// By kind, then by the name of the weight or statistic.
  std::map<std::string, TensorMap> tensors;
  std::string loop_state;
  /// The inputs that have a default, which an export must keep. Only the source shows which they are.
  std::unordered_set<std::string> defaults;
};

void write_checkpoint(Checkpoint checkpoint, const std::filesystem::path& path);
/// Throws Error for a file that is no checkpoint, or is damaged or newer.
Checkpoint read_checkpoint(const std::filesystem::path& path);
/// Stores the checksum that `read_checkpoint` compares.
void seal(onnx::Model& model);
/// Leaves the plain model, also where that is all there was.
void strip_checkpoint(onnx::Model& model);

/// A hash of the model's nodes and tensors, the same in every release.
uint64_t fingerprint(const onnx::Model& model);

// In checkpoint_record.cc, the only file here that sees JSON. A loss model is not part of the record.
std::string to_record(const Checkpoint& checkpoint);
/// Fills in the options, the counters and the defaults. The checkpoint must have its plain model. Throws Error.
void from_record(const std::string& record, Checkpoint& checkpoint);
/// The record's values by name, for ranks to compare.
std::map<std::string, std::string> record_facts(const TrainerOptions& options, const Counters& counters);

}  // namespace burnish::training
