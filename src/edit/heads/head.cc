#include "edit/heads/head.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include "base/elements.h"
#include "base/error.h"
#include "base/hash.h"
#include "edit/heads/classifier.h"
#include "edit/metadata/class_lists.h"
#include "edit/metadata/foreign_labels.h"
#include "edit/metadata/metadata.h"
#include "edit/nodes.h"
#include "edit/optimize/passes.h"
#include "edit/storage.h"
#include "edit/weights/roles.h"

namespace burnish::edit {
namespace {

constexpr int64_t kMaxClasses = 1 << 24;
// Small weights start every class near equal odds, so the first gradients do not upset the trained layers.
constexpr double kWeightDeviation = 0.01;

// For each new class, the old class whose entries it keeps, or -1.
std::vector<int64_t> match_classes(const std::vector<std::string>& old_labels, const NewHead& wanted) {
  std::unordered_map<std::string_view, int64_t> old_classes;
  for (int64_t i = 0; i < std::ssize(old_labels); ++i) old_classes.emplace(old_labels[i], i);
  std::vector<int64_t> sources(wanted.classes, -1);
  for (size_t i = 0; i < wanted.labels.size(); ++i) {
    if (const auto old = old_classes.find(wanted.labels[i]); old != old_classes.end()) sources[i] = old->second;
  }
  return sources;
}

// Uniform, and the same on every machine.
double random_weight(uint64_t seed, uint64_t index) {
  const double unit = static_cast<double>(hash_combine(seed, index) >> 11) * 0x1p-53;
  return (2 * unit - 1) * std::sqrt(3.0) * kWeightDeviation;
}

Tensor resized(const ClassTable& table, const std::vector<int64_t>& sources, uint64_t seed) {
  Shape shape = table.entries.shape();
  const int64_t classes = std::ssize(sources);
  const int64_t old_classes = std::exchange(shape[table.class_axis], classes);
  const int64_t inner = element_count(shape, table.class_axis + 1, shape.size());
  const Tensor old = table.entries.as(DType::Float64);
  Tensor result(DType::Float64, shape);
  for (int64_t i = 0; double& entry : result.values<double>()) {
    const int64_t source = sources[i / inner % classes];
    entry = source >= 0 ? old.values<double>()[(i / inner / classes * old_classes + source) * inner + i % inner]
                        : table.initial.value_or(random_weight(seed, i));
    ++i;
  }
  return result.as(table.entries.dtype());
}

// An open size, or a Reshape's -1 or 0, can take up the classes, unless it stands for the batch.
bool leaves_a_size_open(const Shape& target) {
  return std::any_of(target.begin() + (target.size() > 1 ? 1 : 0), target.end(),
                     [](int64_t size) { return size <= 0; });
}

class HeadResizer {
 public:
  HeadResizer(Scope& scope, Evaluator& evaluator, const Classifier& classifier, int64_t classes)
      : scope_(scope), evaluator_(evaluator), classifier_(classifier), classes_(classes) {}

  // The target of a Reshape, an Expand or a Resize: a constant, or a Concat of constants and sizes that are read.
  void update_target(onnx::Node& node, size_t slot) {
    onnx::Node* concat = scope_.producer(input_of(node, slot));
    std::vector<std::pair<onnx::Node*, size_t>> parts = {{&node, slot}};
    if (concat != nullptr && is(*concat, "Concat") && !evaluator_.value_of(node.inputs[slot])) {
      parts.clear();
      for (size_t i = 0; i < concat->inputs.size(); ++i) parts.emplace_back(concat, i);
    }
    Shape sizes;
    std::vector<size_t> starts;
    for (const auto& [reader, operand] : parts) {
      starts.push_back(sizes.size());
      const Tensor part = evaluator_.value_of(input_of(*reader, operand));
      std::ranges::copy(part ? elements_of<int64_t>(part) : Shape{-1}, std::back_inserter(sizes));
    }
    const std::optional<size_t> axis = classifier_.class_axis_in(sizes);
    require(axis || !is(node, "Reshape") || leaves_a_size_open(sizes),
            "cannot replace the head: {} spreads the classes over several axes; export the model with the new classes",
            describe(node));
    if (!axis) return;
    const size_t index = std::upper_bound(starts.begin(), starts.end(), *axis) - starts.begin() - 1;
    const auto [reader, operand] = parts[index];
    if (reader != &node) expect_only_read_by_head(node.inputs[slot]);
    const std::string name = reader->inputs[operand];
    const Tensor old = evaluator_.value_of(name);
    Tensor part = old.as(DType::Int64).clone();
    part.values<int64_t>()[*axis - starts[index]] = classes_;
    scope_.set_operand(*reader, operand, part.as(old.dtype()), name + "_new");
  }

