#include "cli/feeds.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <cstdlib>

#include "base/error.h"
#include "base/numbers.h"
#include "private_api/files.h"

namespace burnish::cli {
namespace {

namespace fs = std::filesystem;

std::string ending_of(const fs::path& path) {
  std::string ending = path.extension();
  for (char& c : ending) c = std::tolower(static_cast<unsigned char>(c));
  return ending;
}

bool holds_one_array(const fs::path& path) { return ending_of(path) == ".npy" || ending_of(path) == ".pb"; }

std::string names_of(const std::vector<TensorInfo>& inputs) {
  std::string names;
  for (const TensorInfo& input : inputs) names += fmt::format("{}\"{}\"", names.empty() ? "" : ", ", input.name);
  return names;
}

bool has_input(const std::vector<TensorInfo>& inputs, const std::string& name) {
  return std::ranges::count(inputs, name, &TensorInfo::name) > 0;
}

/// Where NAME ends in NAME=FILE, or npos for a plain path. Both names and paths may hold "=".
size_t name_length(const std::string& word, const std::vector<TensorInfo>& inputs) {
  std::error_code ignored;
  if (fs::exists(word, ignored)) return word.npos;
  for (size_t end = word.rfind('='); end != word.npos && end > 0; end = word.rfind('=', end - 1)) {
    if (has_input(inputs, word.substr(0, end))) return end;
  }
  return holds_one_array(word) ? word.find('=') : word.npos;
}

void add_array(TensorMap& arrays, const std::string& name, const Tensor& array) {
  if (!arrays.emplace(name, array).second) fail("\"{}\" is given twice; leave one out", name);
}

Tensor read_array(const fs::path& path) {
  if (!holds_one_array(path)) {
    fail("{} is not a .npy or .pb file; give images and .npz files without NAME=", path.native());
  }
  return ending_of(path) == ".pb" ? read_tensor_proto(path) : read_npy(path);
}

std::int64_t usual_size(const TensorInfo& input, size_t axis) {
  constexpr std::int64_t kImageSide = 224, kSequenceLength = 128;
  if (axis == 0 || input.dimension_names[axis].starts_with("batch")) return 1;
  return input.shape.size() == 4 ? kImageSide : kSequenceLength;
}

std::map<std::string, std::int64_t> named_sizes(const std::vector<TensorInfo>& inputs,
                                                const std::map<std::string, Shape>& shapes) {
  std::map<std::string, std::int64_t> sizes;
  for (const auto& [name, shape] : shapes) {
    const auto input = std::ranges::find(inputs, name, &TensorInfo::name);
    if (input == inputs.end()) {
      fail("the model has no input \"{}\"; use one of {}", name, names_of(inputs));
    }
    for (size_t axis = 0; axis < std::min(shape.size(), input->shape.size()); ++axis) {
      if (!input->dimension_names[axis].empty()) sizes[input->dimension_names[axis]] = shape[axis];
    }
  }
  return sizes;
}

Shape chosen_shape(const TensorInfo& input, const std::map<std::string, std::int64_t>& sizes) {
  if (!input.has_shape) {
    fail("the model gives no shape for \"{0}\"; state it, as in --shape {0}=1x3x224x224", input.name);
  }
  Shape shape = input.shape;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const auto named = sizes.find(input.dimension_names[axis]);
    if (shape[axis] < 0) shape[axis] = named != sizes.end() ? named->second : usual_size(input, axis);
  }
  return shape;
}

}  // namespace

Inputs read_inputs(const Model& model, const std::vector<std::string>& words) {
  const std::vector<TensorInfo> declared = model.inputs();
  Inputs inputs;
  for (const std::string& word : words) {
    const size_t length = name_length(word, declared);
    inputs.files.emplace_back(length != word.npos ? word.substr(length + 1) : word);
    if (length != word.npos) {
      add_array(inputs.arrays, word.substr(0, length), read_array(inputs.files.back()));
    } else if (ending_of(word) == ".npz") {
      for (const auto& [name, array] : read_npz(word)) {
        if (name != "target" || has_input(declared, name)) add_array(inputs.arrays, name, array);
      }
    } else if (!holds_one_array(word)) {
      inputs.images.push_back(word);
    } else if (declared.size() == 1) {
      add_array(inputs.arrays, declared[0].name, read_array(word));
    } else {
      fail("which input is {0}? Write NAME={0}, with one of {1}", word, names_of(declared));
    }
  }
  return inputs;
}

TensorMap fill_feeds(const Model& model, TensorMap feeds, std::map<std::string, Shape> shapes,
                     std::optional<std::int64_t> batch) {
  const std::vector<TensorInfo> inputs = model.inputs();
  for (const auto& [name, array] : feeds) shapes[name] = array.shape();
  const auto sizes = named_sizes(inputs, shapes);
  for (const TensorInfo& input : inputs) {
    if (feeds.contains(input.name)) continue;
    Shape shape = shapes.contains(input.name) ? shapes[input.name] : chosen_shape(input, sizes);
    if (batch && !shape.empty()) shape[0] = *batch;
    feeds[input.name] = sample_tensor(input.dtype, shape);
  }
  return feeds;
}

Tensor sample_tensor(DType dtype, const Shape& shape) {
  const double range = is_float(dtype) ? 1 : dtype == DType::UInt8 ? 256 : 0;
  unsigned short seed[3] = {1, 2, 3};
  Tensor values(DType::Float32, shape);
  for (float& value : values.values<float>()) value = range == 0 ? 1 : range * erand48(seed);
  return values.as(dtype);
}

}  // namespace burnish::cli
