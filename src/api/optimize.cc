#include "api/optimize.h"

#include <algorithm>
#include <deque>
#include <span>

#include "api/comparison.h"
#include "api/model_access.h"
#include "base/error.h"
#include "edit/convert/float16.h"
#include "edit/defaults.h"
#include "edit/optimize/optimize.h"
#include "edit/order.h"
#include "lower/weights.h"
#include "train/checkpoint/checkpoint.h"

namespace burnish {
namespace {

/// Of each output's largest magnitude.
constexpr double kCheckTolerance = 0.02;
/// An output whose terms cancel is nothing but float32's rounding, which any fold changes.
constexpr double kRoundingNoise = 1e-6;
/// Each trial of the search for spoiling weights runs the model once or twice.
constexpr int kMostFloat16Trials = 32;

using WeightNames = std::vector<std::string>;

/// An optimized model before the choice of its float16 weights.
class Folded {
 public:
  Folded(const onnx::Model& source, bool fp16) : model_(source), defaults_(edit::find_defaults(source)) {
    edit::keeping_defaults(model_, defaults_, [&](onnx::Model& model) {
      edit::optimize(model);
      if (fp16) candidates_ = edit::float16_candidates(model);
    });
  }

  const onnx::Model& model() const { return model_; }
  const WeightNames& candidates() const { return candidates_; }

  onnx::Model with_float16(const WeightNames& weights) const {
    onnx::Model model = model_;
    if (weights.empty()) return model;
    edit::keeping_defaults(model, defaults_, [&](onnx::Model& rest) { edit::store_as_float16(rest, weights); });
    return model;
  }

 private:
  onnx::Model model_;
  std::unordered_set<std::string> defaults_;
  WeightNames candidates_;
};

/// Halves the candidates until the parts pass. What is untried when the trials run out stays float32.
WeightNames harmless_weights(const Folded& folded, Comparison& comparison) {
  WeightNames accepted;
  std::deque<std::span<const std::string>> untried;
  const auto halve = [&](std::span<const std::string> part) {
    if (part.size() > 1) untried.insert(untried.end(), {part.first(part.size() / 2), part.subspan(part.size() / 2)});
  };
  halve(folded.candidates());
  for (int trial = 0; trial < kMostFloat16Trials && !untried.empty(); ++trial, untried.pop_front()) {
    const std::span<const std::string> part = untried.front();
    WeightNames more = accepted;
    more.insert(more.end(), part.begin(), part.end());
    if (comparison.judge(folded.with_float16(more), kCheckTolerance).failure) {
      halve(part);
    } else {
      accepted = std::move(more);
    }
  }
  return accepted;
}

void refuse_if_failed(const Comparison::Verdict& verdict) {
  if (!verdict.failure) return;
  const auto& [name, largest, magnitude] = *verdict.failure;
  const bool is_output = std::ranges::count(verdict.outputs, name, &Difference::name) > 0;
  fail(
      "optimizing changes the {} \"{}\" by {:.2g}, in values up to {:.3g}, so nothing was written; keep the model as "
      "it "
      "is, or skip this check with --no-check and try the result on real data",
      is_output ? "output" : "inner value", name, largest, magnitude);
}

}  // namespace

Optimized optimize_and_report(const Model& model, const OptimizeOptions& options, const ComputeOptions& compute) {
  onnx::Model source = *ModelAccess::unwrap(model);
  lower::candidate_weights(source);  // refuses a malformed graph, and lets operators that cannot run pass
  training::strip_checkpoint(source);
  edit::sort_nodes(source);
  const Folded folded(source, options.fp16);
  onnx::Model result = folded.with_float16(folded.candidates());
  if (!options.check) return {ModelAccess::wrap(std::move(result))};

  Comparison comparison(model, folded.model(), compute);
  const bool rounds = !folded.candidates().empty();
  Comparison::Verdict verdict = comparison.judge(result, kCheckTolerance, rounds ? 0 : kRoundingNoise);
  WeightNames spared;
  if (verdict.failure && rounds) {
    refuse_if_failed(comparison.judge(folded.model(), kCheckTolerance, kRoundingNoise));
    const WeightNames harmless = harmless_weights(folded, comparison);
    const std::set<std::string> converted(harmless.begin(), harmless.end());
    std::ranges::copy_if(folded.candidates(), std::back_inserter(spared),
                         [&](const std::string& name) { return !converted.contains(name); });
    result = folded.with_float16(harmless);
    verdict = comparison.judge(result, kCheckTolerance, kRoundingNoise);
  }
  refuse_if_failed(verdict);
  return {ModelAccess::wrap(std::move(result)), std::move(verdict.outputs), std::move(spared)};
}

Model optimize(const Model& model, const OptimizeOptions& options) { return optimize_and_report(model, options).model; }

}  // namespace burnish
