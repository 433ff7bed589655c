#include "burnish/model.h"

#include <mutex>
#include <unordered_set>

#include "api/inspect.h"
#include "api/model_access.h"
#include "api/model_files.h"
#include "base/fork_safe_mutex.h"
#include "edit/metadata/metadata.h"
#include "edit/order.h"
#include "onnx/config_files.h"
#include "onnx/io.h"
#include "onnx/ml.h"
#include "onnx/outline.h"

namespace burnish {
namespace {

TensorInfo describe(const onnx::ValueInfo& value, const std::optional<onnx::MapLayout>& map) {
  if (map) return {value.name, map->dtype, {-1, map->keys.names.empty() ? -1 : std::ssize(map->keys.names)}, {"", ""}};
  TensorInfo info{
      .name = value.name,
      .dtype =
          onnx::to_dtype(value.type).value_or(value.type == onnx::ElementType::String ? DType::Int64 : DType::Float32),
      .has_shape = value.shape.has_value()};
  if (!value.shape) return info;
  for (const auto& [size, name] : *value.shape) {
    info.shape.push_back(size);
    info.dimension_names.push_back(name);
  }
  return info;
}

Model load_for(const std::filesystem::path& path, onnx::Purpose purpose) {
  onnx::Model model = onnx::load_outline(path, purpose);
  model.config = onnx::read_config_files(model);
  return ModelAccess::wrap(std::move(model));
}

// burnish runs nodes in any order, but other engines need not.
onnx::Model as_written(const Model& model) {
  onnx::Model sorted = *ModelAccess::unwrap(model);
  edit::sort_nodes(sorted);
  return sorted;
}

}  // namespace

struct Model::Impl {
  std::shared_ptr<const onnx::Model> model;
  mutable ForkSafeMutex mutex;
  /// Null while `model` is an outline whose elements nobody has asked for.
  mutable std::shared_ptr<const onnx::Model> whole;
};

std::shared_ptr<const onnx::Model> ModelAccess::unwrap(const Model& model) {
  const Model::Impl& impl = *model.impl_;
  {
    const std::lock_guard lock(impl.mutex);
    if (impl.whole != nullptr) return impl.whole;
  }
  const auto whole = std::make_shared<const onnx::Model>(onnx::with_elements(*impl.model));
  const std::lock_guard lock(impl.mutex);
  if (impl.whole == nullptr) impl.whole = whole;
  return impl.whole;
}

std::shared_ptr<const onnx::Model> ModelAccess::outline(const Model& model) { return model.impl_->model; }

Model ModelAccess::wrap(std::shared_ptr<const onnx::Model> model) {
  std::shared_ptr<const onnx::Model> whole = onnx::deferred_bytes(*model) == 0 ? model : nullptr;
  return Model(std::make_shared<const Model::Impl>(Model::Impl{std::move(model), {}, std::move(whole)}));
}

Model Model::load(const std::filesystem::path& path) { return load_for(path, onnx::Purpose::Running); }

Model load_to_inspect(const std::filesystem::path& path) { return load_for(path, onnx::Purpose::Inspecting); }

Model Model::from_bytes(std::string_view bytes) { return ModelAccess::wrap(onnx::from_bytes(bytes)); }
Model Model::from_text(std::string_view text) { return ModelAccess::wrap(onnx::from_text(text)); }

void Model::save(const std::filesystem::path& path) const { save_model(*this, path); }
std::string Model::to_bytes() const { return onnx::to_bytes(as_written(*this)); }
std::string Model::to_text() const { return onnx::to_text(as_written(*this)); }

std::vector<TensorInfo> Model::inputs() const {
  const onnx::Graph& graph = impl_->model->graph;
  std::unordered_set<std::string_view> stored;
  for (const onnx::StoredTensor& tensor : graph.initializers) stored.insert(tensor.name);
  std::vector<TensorInfo> infos;
  for (const onnx::ValueInfo& input : graph.inputs) {
    if (!stored.contains(input.name)) infos.push_back(describe(input, onnx::input_map(*impl_->model, input)));
  }
  return infos;
}

std::vector<TensorInfo> Model::outputs() const {
  std::vector<TensorInfo> infos;
  for (const onnx::ValueInfo& output : impl_->model->graph.outputs)
    infos.push_back(describe(output, onnx::output_map(*impl_->model, output)));
  return infos;
}

std::map<std::string, std::string> Model::metadata() const {
  return {impl_->model->metadata.begin(), impl_->model->metadata.end()};
}

std::vector<std::string> Model::labels() const { return edit::labels(*impl_->model); }

std::vector<std::filesystem::path> save_model(const Model& model, const std::filesystem::path& path) {
  return onnx::save(as_written(model), path);
}

std::vector<std::filesystem::path> files_of(const Model& model) { return onnx::files_of(*ModelAccess::outline(model)); }

void check_replaceable(const Model& source, const std::filesystem::path& path) {
  onnx::check_replaceable(*ModelAccess::outline(source), path);
}

void check_room(const Model& model, const std::filesystem::path& path) {
  onnx::check_room(*ModelAccess::unwrap(model), path);
}

}  // namespace burnish