  // A list of the likeliest classes cannot be longer than there are classes.
  void shorten_ranking(onnx::Node& top_k) {
    const int64_t axis = integer_attribute(top_k, "axis", -1);
    const Tensor stored = evaluator_.value_of(input_of(top_k, 1)).as(DType::Int64);
    const int64_t k = stored && stored.size() == 1 ? stored.values<int64_t>()[0] : integer_attribute(top_k, "k", 0);
    if (k <= classes_ || k > classifier_.head().classes || std::abs(axis) != 1) return;
    if (stored) {
      scope_.set_operand(top_k, 1, Tensor({1}, std::vector{classes_}), top_k.inputs[1] + "_new");
    } else {
      set_integer_attribute(top_k, "k", classes_);
    }
    shortened_.push_back(k);
  }

  void update_declarations() const {
    onnx::Graph& graph = scope_.graph();
    std::erase_if(graph.value_info, [&](const auto& info) { return classifier_.depends_on_layer(info.name); });
    for (onnx::ValueInfo& output : graph.outputs) {
      if (!output.shape || !classifier_.depends_on_layer(output.name)) continue;
      if (const auto axis = classifier_.class_axis_in(sizes_of(*output.shape))) (*output.shape)[*axis].size = classes_;
      if (output.shape->size() > 1 && std::ranges::count(shortened_, sizes_of(*output.shape).back()) > 0) {
        output.shape->back().size = classes_;
      }
    }
  }

 private:
  void expect_only_read_by_head(const std::string& value) const {
    int reads = 0;
    for (const onnx::Node* node : classifier_.nodes())
      reads += std::count(node->inputs.begin(), node->inputs.end(), value);
    require(reads == scope_.reads(value),
            "cannot replace the head: other layers share its shape \"{}\"; export the model with the new classes",
            value);
  }

