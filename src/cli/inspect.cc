#include "api/inspect.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "api/boundary.h"
#include "api/model_access.h"
#include "api/sample_feeds.h"
#include "api/session_access.h"
#include "base/json.h"
#include "base/shape.h"
#include "base/wording.h"
#include "burnish/session.h"
#include "cli/command.h"
#include "cli/console.h"
#include "cli/text.h"
#include "data/image/preprocessing.h"
#include "edit/metadata/image_hints.h"
#include "edit/metadata/metadata.h"

namespace burnish {

/// An open size is its name, or null.
static void to_json(Json& json, const TensorInfo& value) {
  Json shape = value.has_shape ? Json(value.shape) : Json();
  for (size_t axis = 0; axis < value.shape.size(); ++axis) {
    if (value.shape[axis] < 0)
      shape[axis] = value.dimension_names[axis].empty() ? Json() : Json(value.dimension_names[axis]);
  }
  json = {{"name", value.name}, {"dtype", name_of(value.dtype)}, {"shape", shape}};
}

static void to_json(Json& json, const FixedTensor& fixed) {
  json = fixed.tensor;
  json["reason"] = fixed.reason;
}

}  // namespace burnish

namespace burnish::cli {
namespace {

std::int64_t parameter_count(const std::vector<TensorInfo>& weights) {
  std::int64_t count = 0;
  for (const TensorInfo& weight : weights) count += element_count(weight.shape);
  return count;
}

std::string section(const std::string& title, const std::string& body) {
  return body.empty() ? "" : "\n" + title + ":\n" + body;
}

std::string tensor_table(const std::vector<TensorInfo>& values) {
  Table table("<<<");
  for (const TensorInfo& value : values) table.add({value.name, std::string(name_of(value.dtype)), shape_text(value)});
  return table.text("  ");
}

/// Inputs or outputs, which may stand for strings or maps.
std::string boundary_table(const std::vector<TensorInfo>& values, const Boundary& boundary) {
  Table table("<<<");
  for (const TensorInfo& value : values) {
    const auto map = boundary.maps.find(value.name);
    const std::string keys = map == boundary.maps.end() ? "" : ", as maps of " + listed(map->second.keys.names);
    table.add({value.name, std::string(boundary.strings.contains(value.name) ? "string" : name_of(value.dtype)),
               shape_text(value) + keys});
  }
  return table.text("  ");
}

Json boundary_json(const std::vector<TensorInfo>& values, const Boundary& boundary) {
  Json list = Json::array();
  for (const TensorInfo& value : values) {
    Json& entry = list.emplace_back(value);
    if (boundary.strings.contains(value.name)) entry["dtype"] = "string";
    if (boundary.maps.contains(value.name)) entry["keys"] = boundary.maps.at(value.name).keys.names;
  }
  return list;
}

/// A transformer has hundreds of scalars, which are only counted.
std::string fixed_table(const std::vector<FixedTensor>& fixed) {
  constexpr std::ptrdiff_t kMostListedScalars = 8;
  const auto is_scalar = [](const FixedTensor& entry) { return entry.tensor.shape.empty(); };
  const std::ptrdiff_t scalars = std::count_if(fixed.begin(), fixed.end(), is_scalar);
  const bool lists_scalars = scalars <= kMostListedScalars;
  Table table("<<<<");
  for (const FixedTensor& entry : fixed) {
    const auto& [tensor, reason] = entry;
    if (lists_scalars || !is_scalar(entry))
      table.add({tensor.name, std::string(name_of(tensor.dtype)), shape_text(tensor), reason});
  }
  return table.text("  ") +
         (lists_scalars ? "" : fmt::format("  {} in formulas, which --json lists\n", counted(scalars, "scalar")));
}

std::string operator_table(const std::map<std::string, std::int64_t>& operators) {
  std::vector<std::pair<std::string, std::int64_t>> counts(operators.begin(), operators.end());
  std::stable_sort(counts.begin(), counts.end(), [](const auto& a, const auto& b) { return a.second > b.second; });
  Table table("><");
  for (const auto& [name, count] : counts) table.add({counted(count), name});
  return table.text("  ");
}

std::string metadata_table(const std::map<std::string, std::string>& metadata) {
  constexpr size_t kLongestValue = 200;
  Table table("<<");
  for (const auto& [key, value] : metadata) {
    size_t end = std::min(value.size(), kLongestValue);
    while (end > 0 && (value[end] & 0xC0) == 0x80) --end;  // not within a character
    table.add({key, end == value.size() ? value : value.substr(0, end) + "..."});
  }
  return table.text("  ");
}

/// What stands in for the entries that `train` writes, and where it is from.
Json from_other_tools(const Model& model) {
  const auto file = ModelAccess::outline(model);
  Json found = Json::object();
  if (file->config && !file->config->labels.empty() && model.labels() == file->config->labels) {
    found = {{"labels", file->config->labels}, {"labels_source", file->config->labels_source}};
  }
  const onnx::ImageHints hints = edit::image_hints(*file);
  if (edit::metadata(*file, data::kPreprocessKey) || (!hints.scaling && !hints.bgr && !hints.size)) return found;
  if (hints.scaling) found.update({{"mean", hints.scaling->mean}, {"std", hints.scaling->deviation}});
  if (hints.bgr) found["bgr"] = *hints.bgr;
  if (hints.size) found["size"] = *hints.size;
  found["images_source"] = hints.source;
  return found;
}

std::string other_tools_table(const Model& model) {
  const Json found = from_other_tools(model);
  std::map<std::string, std::string> entries;
  for (const auto& [key, value] : found.items()) {
    entries[key] = value.is_string() ? value.get<std::string>() : json_line(value, false);
  }
  return metadata_table(entries);
}

std::string lines(const std::vector<std::string>& items) {
  std::string text;
  for (const std::string& item : items) text += "  " + printable(item) + '\n';
  return text;
}

class Inspect : public Command {
 public:
  About about() const override {
    return {"inspect", "Show inputs, outputs, weights, fixed tensors, and what cannot run or train",
            "  burnish inspect model.onnx\n  burnish inspect model.onnx --device opencl\n"};
  }

