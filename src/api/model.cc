#include "burnish/model.h"

#include <unordered_set>

#include "api/model_access.h"
#include "edit/metadata.h"
#include "onnx/io.h"
#include "private_api/files.h"

namespace burnish {
namespace {

TensorInfo describe(const onnx::ValueInfo& value) {
  TensorInfo info{.name = value.name,
                  .dtype = onnx::to_dtype(value.type).value_or(DType::Float32),
                  .has_shape = value.shape.has_value()};
  if (!value.shape) return info;
  for (const auto& [size, name] : *value.shape) {
    info.shape.push_back(size);
    info.dimension_names.push_back(name);
  }
  return info;
}

}  // namespace

struct Model::Impl {
  std::shared_ptr<const onnx::Model> model;
};

std::shared_ptr<const onnx::Model> ModelAccess::unwrap(const Model& model) { return model.impl_->model; }

Model ModelAccess::wrap(std::shared_ptr<const onnx::Model> model) {
  return Model(std::make_shared<const Model::Impl>(Model::Impl{std::move(model)}));
}

Model Model::load(const std::filesystem::path& path) { return ModelAccess::wrap(onnx::load(path)); }
Model Model::from_bytes(std::string_view bytes) { return ModelAccess::wrap(onnx::from_bytes(bytes)); }
Model Model::from_text(std::string_view text) { return ModelAccess::wrap(onnx::from_text(text)); }

void Model::save(const std::filesystem::path& path) const { onnx::save(*impl_->model, path); }
std::string Model::to_bytes() const { return onnx::to_bytes(*impl_->model); }
std::string Model::to_text() const { return onnx::to_text(*impl_->model); }

std::vector<TensorInfo> Model::inputs() const {
  const onnx::Graph& graph = impl_->model->graph;
  std::unordered_set<std::string_view> stored;
  for (const onnx::StoredTensor& tensor : graph.initializers) stored.insert(tensor.name);
  std::vector<TensorInfo> infos;
  for (const onnx::ValueInfo& input : graph.inputs) {
    if (!stored.contains(input.name)) infos.push_back(describe(input));
  }
  return infos;
}

std::vector<TensorInfo> Model::outputs() const {
  std::vector<TensorInfo> infos;
  for (const onnx::ValueInfo& output : impl_->model->graph.outputs) infos.push_back(describe(output));
  return infos;
}

std::map<std::string, std::string> Model::metadata() const {
  return {impl_->model->metadata.begin(), impl_->model->metadata.end()};
}

std::vector<std::string> Model::labels() const { return edit::labels(*impl_->model); }

Tensor read_tensor_proto(const std::filesystem::path& path) { return onnx::load_tensor(path); }

}  // namespace burnish
