#include "edit/detection/new_classes.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "base/error.h"
#include "base/wording.h"
#include "edit/detection/class_axis.h"
#include "edit/evaluate.h"
#include "edit/new_nodes.h"
#include "edit/nodes.h"
#include "edit/optimize/passes.h"
#include "edit/order.h"
#include "edit/storage.h"
#include "edit/weights/roles.h"

namespace burnish::edit {
namespace {

/// The entries of a tensor's class axis for the new classes, as float64.
Tensor with_new_classes(const Tensor& tensor, const ClassAxis& where, int64_t old_count,
                        const std::vector<int64_t>& sources) {
  Shape shape = tensor.shape();
  const int64_t count = std::ssize(sources), extent = where.extent + count - old_count;
  const int64_t inner = where.inner * element_count(shape, where.axis + 1, shape.size());
  shape[where.axis] = shape[where.axis] / where.extent * extent;
  const Tensor old = tensor.as(DType::Float64);
  Tensor result(DType::Float64, shape);
  for (int64_t i = 0; double& value : result.values<double>()) {
    const int64_t place = i / inner % extent - where.first;
    const int64_t source = where.first + (place < 0       ? place
                                          : place < count ? sources[place]
                                                          : place - count + old_count);
    value = old.values<double>()[(i / inner / extent * where.extent + source) * inner + i % inner];
    ++i;
  }
  return result;
}

/// Goes forward from the class layers, and changes each constant that counts along the class axis.
class ClassEditor {
 public:
  ClassEditor(Scope& scope, const Trace& trace, int64_t old_count, const std::vector<int64_t>& sources)
      : scope_(scope),
        trace_(trace),
        evaluator_(scope),
        old_count_(old_count),
        sources_(sources),
        gain_(std::ssize(sources) - old_count) {}

  void edit_layer(const ClassLayer& layer) {
    onnx::Node& node = *layer.node;
    if (!axes_.emplace(node.outputs[0], layer.classes).second) return;
    ClassAxis rows = layer.classes;
    rows.axis = is(node, "Conv") || integer_attribute(node, "transB", 0) != 0 ? 0 : 1;
    edit_table(node, 1, rows);
    rows.axis = std::ssize(trace_.shape(input_of(node, 2))) - 1;
    if (rows.axis >= 0) edit_table(node, 2, rows);
  }

  void edit_later_nodes() {
    for (onnx::Node& node : scope_.graph().nodes) {
      if (is(node, {"Div", "Mod", "Mul"})) edit_index_arithmetic(node);
      const auto tracked =
          std::ranges::find_if(node.inputs, [&](const std::string& name) { return axes_.contains(name); });
      if (tracked != node.inputs.end()) step(node, std::string(*tracked), axes_.at(*tracked));
    }
  }

 private:
  int64_t new_size(int64_t size, const ClassAxis& where) const { return size / where.extent * (where.extent + gain_); }

  void edit_table(onnx::Node& node, size_t slot, const ClassAxis& where) {
    const std::string name = node.inputs[slot];
    const Tensor old = evaluator_.value_of(name);
    scope_.set_operand(node, slot, with_new_classes(old, where, old_count_, sources_).as(old.dtype()), name + "_new");
  }

  /// One entry of a list of integers, which is an attribute, a constant, or a Concat of constants and sizes that are
  /// read. An entry that is read, or that a Reshape leaves open, follows by itself.
  void set_entry(onnx::Node& node, size_t slot, const char* attribute, int64_t position, int64_t value) {
    for (onnx::Attribute& own : node.attributes) {
      if (own.name == attribute) return void(own.ints.at(position) = value);
    }
    const std::string name = input_of(node, slot);
    if (const Tensor old = name.empty() ? Tensor() : evaluator_.value_of(name)) {
      Tensor list = old.as(DType::Int64).clone();
      int64_t& entry = list.values<int64_t>()[position];
      if (entry == value || (is(node, "Reshape") && entry <= 0)) return;
      entry = value;
      return scope_.set_operand(node, slot, list.as(old.dtype()), name + "_new");
    }
    onnx::Node* concat = scope_.producer(name);
    for (size_t part = 0; concat != nullptr && is(*concat, "Concat") && part < concat->inputs.size(); ++part) {
      const Tensor known = evaluator_.value_of(concat->inputs[part]);
      const int64_t size = known ? known.size() : element_count(trace_.shape(concat->inputs[part]));
      if (position < size && known && known.as(DType::Int64).values<int64_t>()[position] > 0)
        set_entry(*concat, part, "", position, value);
      if (position < size) return;
      position -= size;
    }
  }

