#include "reading.h"

#include <algorithm>

#include "api/model_access.h"
#include "data/annotated/annotation_reader.h"
#include "data/sample_reader.h"
#include "harness.h"

namespace burnish::fuzz {
namespace {

onnx::ValueInfo declared(const TensorInfo& tensor) {
  onnx::ValueInfo value{tensor.name, onnx::ValueInfo::Kind::Tensor, onnx::to_element_type(tensor.dtype),
                        std::vector<onnx::Dimension>()};
  for (const int64_t size : tensor.shape) value.shape->push_back({size});
  return value;
}

void load_batch(const data::Samples& samples) {
  samples.fingerprint();
  samples.dataset->groupings();
  const data::Indices some = data::Indices(samples.indices).first(std::min<size_t>(samples.size(), 3));
  for (const int64_t sample : some) samples.dataset->name(sample);
  samples.dataset->batch(some, {.crop = true, .flip = true}, quiet_context().pool);
}

void read_each(const data::Parts& parts, FunctionRef<data::Samples(const data::Part&, bool is_training)> read) {
  succeeds([&] {
    for (const auto* part : {&parts.train, &parts.validation, &parts.test}) {
      if (*part) load_batch(read(**part, part == &parts.train));
    }
  });
}

}  // namespace

RunContext& quiet_context() {
  static const Callbacks callbacks;
  static RunContext context(1, {}, callbacks);
  return context;
}

Model declaring(const TensorInfo& input, const Shape& output) {
  onnx::Model model;
  model.ir_version = 8;
  model.opsets = {{"", 17}};
  model.graph.inputs = {declared(input)};
  model.graph.outputs = {declared({"y", DType::Float32, output})};
  model.graph.nodes.push_back({.op_type = "Identity", .inputs = {input.name}, .outputs = {"y"}});
  return ModelAccess::wrap(std::move(model));
}

const Model& model_of_photos() {
  static const Model model = declaring({"x", DType::Float32, {-1, 3, 8, 8}}, {-1, 3});
  return model;
}

void read_samples(const data::Parts& parts, const Model& model) {
  for (const data::TargetKind wanted : {data::TargetKind::Open, data::TargetKind::Numbers}) {
    data::SampleReader reader(model, {.images = {.normalize = "unit"}, .wanted = wanted}, quiet_context());
    read_each(parts, [&](const data::Part& part, bool is_training) {
      return std::get<data::Samples>(reader.read(part, "y", is_training, true));
    });
  }
}

void read_annotations(const data::Parts& parts) {
  const data::Preprocessing preprocessing = data::find_preprocessing(model_of_photos(), {.normalize = "unit"});
  data::AnnotationReader boxes(preprocessing, quiet_context()), masks(preprocessing, quiet_context());
  read_each(parts, [&](const data::Part& part, bool is_training) { return boxes.read_boxes(part, is_training); });
  read_each(parts, [&](const data::Part& part, bool is_training) { return masks.read_masks(part, is_training); });
}

}  // namespace burnish::fuzz
