#include "api/comparison.h"

#include <algorithm>
#include <cmath>

#include "api/boundary.h"
#include "api/model_access.h"
#include "api/sample_feeds.h"
#include "base/error.h"
#include "base/numbers.h"
#include "base/wording.h"
#include "burnish/session.h"
#include "edit/nodes.h"
#include "edit/scope.h"
#include "onnx/ml.h"
#include "onnx/walk.h"

namespace burnish {
namespace {

using NodeTest = bool (*)(const onnx::Node&);

/// Whether the least change of an operand can make a result jump.
bool is_choice(const onnx::Node& node) {
  if (node.domain == onnx::kMlDomain)
    return !onnx::is_ml(node, {"ArrayFeatureExtractor", "Normalizer", "Scaler", "ZipMap"});
  if (edit::is(node, "Cast")) {
    const auto type = onnx::to_dtype(static_cast<onnx::ElementType>(edit::integer_attribute(node, "to", 0)));
    return type && !is_float(*type);
  }
  return edit::is(node, {"ArgMax",
                         "ArgMin",
                         "TopK",
                         "Hardmax",
                         "NonMaxSuppression",
                         "NonZero",
                         "Unique",
                         "Equal",
                         "Greater",
                         "GreaterOrEqual",
                         "Less",
                         "LessOrEqual",
                         "Round",
                         "Floor",
                         "Ceil",
                         "Sign",
                         "Mod",
                         "ThresholdedRelu",
                         "Shrink",
                         "QuantizeLinear",
                         "DynamicQuantizeLinear"}) ||
         (edit::is(node, "MaxPool") && node.outputs.size() > 1);
}

/// Folding has dropped each Dropout that is known to be off.
bool draws(const onnx::Node& node) {
  return edit::is_random(node) || (edit::is(node, "Dropout") && !edit::input_of(node, 2).empty());
}

/// Finds a kind of node in another's subgraphs, and in the functions that it calls.
class NodeSearch {
 public:
  NodeSearch(const onnx::Model& model, NodeTest test) : test_(test) {
    for (const onnx::Function& function : model.functions) functions_.emplace(function.name, &function);
  }

  bool finds_in(const onnx::Node& node) {
    bool found = test_(node) || (!node.in_default_domain() && finds_in_function(node.op_type));
    onnx::for_each_subgraph(node, [&](const onnx::Graph& graph) { found = found || finds_in(graph.nodes); });
    return found;
  }

 private:
  bool finds_in(const std::vector<onnx::Node>& nodes) {
    return std::ranges::any_of(nodes, [&](const onnx::Node& node) { return finds_in(node); });
  }

  bool finds_in_function(const std::string& name) {
    const auto [answer, is_new] = answers_.emplace(name, false);
    for (auto [at, end] = functions_.equal_range(name); is_new && at != end; ++at) {
      answer->second = answer->second || finds_in(at->second->nodes);
    }
    return answer->second;
  }