  Scope& scope_;
  Evaluator& evaluator_;
  const Classifier& classifier_;
  int64_t classes_;
  /// The old lengths of the rankings.
  Shape shortened_;
};

bool has_axis_for_classes(const onnx::ValueInfo& output, const Classifier& classifier) {
  if (!output.shape) return true;
  const Shape sizes = sizes_of(*output.shape);
  if (sizes.size() <= 1 && classifier.head().classes == 1) return false;  // one axis is the batch
  return classifier.class_axis_in(sizes) || leaves_a_size_open(sizes);
}

/// A new layer must learn, even where the old one was held fixed.
void mark_as_weights(const Classifier& classifier, onnx::Graph& graph) {
  for (const ClassTable& table : classifier.tables()) {
    const auto stored =
        std::ranges::find(graph.initializers, table.node->inputs[table.slot], &onnx::StoredTensor::name);
    if (stored != graph.initializers.end() && is(*table.node, {"Gemm", "MatMul", "Conv", "ConvTranspose"}))
      mark_role(*stored, Role::Weight);
  }
}

void resize_head(onnx::Model& model, const NewHead& wanted, const onnx::ValueInfo& output) {
  Scope scope(model);
  Evaluator evaluator(scope);
  const Classifier classifier(scope, evaluator, output.name);
  const int64_t old_classes = classifier.head().classes;
  require(
      wanted.classes == old_classes || has_axis_for_classes(output, classifier),
      "cannot replace the head: the output \"{}\" has no axis for its {} classes; export the model with the new ones",
      output.name, old_classes);
  std::vector<std::string> old_labels = reusable_labels(model, wanted.labels);
  if (std::ssize(old_labels) != old_classes) old_labels.clear();
  if (!old_labels.empty() && old_labels == wanted.labels) return;

  const std::vector<int64_t> sources = match_classes(old_labels, wanted);
  for (uint64_t number = 0; const ClassTable& table : classifier.tables()) {
    const uint64_t seed = hash_combine(wanted.seed, number++);
    scope.set_operand(*table.node, table.slot, resized(table, sources, seed), table.node->inputs[table.slot] + "_new");
  }
  mark_as_weights(classifier, model.graph);
  if (wanted.classes == old_classes) return;
  HeadResizer resizer(scope, evaluator, classifier, wanted.classes);
  for (onnx::Node* node : classifier.nodes()) {
    if (is(*node, {"Reshape", "Expand"})) resizer.update_target(*node, 1);
    if (is(*node, "Resize")) resizer.update_target(*node, 3);
    if (is(*node, "TopK")) resizer.shorten_ranking(*node);
  }
  resizer.update_declarations();
}

}  // namespace

Head find_head(const onnx::Model& model, const std::string& output) {
  onnx::Model lifted = model;
  lift_constants(lifted);
  const Scope scope(lifted);
  Evaluator evaluator(scope);
  return Classifier(scope, evaluator, find_output(model, output).name).head();
}

std::optional<Head> head_if_any(const onnx::Model& model, const std::string& output) {
  try {
    return find_head(model, output);
  } catch (const Error&) {
    return std::nullopt;
  }
}

bool free_head(onnx::Model& model, const std::string& output, bool as_probabilities) {
  if (!head_if_any(model, output)) return false;
  onnx::Model edited = model;
  lift_constants(edited);
  const Scope scope(edited);
  Evaluator evaluator(scope);
  const Classifier classifier(scope, evaluator, output);
  bool has_changed = false;
  for (onnx::Node* node : classifier.nodes()) {
    if (!is(*node, {"Softmax", "LogSoftmax", "Relu"}) && (as_probabilities || !is(*node, "Sigmoid"))) continue;
    node->op_type = as_probabilities && is(*node, "Softmax") ? "Sigmoid" : "Identity";
    node->attributes.clear();
    has_changed = true;
  }
  finalize(edited);
  if (has_changed) model = std::move(edited);
  return has_changed;
}

std::vector<std::string> reusable_labels(const onnx::Model& model, const std::vector<std::string>& wanted) {
  if (std::vector<std::string> own = own_labels(model); !own.empty()) return own;
  const std::vector<std::string> foreign = foreign_labels(model);
  const std::set<std::string_view> known(foreign.begin(), foreign.end());
  const bool has_all = std::ranges::all_of(wanted, [&](const std::string& name) { return known.contains(name); });
  return has_all ? foreign : std::vector<std::string>();
}

bool is_single_score(const onnx::Model& model, const std::string& output) {
  const onnx::ValueInfo& declared = find_output(model, output);
  if (!declared.shape || declared.shape->size() > 1) return false;
  const std::optional<Head> head = head_if_any(model, output);
  return !head || head->classes == 1;
}

Head replace_head(onnx::Model& model, const NewHead& wanted, const std::string& output) {
  require(wanted.classes >= 1 && wanted.classes <= kMaxClasses, "a head needs from 1 to {} classes, not {}",
          kMaxClasses, wanted.classes);
  require(wanted.labels.empty() || std::ssize(wanted.labels) == wanted.classes, "{} names cannot label {} classes",
          wanted.labels.size(), wanted.classes);
  onnx::Model edited = model;
  lift_constants(edited);
  resize_head(edited, wanted, find_output(model, output));
  remove_dead_code(edited);
  finalize(edited);
  set_labels(edited, wanted.labels);
  disown_config_labels(edited, wanted.classes);
  if (wanted.labels.empty() && !labels(edited).empty()) {
    std::vector<std::string> indices;
    for (int64_t index = 0; index < wanted.classes; ++index) indices.push_back(std::to_string(index));
    update_foreign_labels(edited, indices);
    set_listed_classes(edited, indices);
  }
  model = std::move(edited);
  return find_head(model, output);
}

}  // namespace burnish::edit
