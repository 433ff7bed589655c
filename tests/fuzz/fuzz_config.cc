// What is said about a model: the files beside it, and the entries of its metadata, which are packed as files too.
#include "api/model_access.h"
#include "data/formats/labels.h"
#include "data/image/preprocessing.h"
#include "data/table/recorded_columns.h"
#include "data/text/text_format.h"
#include "data/trained_samples.h"
#include "edit/metadata/metadata.h"
#include "harness.h"
#include "onnx/config_files.h"
#include "packed_folder.h"
#include "reading.h"

namespace burnish::fuzz {
namespace {

onnx::Model described_model(const PackedFolder& folder) {
  onnx::Model model = *ModelAccess::unwrap(declaring({"x", DType::Float32, {-1, 3, -1, -1}}, {-1, 3}));
  model.source_path = scratch_folder() / "model/model.onnx";
  for (const char* name : {"config.json", "preprocessor_config.json", "1_Pooling/config.json", "labels.txt"}) {
    const auto file = folder.files.find(std::filesystem::path(PackedFolder::kRoot) / name);
    const std::filesystem::path path = std::filesystem::path("model") / name;
    remove(scratch_folder() / path);
    if (file != folder.files.end()) as_file(file->second, path);
  }
  for (const auto& [path, content] : folder.files) {
    if (path.parent_path().filename() == "metadata") model.metadata.emplace_back(path.filename(), content);
  }
  model.config = onnx::unpack_config(onnx::pack_config(onnx::read_config_files(model)));
  return model;
}

}  // namespace

void try_input(std::string_view bytes) {
  onnx::Model file = described_model(PackedFolder(bytes));
  const Model model = ModelAccess::wrap(file);
  succeeds([&] { data::to_json(data::find_preprocessing(model, {})); });
  succeeds([&] { data::pools_first_token(model); });
  succeeds([&] { data::recorded_columns(model); });
  succeeds([&] { data::TrainedSamples(file).write(file); });
  succeeds([&] { edit::labels(file); });
  edit::set_labels(file, data::read_labels(scratch_folder() / "model/labels.txt"));
}

}  // namespace burnish::fuzz
