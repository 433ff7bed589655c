#include "edit/convert/float16.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "base/numbers.h"
#include "edit/magnitude.h"
#include "edit/new_nodes.h"
#include "edit/nodes.h"
#include "edit/scope.h"
#include "edit/storage.h"
#include "edit/weights/roles.h"
#include "lower/weights.h"
#include "onnx/walk.h"

namespace burnish::edit {
namespace {

// A smaller tensor saves less than its Cast node takes.
constexpr int64_t kMinElements = 64;
// A tensor with more elements than this is always converted.
constexpr int64_t kLargestSparedTensor = 2048;
// The largest share of all the weights' elements that may stay float32.
constexpr double kSparedShare = 1.0 / 32;

// Stems, depthwise filters and biases are small, and each of their elements reaches many results with few others to
// average its rounding out. So the smallest tensors stay as they are, as far as the file can afford.
int64_t smallest_converted_size(const std::vector<lower::Weight>& weights) {
  std::map<int64_t, int64_t> elements_by_size;
  double budget = 0;
  for (const auto& [name, tensor] : weights) {
    elements_by_size[tensor.size()] += tensor.size();
    budget += kSparedShare * tensor.size();
  }
  for (const auto& [size, elements] : elements_by_size) {
    if ((budget -= elements) < 0) return std::clamp(size, kMinElements, kLargestSparedTensor + 1);
  }
  return kMinElements;
}

bool fits_float16(const Tensor& tensor) {
  const double largest = largest_magnitude(tensor);
  return largest == 0 || (largest >= kSmallestNormalFloat16 && largest <= kLargestFloat16);
}

// Weights such as 1000 ± 0.1 carry their information in their differences, which float16 rounds away. Ordinary weights
// lose only a 5,000th of their deviation. A sample of the elements shows that well enough.
bool keeps_its_differences(const Tensor& tensor) {
  constexpr double kLargestLoss = 1.0 / 64;
  constexpr size_t kSampleSize = 4096;
  const std::span<const float> values = tensor.values<float>();
  double count = 0, sum = 0, squares = 0, errors = 0;
  // An odd stride avoids sampling the same column of every row.
  for (size_t i = 0; i < values.size(); i += values.size() / kSampleSize | 1, ++count) {
    const double offset = double{values[i]} - values[0], error = double{to_float(to_float16(values[i]))} - values[i];
    sum += offset;
    squares += offset * offset;
    errors += error * error;
  }
  return squares == 0 || errors <= kLargestLoss * kLargestLoss * (squares - sum * sum / count);
}

// The same can hold for some rows or columns alone, such as the entries of an embedding table, and no made-up input
// need reach those. Slices of a few elements may be alike by chance.
bool has_narrow_slice(const Tensor& tensor) {
  constexpr double kLargestMeanPerDeviation = 128;
  constexpr int64_t kMinSlice = 16;
  if (tensor.shape().size() != 2) return false;
  struct Moments {
    double first = 0, sum = 0, squares = 0;

    void add(double value, bool is_first) {
      if (is_first) first = value;
      sum += value - first;
      squares += (value - first) * (value - first);
    }
    bool is_narrow(int64_t count) const {
      const double offset = sum / count, deviation = std::sqrt(std::max(squares / count - offset * offset, 0.0));
      return count >= kMinSlice && deviation > 0 && std::abs(first + offset) > kLargestMeanPerDeviation * deviation;
    }
  };
  const int64_t height = tensor.shape()[0], width = tensor.shape()[1];
  const float* next = tensor.values<float>().data();
  std::vector<Moments> columns(height >= kMinSlice ? width : 0);
  for (int64_t i = 0; i < height; ++i) {
    Moments row;
    for (int64_t j = 0; j < width; ++j, ++next) {
      row.add(*next, j == 0);
      if (!columns.empty()) columns[j].add(*next, i == 0);
    }
    if (row.is_narrow(width)) return true;
  }
  return std::ranges::any_of(columns, [&](const Moments& column) { return column.is_narrow(height); });
}

onnx::Node make_cast(const std::string& input, const std::string& output, int64_t opset) {
  onnx::Node cast{.op_type = "Cast", .inputs = {input}, .outputs = {output}};
  if (opset >= 6) {
    set_integer_attribute(cast, "to", static_cast<int>(onnx::ElementType::Float32));
  } else {
    cast.attributes.push_back(text_valued("to", "FLOAT"));
  }
  return cast;
}

}  // namespace

std::vector<std::string> float16_candidates(onnx::Model model) {
  lift_constants(model);
  finalize(model);
  std::unordered_set<std::string> outputs;
  std::unordered_map<std::string, size_t> first_reads;
  onnx::for_each_graph(model.graph, [&](const onnx::Graph& graph) {
    for (const onnx::ValueInfo& output : graph.outputs) outputs.insert(output.name);
  });
  for (const onnx::Node& node : model.graph.nodes) {
    for_each_read(node, [&](const std::string& name) { first_reads.emplace(name, first_reads.size()); });
  }
  std::vector<lower::Weight> weights = lower::candidate_weights(model);
  std::ranges::stable_sort(weights, std::greater(),
                           [&](const lower::Weight& weight) { return first_reads[weight.name]; });
  const int64_t smallest = smallest_converted_size(weights);
  std::vector<std::string> names;
  for (const auto& [name, tensor] : weights) {
    if (tensor.dtype() != DType::Float32 || tensor.size() < smallest || outputs.contains(name)) continue;
    if (fits_float16(tensor) && keeps_its_differences(tensor) && !has_narrow_slice(tensor)) names.push_back(name);
  }
  return names;
}

// A weight keeps its name, by which it can be frozen, and its readers get the Cast's.
void store_as_float16(onnx::Model& model, const std::vector<std::string>& weights) {
  lift_constants(model);
  finalize(model);
  const std::unordered_set<std::string> chosen(weights.begin(), weights.end());
  const Scope names(model);
  std::unordered_map<const void*, std::pair<Tensor, Tensor>> converted;  // tensors that were shared stay so
  onnx::for_each_graph(model.graph, [&](onnx::Graph& graph) {
    std::unordered_map<std::string, std::string> widened;
    std::vector<onnx::Node> casts;
    for (onnx::StoredTensor& tensor : graph.initializers) {
      if (!chosen.contains(tensor.name) || tensor.sparse) continue;
      auto& [wide, narrow] = converted[tensor.data.data()];
      if (!narrow || wide.size() != tensor.data.size()) narrow = (wide = tensor.data).as(DType::Float16);
      set_elements(tensor, narrow.reshaped(tensor.shape));
      widened[tensor.name] = names.fresh_name(tensor.name + "_f32");
      casts.push_back(make_cast(tensor.name, widened[tensor.name], opset_of(model)));
    }
    onnx::for_each_node(graph, [&](onnx::Node& node) {
      for (std::string& input : node.inputs) {
        if (const auto found = widened.find(input); found != widened.end()) input = found->second;
      }
    });
    graph.nodes.insert(graph.nodes.begin(), casts.begin(), casts.end());
  });
  finalize(model);
  drop_needless_marks(model);
  share_equal_initializers(model);
  finalize(model);
}

void widen_float16(onnx::Model& model) {
  constexpr auto kHalf = onnx::ElementType::Float16, kSingle = onnx::ElementType::Float32;
  const std::vector<onnx::ValueInfo> inputs = model.graph.inputs, outputs = model.graph.outputs;
  const auto widen = [](onnx::StoredTensor& tensor) {
    if (tensor.type == kHalf) set_elements(tensor, tensor.data.as(DType::Float32));
  };
  onnx::for_each_graph(model.graph, [&](onnx::Graph& graph) {
    std::ranges::for_each(graph.initializers, widen);
    for (std::vector<onnx::ValueInfo>* list : {&graph.inputs, &graph.outputs, &graph.value_info}) {
      for (onnx::ValueInfo& value : *list) value.type = value.type == kHalf ? kSingle : value.type;
    }
    for (onnx::Node& node : graph.nodes) {
      for (onnx::Attribute& attribute : node.attributes) {
        std::ranges::for_each(attribute.tensors, widen);
        if (attribute.name == "to" || attribute.name == "dtype")
          std::ranges::replace(attribute.ints, static_cast<int64_t>(kHalf), static_cast<int64_t>(kSingle));
      }
    }
  });
  const Scope scope(model);
  std::map<std::string, std::string> wide_names;
  std::vector<onnx::Node> before, after;
  for (const auto& [values, casts] : {std::pair(&inputs, &before), std::pair(&outputs, &after)}) {
    for (const onnx::ValueInfo& value : *values) {
      if (value.type != kHalf || wide_names.contains(value.name)) continue;
      const std::string& wide = wide_names[value.name] = scope.fresh_name(value.name + "_float32");
      onnx::Node& cast = casts->emplace_back(onnx::Node{.op_type = "Cast", .inputs = {wide}, .outputs = {value.name}});
      if (casts == &before) std::swap(cast.inputs, cast.outputs);
      set_integer_attribute(cast, "to", static_cast<int64_t>(casts == &before ? kSingle : kHalf));
    }
  }
  rename_values(model.graph,
                [&](const std::string& name) { return wide_names.contains(name) ? wide_names[name] : name; });
  model.graph.inputs = inputs;
  model.graph.outputs = outputs;
  std::erase_if(model.graph.value_info, [&](const onnx::ValueInfo& value) { return wide_names.contains(value.name); });
  model.graph.nodes.insert(model.graph.nodes.begin(), before.begin(), before.end());
  model.graph.nodes.insert(model.graph.nodes.end(), after.begin(), after.end());
}

}  // namespace burnish::edit