  void step(onnx::Node& node, const std::string& source, ClassAxis where) {
    const Shape from = trace_.shape(source), to = trace_.shape(node.outputs[0]);
    const auto rank = std::ssize(from);
    if (is(node, "Split")) return split(node, where, axis_of(node, rank) == where.axis);
    if (is(node, "TopK")) return rank_entries(node, where, from);
    if (is(node, {"Shape", "Size", "NonMaxSuppression", "NonZero", "ArgMax"}) || node.op_type.starts_with("Reduce"))
      return;
    if (is_reshaping(node)) {
      const std::optional<ClassAxis> moved = reshaped(where, from, to);
      require(moved.has_value(), "{} spreads the classes over several axes", describe(node));
      where = *moved;
      if (is(node, "Reshape")) set_entry(node, 1, "shape", where.axis, new_size(to[where.axis], where));
    } else if (is(node, "Transpose")) {
      where.axis = inverse_permutation(permutation_of(node, rank))[where.axis];
    } else if (is(node, "Slice")) {
      if (!slice(node, where, rank)) return;
    } else if (is(node, "Concat")) {
      if (axis_of(node, rank) == where.axis) {
        for (size_t i = 0; node.inputs[i] != source; ++i) where.first += trace_.shape(node.inputs[i])[where.axis];
        where.extent = to[where.axis];
      }
    } else if (is(node, {"Gather", "GatherElements"}) && axis_of(node, rank) >= where.axis) {
      if (axis_of(node, rank) == where.axis) return;
      if (is(node, "GatherElements")) edit_indices(node, where, to);
    } else {
      where.axis += std::ssize(to) - rank;  // as broadcasting aligns the axes
      if (where.axis < 0) return;
      if (is(node, "GatherElements")) edit_indices(node, where, to);
      if (is_arithmetic(node) || is(node, "BatchNormalization")) edit_tables(node, where, to);
    }
    axes_[node.outputs[0]] = where;
  }

  void edit_tables(onnx::Node& node, const ClassAxis& where, const Shape& result) {
    for (size_t slot = 0; slot < node.inputs.size(); ++slot) {
      const Shape shape = evaluator_.value_of(node.inputs[slot]).shape();
      ClassAxis own = where;
      own.axis = is(node, "BatchNormalization") ? 0 : where.axis - std::ssize(result) + std::ssize(shape);
      if (own.axis >= 0 && !shape.empty() && shape[own.axis] == result[where.axis]) edit_table(node, slot, own);
    }
  }

  /// The indices are repeated for each class.
  void edit_indices(const onnx::Node& gather, const ClassAxis& where, const Shape& result) {
    onnx::Node* repeat = scope_.producer(gather.inputs[1]);
    if (repeat != nullptr && is(*repeat, {"Tile", "Expand"}))
      set_entry(*repeat, 1, "", where.axis, new_size(result[where.axis], where));
  }

  void split(onnx::Node& node, ClassAxis where, bool is_along_classes) {
    Shape sizes;
    for (const std::string& part : node.outputs) {
      if (is_along_classes) where.extent = trace_.shape(part)[where.axis];
      const bool has_classes = where.first >= 0 && where.first < where.extent;
      if (has_classes) axes_[part] = where;
      sizes.push_back(where.extent + (has_classes ? gain_ : 0));
      if (is_along_classes) where.first -= where.extent;
    }
    constexpr int64_t kSizesAsInput = 13;
    if (!is_along_classes) return;
    erase_attribute(node, "split");
    erase_attribute(node, "num_outputs");
    if (opset_of(scope_.model()) < kSizesAsInput) return node.attributes.push_back(list_valued("split", sizes));
    node.inputs.resize(2);
    scope_.set_operand(node, 1, Tensor({std::ssize(sizes)}, sizes), node.outputs[0] + "_sizes");
  }

  /// Returns whether the part has the classes.
  bool slice(onnx::Node& node, ClassAxis& where, int64_t rank) {
    const std::optional<SliceBounds> bounds = slice_bounds(node, where.axis, rank, evaluator_);
    if (!bounds) return true;
    const auto place = [&](int64_t bound) {
      return std::clamp<int64_t>(bound < 0 ? bound + where.extent : bound, 0, where.extent);
    };
    const auto moved = [&](int64_t bound) { return place(bound) + (place(bound) > where.first ? gain_ : 0); };
    set_entry(node, 1, "starts", static_cast<int64_t>(bounds->position), moved(bounds->start));
    if (bounds->end <= where.extent)
      set_entry(node, 2, "ends", static_cast<int64_t>(bounds->position), moved(bounds->end));
    const int64_t start = place(bounds->start), end = place(bounds->end);
    where = {where.axis, end - start, where.first - start};
    return where.first >= 0 && where.first + old_count_ <= where.extent;
  }

