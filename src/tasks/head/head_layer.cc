#include "tasks/head/head_layer.h"

#include "base/error.h"
#include "base/rows.h"
#include "edit/heads/head.h"
#include "edit/weights/weights.h"

namespace burnish::tasks {

std::optional<HeadLayer> HeadLayer::find(const onnx::Model& model, const std::string& output, int64_t width) {
  const std::optional<edit::Head> head = edit::head_if_any(model, output);
  if (!head) return std::nullopt;
  const TensorMap stored = edit::stored_tensors(model);
  HeadLayer found;
  found.classes_ = head->classes;
  for (const std::string& name : head->weights) {
    const Tensor& tensor = stored.at(name);
    const bool is_matrix = tensor.size() == head->classes * width && tensor.shape().size() > 1;
    if (is_matrix && (width > 1 || found.matrices_.empty())) {
      found.matrices_.push_back(name);
    } else if (tensor.size() == head->classes && !found.has_bias()) {
      found.bias_ = name;
    } else {
      continue;
    }
    found.tensors_[name] = tensor.as(DType::Float32);
  }
  if (found.matrices_.empty()) return std::nullopt;
  // A Transpose may lie between the stored matrix and the layer.
  found.classes_first_ =
      width == head->classes ? head->classes_first : stored.at(found.matrices_[0]).shape()[0] == head->classes;
  return found;
}

LinearLayer HeadLayer::layer() const {
  const Tensor& matrix = tensors_.at(matrices_[0]);
  const int64_t width = matrix.size() / classes_;
  LinearLayer layer{Matrix(classes_first_ ? matrix.reshaped({classes_, width}).clone()
                                          : swap_leading_axes(matrix.reshaped({width, classes_}))),
                    std::vector<float>(classes_)};
  if (has_bias()) std::ranges::copy(tensors_.at(bias_).values<float>(), layer.bias.begin());
  return layer;
}

TensorMap HeadLayer::tensors_for(const LinearLayer& layer) const {
  TensorMap result;
  for (const auto& [name, tensor] : tensors_) result[name] = Tensor(DType::Float32, tensor.shape());
  const auto layers = static_cast<double>(matrices_.size());
  const Tensor matrix = classes_first_ ? layer.weights.tensor : swap_leading_axes(layer.weights.tensor);
  add_scaled(matrix.values<float>(), layers, result[matrices_[0]].values<float>());
  if (has_bias()) add_scaled(layer.bias, layers, result[bias_].values<float>());
  return result;
}

}  // namespace burnish::tasks
