#include "train/checkpoint/checkpoint.h"

#include <algorithm>
#include <cstdlib>

#include "base/error.h"
#include "base/hash.h"
#include "base/memory.h"
#include "edit/metadata/metadata.h"
#include "edit/order.h"
#include "edit/weights/roles.h"
#include "onnx/io.h"
#include "onnx/walk.h"

namespace burnish::training {
namespace {

/// Raise it when a release would misread the next one's checkpoints, or take them for damaged.
constexpr int kVersion = 2;
constexpr const char* kVersionKey = "burnish.checkpoint";
constexpr const char* kRecordKey = "burnish.checkpoint.record";
constexpr const char* kChecksumKey = "burnish.checkpoint.checksum";
/// Extra initializers are named kPrefix + kind + "/" + name.
constexpr std::string_view kPrefix = "burnish.checkpoint/";
/// The kind of those that hold bytes.
constexpr const char* kBytes = "bytes";

class Hasher {
 public:
  uint64_t result() const { return hash_; }

  void add(uint64_t number) { hash_ = hash_combine(hash_, number); }
  void add(const std::string& text) { add(hash_text(text)); }
  void add(const onnx::ValueInfo& value) { add(value.name); }
  template <typename T>
  void add(const std::vector<T>& items) {
    if constexpr (std::is_arithmetic_v<T>) {
      add(hash_bytes(items.data(), items.size() * sizeof(T)));
    } else {
      add(items.size());
      for (const T& item : items) add(item);
    }
  }
  void add(const onnx::StoredTensor& tensor) {
    add_all(tensor.name, static_cast<uint64_t>(tensor.type), tensor.shape,
            hash_bytes(tensor.data.data(), tensor.data.bytes()));
  }
  void add(const onnx::Attribute& attribute) {
    add_all(attribute.name, attribute.floats, attribute.ints, attribute.strings, attribute.tensors, attribute.graphs);
  }
  void add(const onnx::Node& node) { add_all(node.op_type, node.domain, node.inputs, node.outputs, node.attributes); }
  void add(const onnx::Graph& graph) { add_all(graph.nodes, graph.initializers, graph.inputs, graph.outputs); }
  void add(const onnx::Opset& opset) { add_all(opset.domain, static_cast<uint64_t>(opset.version)); }
  void add(const onnx::Function& function) {
    add_all(function.name, function.inputs, function.outputs, function.nodes);
  }

  template <typename... Parts>
  void add_all(const Parts&... parts) {
    (add(parts), ...);
  }