  /// A ranking of all candidates' classes gives indices that later nodes take apart.
  void rank_entries(onnx::Node& top_k, const ClassAxis& where, const Shape& from) {
    if (normalize_axis(integer_attribute(top_k, "axis", -1), std::ssize(from)) != where.axis) return;
    indices_.emplace(top_k.outputs[1], where.extent);
    const int64_t most = new_size(from[where.axis], where);
    if (trace_.shape(top_k.outputs[0])[where.axis] > most) set_entry(top_k, 1, "k", 0, most);
  }

  void edit_index_arithmetic(onnx::Node& node) {
    // The indices may have been cast or reshaped on the way.
    for (size_t slot = 0; slot < node.inputs.size(); ++slot) {
      std::string name = node.inputs[slot];
      for (const onnx::Node* step = scope_.producer(name);
           step != nullptr && (is_reshaping(*step) || is(*step, {"Cast", "Floor", "Identity"}));
           step = scope_.producer(name))
        name = step->inputs[0];
      const auto index = indices_.find(name);
      const Tensor number =
          index != indices_.end() ? evaluator_.value_of(node.inputs[1 - slot]).as(DType::Int64) : Tensor();
      if (!number || number.size() != 1 || number.values<int64_t>()[0] != index->second) continue;
      set_entry(node, 1 - slot, "", 0, index->second + gain_);
      if (is(node, "Div")) indices_.emplace(node.outputs[0], index->second);
    }
  }

  Scope& scope_;
  const Trace& trace_;
  Evaluator evaluator_;
  int64_t old_count_;
  const std::vector<int64_t>& sources_;
  int64_t gain_;
  std::map<std::string, ClassAxis> axes_;
  /// With the extent by which they are divided.
  std::map<std::string, int64_t> indices_;
};

void prove_edit(Trace& before, Trace& after, const Detector& detector, const std::vector<int64_t>& sources) {
  const std::vector<std::string> names = detector.values();
  const std::vector<Tensor> old = before.values(names), now = after.values(names);
  for (size_t i = 0; i < names.size(); ++i) {
    Tensor expected = old[i];
    for (const Detector::Level& level : detector.levels) {
      const Columns& scores = level.scores;
      if (scores.value == names[i])
        expected = with_new_classes(old[i], {scores.candidates_first ? 2 : 1, scores.width, scores.first}, scores.count,
                                    sources)
                       .as(DType::Float32);
    }
    const auto is_close = [](float a, float b) { return std::abs(a - b) <= 0.02F * (1 + std::abs(a)); };
    require(expected.shape() == now[i].shape() &&
                std::ranges::equal(expected.values<float>(), now[i].values<float>(), is_close),
            "\"{}\" does not follow the new classes", names[i]);
  }
}

void declare_outputs(onnx::Graph& graph, const Trace& before, const Trace& after) {
  for (onnx::ValueInfo& output : graph.outputs) {
    const Shape old = before.shape(output.name), now = after.shape(output.name);
    if (!output.shape || output.shape->size() != old.size() || now.size() != old.size()) continue;
    for (size_t axis = 0; axis < old.size(); ++axis) {
      if ((*output.shape)[axis].size == old[axis]) (*output.shape)[axis].size = now[axis];
    }
  }
}

}  // namespace

void replace_classes(onnx::Model& model, const Detector& detector, const std::vector<int64_t>& sources) {
  onnx::Model edited = model;
  mark_roles(edited, lift_constants(edited));
  sort_nodes(edited);
  Trace before(edited, made_up_feeds(edited, detector.image));
  try {
    Scope scope(edited);
    std::vector<ClassLayer> layers;
    for (const Detector::Level& level : detector.levels)
      std::ranges::copy(layers_behind(level.scores, scope, before), std::back_inserter(layers));
    ClassEditor editor(scope, before, detector.classes(), sources);
    for (const ClassLayer& layer : layers) editor.edit_layer(layer);
    editor.edit_later_nodes();
    edited.graph.value_info.clear();
    remove_dead_code(edited);
    finalize(edited);
    Trace after(edited, made_up_feeds(edited, detector.image));
    prove_edit(before, after, detector, sources);
    std::vector<std::string> outputs;
    for (const onnx::ValueInfo& output : edited.graph.outputs) outputs.push_back(output.name);
    after.values(outputs);
    declare_outputs(edited.graph, before, after);
  } catch (const Error& error) {
    fail("cannot give the detector {} in place of its {}: {}. Export it with that many, or without its last steps",
         counted(std::ssize(sources), "class"), detector.classes(), error.what());
  }
  model = std::move(edited);
}

}  // namespace burnish::edit