  void declare(options::Table& table) override {
    declare_model(table, model_);
    table.add("device", &compute_.device, "NAME", "Also run the model there once, and list what the CPU takes over");
  }

  void run() override {
    const Model model = load_to_inspect(model_);
    const Inspection found = inspect(model);
    const auto on_cpu = found.cannot_run.empty() ? kernels_left_to_cpu(model) : std::vector<std::string>();
    console().json ? print_json(model, found, on_cpu) : print_text(model, found, on_cpu);
  }

 private:
  std::vector<std::string> kernels_left_to_cpu(const Model& model) const {
    if (compute_.device == "cpu") return {};
    std::set<std::string> found;
    for (const KernelProfile& kernel : SessionAccess::profile(Session(model, compute_), fill_feeds(model))) {
      if (kernel.device == "cpu") found.insert(fmt::format("{} in {}", kernel.kernel, kernel.node));
    }
    return {found.begin(), found.end()};
  }

  static void print_json(const Model& model, const Inspection& found, const std::vector<std::string>& on_cpu) {
    const Boundary boundary(model);
    console().print_json({{"ir_version", found.ir_version},
                          {"opset", found.opset},
                          {"inputs", boundary_json(found.inputs, boundary)},
                          {"outputs", boundary_json(found.outputs, boundary)},
                          {"operators", found.operators},
                          {"weights", found.weights},
                          {"fixed", found.fixed},
                          {"parameters", parameter_count(found.weights)},
                          {"metadata", model.metadata()},
                          {"from_other_tools", from_other_tools(model)},
                          {"cannot_run", found.cannot_run},
                          {"cannot_train", found.cannot_train},
                          {"runs_on_cpu", on_cpu}});
  }

  /// The long list of weights comes first, so that the rest stays on the screen.
  void print_text(const Model& model, const Inspection& found, const std::vector<std::string>& on_cpu) const {
    std::string text =
        fmt::format("{}: opset {}, IR version {}\n", printable(model_.native()), found.opset, found.ir_version);
    text += section("Weights", tensor_table(found.weights));
    text += section("Held fixed, unless --unfreeze names them", fixed_table(found.fixed));
    text += section("Operators", operator_table(found.operators));
    text += section("Metadata", metadata_table(model.metadata()));
    text += section("From other tools", other_tools_table(model));
    const Boundary boundary(model);
    text += section("Inputs", boundary_table(found.inputs, boundary));
    text += section("Outputs", boundary_table(found.outputs, boundary));
    text += section("Cannot run", lines(found.cannot_run));
    text += section("Cannot train", lines(found.cannot_train));
    text += section("Runs on the CPU instead", lines(on_cpu));
    text += fmt::format("\n{} in {}.", counted(parameter_count(found.weights), "parameter"),
                        counted(found.weights.size(), "weight"));
    if (found.cannot_run.empty()) {
      text += found.weights.empty()        ? " The model runs."
              : found.cannot_train.empty() ? " The model runs and trains."
                                           : " The model runs, and trains only in part.";
    }
    console().print(text + '\n');
  }

  std::filesystem::path model_;
  ComputeOptions compute_;
};

}  // namespace

std::unique_ptr<Command> inspect_command() { return std::make_unique<Inspect>(); }

}  // namespace burnish::cli
