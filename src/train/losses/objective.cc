#include "train/losses/objective.h"

#include <algorithm>

#include "base/error.h"
#include "base/wording.h"
#include "edit/nodes.h"
#include "graph/ops.h"
#include "onnx/ml.h"

namespace burnish::training {
namespace {

/// Returns the next `count` items, and moves `next` past them.
template <typename Iterator>
auto take_next(Iterator& next, size_t count) {
  next += count;
  return std::vector(next - count, next);
}

/// A classifier of ai.onnx.ml gives its label first, which has no gradient. "" for any other model.
std::string scores_beside_labels(const onnx::Model& model) {
  const auto has_scores = [&](const onnx::ValueInfo& output) {
    const std::optional<DType> dtype = onnx::to_dtype(output.type);
    return onnx::output_map(model, output).has_value() || (dtype && is_float(*dtype));
  };
  const std::vector<onnx::ValueInfo>& outputs = model.graph.outputs;
  if (!onnx::imports_ml(model) || std::ranges::count_if(outputs, has_scores) != 1 || has_scores(outputs[0])) return "";
  return std::ranges::find_if(outputs, has_scores)->name;
}

}  // namespace

TrainerOptions with_main_output(TrainerOptions options, const onnx::Model& model) {
  const std::map<std::string, Loss>& losses = options.output_losses;
  if (losses.empty()) {
    if (options.output.empty()) options.output = scores_beside_labels(model);
    return options;
  }
  require(std::holds_alternative<Loss>(options.loss),
          "a loss model cannot be added to built-in losses; let it compute the whole loss, and leave them out");
  for (const auto& [output, loss] : losses) {
    require(edit::find_output(model, output).name == output, "a loss is given for the output \"\"; name the output");
  }
  for (const bool needs_classes : {true, false}) {
    for (const onnx::ValueInfo& output : model.graph.outputs) {
      if (!options.output.empty() || !losses.contains(output.name)) continue;
      if (!needs_classes || row_of(losses.at(output.name)).has_classes) options.output = output.name;
    }
  }
  require(losses.contains(options.output), "output is \"{}\", which has no loss; give it one, or name another",
          options.output);
  options.loss = losses.at(options.output);
  return options;
}

Objective::Objective(const onnx::Model& model, const TrainerOptions& options) {
  const Loss* main = std::get_if<Loss>(&options.loss);
  require(options.class_weights.empty() || (main != nullptr && row_of(*main).has_classes),
          "class_weights apply to cross_entropy and bce only; leave them out");
  require(options.loss_settings.label_smoothing.value_or(0) == 0 || (main != nullptr && *main == Loss::CrossEntropy),
          "--label-smoothing applies to cross_entropy only; leave it out");
  require(options.loss_settings.dice.value_or(0) == 0 ||
              (main != nullptr && (*main == Loss::CrossEntropy || *main == Loss::BinaryCrossEntropy)),
          "--dice applies to cross_entropy and bce only; leave it out");
  losses_.push_back(main == nullptr ? loss_model(std::get<Model>(options.loss), model, options.output)
                                    : row_of(*main).make({model, options.output, options.class_axis,
                                                          options.class_weights, options.loss_settings}));
  for (const auto& [output, kind] : options.output_losses) {
    if (output == options.output) continue;
    losses_.push_back(row_of(kind).make({model, output, options.class_axis, {}, options.loss_settings}));
  }
  for (const auto& loss : losses_) {
    inputs_.insert(inputs_.end(), loss->inputs.begin(), loss->inputs.end());
    target_names_.insert(target_names_.end(), loss->targets.begin(), loss->targets.end());
  }
}

std::vector<std::string> Objective::outputs() const {
  std::vector<std::string> names;
  for (const LossInput& input : inputs_) names.push_back(input.output());
  return names;
}

Tensor Objective::find_target(const TensorMap& targets, const std::string& name) const {
  const auto found = targets.find(target_names_.size() == 1 && !targets.contains(name) ? kOnlyTarget : name);
  return found != targets.end() ? found->second : Tensor();
}

void Objective::check_names(const TensorMap& targets) const {
  const auto is_given = [&](const std::string& name) { return static_cast<bool>(find_target(targets, name)); };
  if (targets.size() == target_names_.size() && std::ranges::all_of(target_names_, is_given)) return;
  std::vector<std::string> wanted, given;
  for (const std::string& name : target_names_) wanted.push_back('"' + name + '"');
  for (const auto& [name, target] : targets) {
    if (target) given.push_back('"' + name + '"');
  }
  require(!wanted.empty(), "the loss takes no target, but the batch has {}; leave that out", listed(given));
  require(!given.empty() || wanted.size() > 1, "the batch has no target; give it one");
  fail("the loss takes the target{} {}, but the batch has {}; give a dictionary with just those names",
       wanted.size() > 1 ? "s" : "", listed(wanted, wanted.size()), given.empty() ? "none" : listed(given));
}

Tensor Objective::target_of_samples(const TensorMap& targets) const {
  return losses_[0]->target_counts_samples ? find_target(targets, target_names_[0]) : Tensor();
}

Objective::Targets Objective::prepare(const TensorMap& targets, const std::vector<Shape>& scores,
                                      int64_t samples) const {
  Targets all{.weight = static_cast<double>(samples)};
  auto next_scores = scores.begin();
  for (const auto& loss : losses_) {
    std::vector<Tensor> given;
    for (const std::string& name : loss->targets) given.push_back(find_target(targets, name));
    const PreparedTargets own = loss->prepare(given, take_next(next_scores, loss->inputs.size()));
    all.tensors.insert(all.tensors.end(), own.tensors.begin(), own.tensors.end());
    all.counts.push_back(own.tensors.size());
    if (losses_.size() == 1 && own.weight) all.weight = *own.weight;
  }
  return all;
}

LossValues Objective::append(const Values& scores, const Targets& targets, const Values& prepared,
                             lower::ConstantEvaluator& evaluator) const {
  LossValues all;
  auto next_scores = scores.begin(), next_prepared = prepared.begin();
  for (size_t i = 0; i < losses_.size(); ++i) {
    const LossValues own = losses_[i]->append(take_next(next_scores, losses_[i]->inputs.size()),
                                              take_next(next_prepared, targets.counts[i]), evaluator);
    all.loss = all.loss ? all.loss + own.loss : own.loss;
    all.roots.insert(all.roots.end(), own.roots.begin(), own.roots.end());
    all.gradients.insert(all.gradients.end(), own.gradients.begin(), own.gradients.end());
  }
  return all;
}

}  // namespace burnish::training
