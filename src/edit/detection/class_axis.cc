#include "edit/detection/class_axis.h"

#include <algorithm>
#include <set>

#include "base/elements.h"
#include "edit/evaluate.h"
#include "edit/nodes.h"

namespace burnish::edit {
namespace {

/// An axis that a made-up image has left empty still has its place.
int64_t stride_after(const Shape& shape, int64_t axis) {
  int64_t stride = 1;
  for (size_t later = axis + 1; later < shape.size(); ++later) stride *= std::max<int64_t>(shape[later], 1);
  return stride;
}

class LayerSearch {
 public:
  LayerSearch(int64_t count, const Scope& scope, const Trace& trace)
      : count_(count), scope_(scope), trace_(trace), evaluator_(scope) {}

  std::vector<ClassLayer> from(const std::string& value, const ClassAxis& classes) {
    pending_ = {{value, classes}};
    std::set<std::string> seen;
    while (!pending_.empty()) {
      const auto [name, where] = pending_.back();
      pending_.pop_back();
      onnx::Node* node = scope_.producer(name);
      if (seen.insert(name).second && (node == nullptr || !step_back(*node, name, where))) return {};
    }
    return layers_;
  }

 private:
  bool step_back(onnx::Node& node, const std::string& result, ClassAxis where) {
    const Shape shape = trace_.shape(result), before = trace_.shape(input_of(node, 0));
    const auto rank = std::ssize(shape);
    if (is(node, {"Conv", "MatMul", "Gemm"})) {
      layers_.push_back({&node, where});
      return where.axis == (is(node, "Conv") ? 1 : rank - 1) && evaluator_.value_of(node.inputs[1]);
    }
    if (is_arithmetic(node) || is(node, "Pow")) return follow_operands(node, shape, where);
    if (is(node, "Concat")) return follow_parts(node, where, axis_of(node, rank));
    if (is_reshaping(node) || (is(node, "Gather") && element_count(before) == element_count(shape))) {
      const std::optional<ClassAxis> moved = reshaped(where, shape, before);
      if (!moved) return false;
      where = *moved;
    } else if (is(node, "Transpose")) {
      where.axis = permutation_of(node, rank)[where.axis];
    } else if (is(node, {"Split", "Slice"})) {
      if (before[where.axis] == shape[where.axis]) return pending_.emplace_back(node.inputs[0], where), true;
      if (where.extent != shape[where.axis]) return false;
      where.first += offset_of_part(node, result, where.axis);
      where.extent = before[where.axis];
    } else if (!is_elementwise(node) && !is(node, {"Softmax", "ScatterND", "BatchNormalization"})) {
      return false;
    }
    pending_.emplace_back(node.inputs[0], where);
    return true;
  }

  int64_t offset_of_part(const onnx::Node& node, const std::string& result, int64_t axis) {
    const Shape whole = trace_.shape(node.inputs[0]);
    if (is(node, "Slice")) {
      const int64_t start = slice_bounds(node, axis, std::ssize(whole), evaluator_).value_or(SliceBounds()).start;
      return start < 0 ? start + whole[axis] : start;
    }
    int64_t offset = 0;
    for (size_t i = 0; node.outputs[i] != result; ++i) offset += trace_.shape(node.outputs[i])[axis];
    return offset;
  }

  /// An operand that is the same for all classes, such as an objectness, is not theirs.
  bool follow_operands(const onnx::Node& node, const Shape& shape, const ClassAxis& where) {
    for (const std::string& operand : node.inputs) {
      const Shape own = trace_.shape(operand);
      ClassAxis moved = where;
      moved.axis -= std::ssize(shape) - std::ssize(own);
      if (moved.axis < 0 || own[moved.axis] != shape[where.axis] || evaluator_.value_of(operand)) continue;
      pending_.emplace_back(operand, moved);
      // With one class, nothing tells its score from the objectness but that it comes first or by itself.
      if (shape[where.axis] == 1) break;
    }
    return true;
  }

  bool follow_parts(const onnx::Node& concat, ClassAxis where, int64_t axis) {
    if (axis != where.axis) {
      for (const std::string& part : concat.inputs) pending_.emplace_back(part, where);
      return true;
    }
    if (where.extent != trace_.shape(concat.outputs[0])[axis]) return false;
    for (const std::string& part : concat.inputs) {
      where.extent = trace_.shape(part)[axis];
      if (where.first < where.extent) return pending_.emplace_back(part, where), where.first + count_ <= where.extent;
      where.first -= where.extent;
    }
    return false;
  }

  int64_t count_;
  const Scope& scope_;
  const Trace& trace_;
  Evaluator evaluator_;
  std::vector<std::pair<std::string, ClassAxis>> pending_;
  std::vector<ClassLayer> layers_;
};

}  // namespace

std::optional<ClassAxis> reshaped(const ClassAxis& classes, const Shape& from, const Shape& to) {
  const int64_t stride = classes.inner * stride_after(from, classes.axis);
  for (const bool needs_own_axis : {true, false}) {
    for (int64_t axis = std::ssize(to) - 1; axis >= 0; --axis) {
      const int64_t own = stride_after(to, axis), size = std::max<int64_t>(to[axis], 1);
      const bool holds = stride % own == 0 && own * size % (stride * classes.extent) == 0;
      if (holds && (!needs_own_axis || size == classes.extent))
        return ClassAxis{axis, classes.extent, classes.first, stride / own};
    }
  }
  return std::nullopt;
}

Axes permutation_of(const onnx::Node& transpose, int64_t rank) {
  if (const onnx::Attribute* order = transpose.find("perm")) return order->ints;
  Axes order = axis_range(0, rank);
  std::ranges::reverse(order);
  return order;
}

int64_t axis_of(const onnx::Node& node, int64_t rank) {
  return normalize_axis(integer_attribute(node, "axis", 0), rank);
}

std::optional<SliceBounds> slice_bounds(const onnx::Node& slice, int64_t axis, int64_t rank, Evaluator& evaluator) {
  const auto list = [&](size_t slot, const char* name) {
    if (const onnx::Attribute* attribute = slice.find(name)) return attribute->ints;
    return elements_of<int64_t>(evaluator.value_of(input_of(slice, slot)));
  };
  const Shape starts = list(1, "starts"), ends = list(2, "ends"), axes = list(3, "axes");
  for (size_t i = 0; i < starts.size(); ++i) {
    if ((i < axes.size() ? normalize_axis(axes[i], rank) : static_cast<int64_t>(i)) == axis)
      return SliceBounds{i, starts[i], i < ends.size() ? ends[i] : INT64_MAX};
  }
  return std::nullopt;
}

std::vector<ClassLayer> layers_behind(const Columns& columns, const Scope& scope, const Trace& trace) {
  const int64_t axis = std::ssize(trace.shape(columns.value)) - (columns.candidates_first ? 1 : 2);
  return LayerSearch(columns.count, scope, trace).from(columns.value, {axis, columns.width, columns.first});
}

}  // namespace burnish::edit