 private:
  uint64_t hash_ = 0;
};

std::string checksum(const onnx::Model& model) {
  Hasher hasher;
  hasher.add(fingerprint(model));
  if (const std::string marks = edit::list_marks(model); !marks.empty()) hasher.add(marks);
  for (const auto& [key, value] : model.metadata) {
    if (key != kChecksumKey) hasher.add_all(key, value);
  }
  return fmt::format("{:016x}", hasher.result());
}

Tensor to_tensor(std::string_view bytes) {
  Tensor tensor = uninitialized_tensor(DType::UInt8, {std::ssize(bytes)});
  std::copy(bytes.begin(), bytes.end(), static_cast<char*>(tensor.data()));
  return tensor;
}

std::string to_bytes(const Tensor& tensor) {
  return tensor ? std::string(static_cast<const char*>(tensor.data()), tensor.bytes()) : std::string();
}

void add_extra(onnx::Model& model, const std::string& name, const Tensor& tensor) {
  const onnx::ElementType type = onnx::to_element_type(tensor.dtype());
  model.graph.initializers.push_back({.name = name, .type = type, .shape = tensor.shape(), .data = tensor});
  // Before IR version 4, every initializer is also an input.
  if (model.ir_version >= 4) return;
  std::vector<onnx::Dimension> dimensions;
  for (const int64_t size : tensor.shape()) dimensions.push_back({.size = size});
  model.graph.inputs.push_back(
      {.name = name, .kind = onnx::ValueInfo::Kind::Tensor, .type = type, .shape = dimensions});
}

std::map<std::string, TensorMap> extras_of(const onnx::Model& model) {
  std::map<std::string, TensorMap> extras;
  for (const onnx::StoredTensor& tensor : model.graph.initializers) {
    const size_t slash = tensor.name.find('/', kPrefix.size());
    if (!tensor.name.starts_with(kPrefix) || slash == std::string::npos) continue;
    extras[tensor.name.substr(kPrefix.size(), slash - kPrefix.size())][tensor.name.substr(slash + 1)] = tensor.data;
  }
  return extras;
}

void check_version(const onnx::Model& model, const std::string& file) {
  const std::optional<std::string> version = edit::metadata(model, kVersionKey);
  require(version.has_value(),
          "{} is a model but not a checkpoint; resume from a file that `save` or --checkpoint wrote, or train this one "
          "afresh",
          file);
  const long number = std::strtol(version->c_str(), nullptr, 10);
  require(number <= kVersion,
          "{} is a checkpoint of format version {}, newer than this burnish, which reads version {}; upgrade burnish",
          file, number, kVersion);
}

}  // namespace

uint64_t fingerprint(const onnx::Model& model) {
  Hasher hasher;
  hasher.add_all(model.opsets, model.graph, model.functions);
  return hasher.result();
}

void seal(onnx::Model& model) { edit::set_metadata(model, kChecksumKey, checksum(model)); }

void write_checkpoint(Checkpoint checkpoint, const std::filesystem::path& path) {
  onnx::Model& model = checkpoint.model;
  TensorMap& bytes = checkpoint.tensors[kBytes];
  if (!checkpoint.loop_state.empty()) bytes["loop_state"] = to_tensor(checkpoint.loop_state);
  if (const Model* loss = std::get_if<Model>(&checkpoint.options.loss))
    bytes["loss_model"] = to_tensor(loss->to_bytes());
  // One file is replaced in one step, so a source with external data does not get a data file here.
  onnx::for_each_graph(model.graph, [](onnx::Graph& graph) {
    for (onnx::StoredTensor& tensor : graph.initializers) tensor.external_file.clear();
  });
  for (const auto& [kind, tensors] : checkpoint.tensors) {
    for (const auto& [name, tensor] : tensors) add_extra(model, fmt::format("{}{}/{}", kPrefix, kind, name), tensor);
  }
  edit::set_metadata(model, kVersionKey, std::to_string(kVersion));
  edit::set_metadata(model, kRecordKey, to_record(checkpoint));
  edit::sort_nodes(model);
  seal(model);
  onnx::save(model, path);
}

Checkpoint read_checkpoint(const std::filesystem::path& path) {
  Checkpoint checkpoint;
  try {
    checkpoint.model = onnx::load(path);
  } catch (const ModelError& error) {
    std::error_code ignored;
    if (!std::filesystem::is_regular_file(path, ignored)) throw;
    fail<ModelError>("the checkpoint is damaged: {}", error.what());
  }
  check_version(checkpoint.model, path.string());
  require(
      edit::metadata(checkpoint.model, kChecksumKey) == checksum(checkpoint.model),
      "the checkpoint {} is damaged: its checksum does not match its contents; restore it from a copy, or train afresh",
      path.string());
  const std::string record = edit::metadata(checkpoint.model, kRecordKey).value_or("");
  checkpoint.tensors = extras_of(checkpoint.model);
  strip_checkpoint(checkpoint.model);
  from_record(record, checkpoint);
  TensorMap& bytes = checkpoint.tensors[kBytes];
  checkpoint.loop_state = to_bytes(bytes["loop_state"]);
  if (bytes["loss_model"]) checkpoint.options.loss = Model::from_bytes(to_bytes(bytes["loss_model"]));
  return checkpoint;
}

void strip_checkpoint(onnx::Model& model) {
  const auto is_extra = [](const auto& named) { return named.name.starts_with(kPrefix); };
  std::erase_if(model.graph.initializers, is_extra);
  std::erase_if(model.graph.inputs, is_extra);
  for (const char* key : {kVersionKey, kRecordKey, kChecksumKey}) edit::erase_metadata(model, key);
}

}  // namespace burnish::training