  NodeTest test_;
  std::multimap<std::string, const onnx::Function*> functions_;
  std::map<std::string, bool> answers_;
};

std::set<std::string> random_values(const onnx::Model& model) {
  std::set<std::string> names;
  NodeSearch search(model, draws);
  for (const onnx::Node& node : model.graph.nodes) {
    bool is_random = search.finds_in(node);
    edit::for_each_read(node, [&](const std::string& name) { is_random = is_random || names.contains(name); });
    if (is_random) names.insert(node.outputs.begin(), node.outputs.end());
  }
  return names;
}

/// Sequences cannot be fed or returned, and no choice is made on one.
std::set<std::string> computed_tensors(const onnx::Graph& graph) {
  std::set<std::string> names;
  for (const onnx::Node& node : graph.nodes) {
    if (node.op_type.find("Sequence") != std::string::npos || edit::is(node, {"Optional", "Constant"})) continue;
    names.insert(node.outputs.begin(), node.outputs.end());
  }
  return names;
}

void add_outputs(onnx::Graph& graph, const std::set<std::string>& names) {
  std::set<std::string> missing = names;
  for (const onnx::ValueInfo& output : graph.outputs) missing.erase(output.name);
  for (const std::string& name : missing) graph.outputs.push_back({.name = name});
}

/// Where the source is not finite, only a new NaN counts.
Difference difference_of(const std::string& name, const Tensor& before, const Tensor& after) {
  Difference difference{name};
  const bool is_alike = before.shape() == after.shape() && before.dtype() == after.dtype();
  const Tensor wide_before = before.as(DType::Float64), wide_after = after.as(DType::Float64);
  const double* other = wide_after.values<double>().data();
  for (const double old : wide_before.values<double>()) {
    const double now = is_alike ? *other++ : old;
    if (std::isnan(now) && !std::isnan(old)) difference.largest = INFINITY;
    if (!std::isfinite(old)) continue;
    difference.magnitude = std::max(difference.magnitude, std::abs(old));
    difference.largest = std::max(difference.largest, std::abs(old - now));
  }
  if (!is_alike) difference.largest = INFINITY;
  return difference;
}

}  // namespace

Comparison::Comparison(const Model& source, const onnx::Model& folded, const ComputeOptions& compute)
    : source_(source), compute_{.threads = compute.threads, .device = compute.device} {
  std::optional<Session> session;
  std::vector<Tensor> results;
  try {
    session.emplace(source, compute_);
    feeds_ = fill_feeds(source);
    results = session->run(feeds_);
  } catch (const Error& error) {
    if (!session && dynamic_cast<const ModelError*>(&error) == nullptr) throw;  // the device is at fault
    warn(fmt::format("the outputs were not compared, since a run on made-up input fails: {}", error.what()));
    return;
  }
  const onnx::Graph& graph = ModelAccess::unwrap(source)->graph;
  const std::set<std::string> random = random_values(folded);
  std::vector<std::string> left_out;
  for (size_t i = 0; i < results.size(); ++i) {
    const std::string& name = graph.outputs[i].name;
    random.contains(name) ? left_out.push_back('"' + name + '"') : void(outputs_.emplace(name, results[i]));
  }
  if (!left_out.empty())
    warn(fmt::format("outputs that draw on random numbers were not compared: {}", listed(left_out)));

  // Edits keep the name of every value that a choice reads, or else take another of the source's names for it.
  const std::set<std::string> in_source = computed_tensors(graph), in_edit = computed_tensors(folded.graph);
  NodeSearch search(folded, is_choice);
  for (const onnx::Node& node : folded.graph.nodes) {
    if (!search.finds_in(node)) continue;
    edit::for_each_read(node, [&](const std::string& name) {
      if (in_source.contains(name) && in_edit.contains(name) && !random.contains(name)) unrecorded_.insert(name);
    });
  }
}

Comparison::Verdict Comparison::judge(const onnx::Model& edit, double tolerance, double floor) {
  if (outputs_.empty()) return {};
  const Verdict plain = judge(run(edit, feeds_), tolerance, floor);
  if (!plain.failure) return plain;
  record_choices();
  return pinned_.empty() ? plain : judge(run_with_choices_pinned(edit), tolerance, floor);
}

Comparison::Verdict Comparison::judge(const TensorMap& got, double tolerance, double floor) const {
  const Boundary boundary(source_);
  Verdict verdict;
  for (const TensorMap* wanted : {&outputs_, &pinned_}) {
    for (const auto& [name, want] : *wanted) {
      if (!got.contains(name)) continue;
      Difference difference = difference_of(name, want, got.at(name));
      if (boundary.strings.contains(name)) difference = {name, difference.largest > 0 ? 1.0 : 0.0};
      const double allowed = is_float(want.dtype()) ? std::max(tolerance * difference.magnitude, floor) : 0;
      if (difference.largest > allowed && !verdict.failure) verdict.failure = difference;
      if (wanted == &outputs_) verdict.outputs.push_back(difference);
    }
  }
  return verdict;
}

TensorMap Comparison::run(onnx::Model model, const TensorMap& feeds) const {
  const std::vector<onnx::ValueInfo> outputs = model.graph.outputs;
  const std::vector<Tensor> results = Session(ModelAccess::wrap(std::move(model)), compute_).run(feeds);
  TensorMap by_name;
  for (size_t i = 0; i < results.size(); ++i) by_name[outputs[i].name] = results[i];
  return by_name;
}

void Comparison::record_choices() {
  if (unrecorded_.empty()) return;
  onnx::Model open = *ModelAccess::unwrap(source_);
  add_outputs(open.graph, unrecorded_);
  // More outputs mean less fusion, which may itself tip a choice. So the outputs are taken from this run too.
  for (const auto& [name, value] : run(std::move(open), feeds_)) {
    if (outputs_.contains(name)) outputs_[name] = value;
    if (unrecorded_.contains(name) && is_float(value.dtype())) pinned_[name] = value;
  }
  unrecorded_.clear();
}

TensorMap Comparison::run_with_choices_pinned(onnx::Model edit) const {
  const edit::Scope scope(edit);
  TensorMap feeds = feeds_;
  std::map<std::string, std::string> stand_ins;
  std::set<std::string> compared;
  for (const auto& [name, value] : pinned_) {
    const std::string& stand_in = stand_ins[name] = scope.fresh_name(name + "_pinned");
    edit.graph.inputs.push_back(
        {.name = stand_in, .kind = onnx::ValueInfo::Kind::Tensor, .type = onnx::to_element_type(value.dtype())});
    feeds[stand_in] = value;
    compared.insert(name);
  }
  const auto redirect = [&](onnx::Node& node) {
    for (std::string& input : node.inputs) {
      if (stand_ins.contains(input)) input = stand_ins[input];
    }
  };
  NodeSearch search(edit, is_choice);
  for (onnx::Node& node : edit.graph.nodes) {
    if (!search.finds_in(node)) continue;
    redirect(node);
    onnx::for_each_subgraph(node, [&](onnx::Graph& graph) { onnx::for_each_node(graph, redirect); });
  }
  add_outputs(edit.graph, compared);
  return run(std::move(edit), feeds);
}

}  // namespace burnish
