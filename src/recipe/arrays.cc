#include "recipe/arrays.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/numbers.h"
#include "base/wording.h"
#include "data/array_formats.h"

namespace burnish::recipe {
namespace {

constexpr int64_t kBlock = 4096;

std::vector<std::string> wanted_names(const Model& model) {
  std::vector<std::string> names;
  for (const TensorInfo& input : model.inputs()) names.push_back(input.name);
  names.emplace_back(kTargetName);
  return names;
}

void require_names(const std::vector<std::string>& present, const Model& model, const std::string& origin) {
  const std::vector<std::string> wanted = wanted_names(model);
  for (const std::string& name : wanted) {
    if (std::find(present.begin(), present.end(), name) != present.end()) continue;
    fail("{} has no array \"{}\" (it has: {}); name the arrays {}", origin, name, listed(present, 10),
         listed(wanted, 10));
  }
}

/// Refuses NaN, and what converting to `dtype` would change by more than rounding.
void check_values(const Tensor& array, DType dtype, bool may_be_infinite, const std::string& what) {
  if (!is_float(array.dtype()) && (is_float(dtype) || array.dtype() == dtype)) return;
  std::vector<double> narrow(kBlock);  // room for any type
  std::vector<double> converted(kBlock);
  visit_blocks(array, [&](std::span<const double> block, int64_t first) {
    if (!is_float(dtype)) {
      convert_elements(block.data(), DType::Float64, narrow.data(), dtype, block.size());
      convert_elements(narrow.data(), dtype, converted.data(), DType::Float64, block.size());
    }
    for (size_t i = 0; i < block.size(); ++i) {
      const double value = block[i];
      if (is_float(dtype) ? std::isfinite(value) || (may_be_infinite && !std::isnan(value)) : converted[i] == value) {
        continue;
      }
      const int64_t sample = (first + i) / (array.shape().empty() ? 1 : array.size() / array.shape()[0]);
      require(!std::isfinite(value), "{} holds {} in sample {}, but the model takes {}; convert the array", what, value,
              sample, name_of(dtype));
      fail("{} holds {} in sample {}; remove that sample, or fill in the value", what, value, sample);
    }
  });
}

void check_shape(const Tensor& array, const TensorInfo& input, int64_t samples, const std::string& what) {
  Shape wanted = input.has_shape ? input.shape : array.shape();
  if (!wanted.empty()) wanted[0] = samples;
  const auto fits = [](int64_t size, int64_t declared) { return declared < 0 || size == declared; };
  if (std::equal(array.shape().begin(), array.shape().end(), wanted.begin(), wanted.end(), fits)) return;
  fail("{} has the shape {}; for {} the model needs {}{}", what, to_string(array.shape()), counted(samples, "target"),
       to_string(wanted), std::count(wanted.begin(), wanted.end(), -1) > 0 ? ", where -1 is any size" : "");
}

}  // namespace

void visit_blocks(const Tensor& array, FunctionRef<void(std::span<const double>, int64_t)> visit) {
  std::vector<double> block;
  for (int64_t first = 0; first < array.size(); first += kBlock) {
    block.resize(std::min(kBlock, array.size() - first));
    convert_elements(static_cast<const char*>(array.data()) + first * size_of(array.dtype()), array.dtype(),
                     block.data(), DType::Float64, block.size());
    visit(block, first);
  }
}

ArrayStatistics statistics_of(const Tensor& array) {
  ArrayStatistics result{.least = INFINITY, .greatest = -INFINITY};
  visit_blocks(array, [&](std::span<const double> block, int64_t /*first*/) {
    for (const double value : block) {
      result.least = std::min(result.least, value);
      result.greatest = std::max(result.greatest, value);
      result.sum += value;
      result.all_whole = result.all_whole && value == std::trunc(value);
    }
  });
  return result;
}

TensorMap read_arrays(const std::filesystem::path& path, const Model& model) {
  const std::vector<std::string> wanted = wanted_names(model);
  std::vector<std::string> present;
  TensorMap arrays = data::read_array_file(path, [&](std::string_view bytes) {
    return data::parse_npz(bytes, [&](const std::string& name) {
      present.push_back(name);
      return std::find(wanted.begin(), wanted.end(), name) != wanted.end();
    });
  });
  require_names(present, model, path.string());
  return arrays;
}

std::shared_ptr<data::Dataset> array_dataset(const TensorMap& arrays, const Model& model, const std::string& origin) {
  std::vector<std::string> present;
  for (const auto& [name, array] : arrays) {
    if (array) present.push_back(name);
  }
  require_names(present, model, origin);
  const auto describe = [&](const std::string& name) { return fmt::format("\"{}\" in {}", name, origin); };
  const Tensor& targets = arrays.at(kTargetName);
  require(!targets.shape().empty() && targets.size() > 0, "{} has the shape {}; give a target for each sample",
          describe(kTargetName), to_string(targets.shape()));
  check_values(targets, DType::Float32, false, describe(kTargetName));
  std::vector<data::ArrayDataset::Input> inputs;
  for (const TensorInfo& input : model.inputs()) {
    const Tensor& array = arrays.at(input.name);
    check_shape(array, input, targets.shape()[0], describe(input.name));
    check_values(array, input.dtype, true, describe(input.name));  // an attention mask may hold -inf
    inputs.push_back({input.name, array, input.dtype});
  }
  return std::make_shared<data::ArrayDataset>(std::move(inputs), targets);
}

}  // namespace burnish::recipe
