#include "data/unlabelled.h"

#include <algorithm>

#include "api/model_access.h"
#include "base/error.h"
#include "base/wording.h"
#include "data/annotated/annotated_dataset.h"
#include "data/array_dataset.h"
#include "data/formats/arrays.h"
#include "data/formats/folders.h"
#include "data/formats/zip_tree.h"
#include "data/input_feeds.h"
#include "data/table/inputs.h"
#include "data/table/text_columns.h"
#include "data/text/text_dataset.h"
#include "edit/heads/backbone.h"
#include "edit/metadata/metadata.h"
#include "edit/sample_axis.h"

namespace burnish::data {
namespace {

constexpr int64_t kMostUnlabelledPixelBytes = 600'000'000;

/// `arrays` lack only the targets.
std::shared_ptr<ArrayDataset> arrays_without_targets(TensorMap arrays, const Model& model, const std::string& origin) {
  const std::set<std::string> time_major = edit::time_major_values(*ModelAccess::unwrap(model));
  int64_t samples = 0;
  for (const TensorInfo& input : model.inputs()) {
    require(arrays.contains(input.name),
            "{} has no array \"{}\"; give one under the name of each of the model's inputs", origin, input.name);
    const Shape& shape = arrays[input.name].shape();
    const bool is_second = time_major.contains(input.name) && shape.size() > 1 && shape[1] != input.shape[0];
    if (!shape.empty() && samples == 0) samples = shape[is_second ? 1 : 0];
  }
  require(samples > 0, "{} holds no samples; give arrays with a row for each", origin);
  arrays[kTargetName] = Tensor(DType::Int64, {samples});
  return array_dataset(arrays, model, "", origin);
}

std::shared_ptr<Dataset> read_array_file_without_targets(const std::filesystem::path& path, const Model& model) {
  const std::vector<TensorInfo> inputs = model.inputs();
  if (lower_name(path).ends_with(".npy"))
    return arrays_without_targets({{inputs.at(0).name, read_npy(path)}}, model, path);
  const MappedArrays file =
      map_npz(path, [&](const std::string& name) { return std::ranges::count(inputs, name, &TensorInfo::name) > 0; });
  const std::shared_ptr<ArrayDataset> dataset = arrays_without_targets(file.arrays, model, path);
  dataset->check_source = file.check_unchanged;
  return dataset;
}

/// They are decoded once, as they lie in the model's input.
Samples read_plain_photos(const std::vector<std::string>& paths, const FileTree& files,
                          const Preprocessing& preprocessing, int64_t most, const std::string& origin,
                          RunContext& context) {
  require(!paths.empty(), "{} holds no samples; pass images, a table, or an .npz file", origin);
  const Size size = preprocessing.format.size;
  const int64_t each = size.height * size.width * 3;
  const int64_t count = std::min({std::ssize(paths), most, std::max<int64_t>(kMostUnlabelledPixelBytes / each, 64)});
  Inputs inputs;
  for (int64_t i = 0; i < count; ++i) {
    const std::string& path = paths[i * std::ssize(paths) / count];
    inputs.samples.push_back({path, [&] { return EncodedImage{files.read_image(path)}; }});
  }
  InputFeeds feeds(inputs, preprocessing, context);
  ProgressMeter meter(context, "reading images", count);
  const auto pixels = std::make_shared<std::vector<uint8_t>>();
  pixels->reserve(count * each);
  std::vector<std::string> faults;
  for (int64_t first = 0, group = 8 * context.pool.size(); first < count; first += group) {
    const Chunk chunk = feeds.load(first, std::min(group, count - first));
    for (size_t i = 0; i < chunk.errors.size(); ++i) {
      const Image& image = chunk.pictures[i].image;
      if (!chunk.errors[i].empty()) faults.push_back(chunk.errors[i]);
      for (int64_t y = 0; chunk.errors[i].empty() && y < size.height; ++y) {
        const uint8_t* row = image.row(y);
        if (image.channels == 3) pixels->insert(pixels->end(), row, row + size.width * 3);
        for (int64_t x = 0; image.channels == 1 && x < size.width; ++x) pixels->insert(pixels->end(), 3, row[x]);
      }
    }
    meter.advance_by(std::ssize(chunk.errors));
  }
  if (!faults.empty())
    context.warn(fmt::format("skipped {}:\n  {}", counted(std::ssize(faults), "image"), listed(faults, 100, "\n  ")));
  const int64_t usable = count - std::ssize(faults);
  InputFormat format = feeds.format();
  // The feeds have a range in any case, and the model's record should name one only where deep images needed it.
  if (format.range == Range()) format.range = preprocessing.format.range;
  const Tensor all(DType::UInt8, {usable, size.height, size.width, 3}, {pixels, pixels->data()});
  Samples samples = all_of(std::make_shared<PixelDataset>(all, Tensor(DType::Int64, {usable}), format), origin);
  samples.skipped = std::ssize(faults);
  return samples;
}

Samples read_plain_texts(const Table& table, const Model& model, const ColumnOptions& columns, const TextOptions& text,
                         RunContext& context) {
  const TextColumns chosen = choose_text_columns(table, model, columns, TextUse::Answers);
  const bool are_apart = chosen.texts.size() > 1 && takes_pairs(model) == false;
  const auto dataset =
      std::make_shared<TextDataset>(chosen.table, chosen.texts, are_apart, TextFormat(model, text, context), context);
  dataset->targets = Tensor(DType::Int64, {static_cast<int64_t>(chosen.table.rows())});
  return all_of(dataset, table.path());
}

std::vector<std::string> photos_among(const AnnotatedFiles& files) {
  std::vector<std::string> paths;
  for (const PhotoAndFile& pair : files.objects.pairs.empty() ? files.masks.pairs : files.objects.pairs)
    paths.push_back(pair.photo);
  return paths.empty() ? files.photos : paths;
}

}  // namespace

Samples read_unlabelled(const Data& data, const std::optional<Part>& part, const Model& model,
                        const ColumnOptions& columns, const TextOptions& text, int64_t most,
                        FunctionRef<Preprocessing()> preprocessing, RunContext& context) {
  if (const auto* arrays = std::get_if<TensorMap>(&data))
    return all_of(arrays_without_targets(*arrays, model, "the data"), "the data");
  const auto photos = [&](const std::vector<std::string>& paths, const FileTree& files, const std::string& origin) {
    return read_plain_photos(paths, files, paths.empty() ? Preprocessing() : preprocessing(), most, origin, context);
  };
  if (part && part->annotated) return photos(photos_among(*part->annotated), *part->files, part->origin());
  const std::filesystem::path& path = part && !part->path.empty() ? part->path : std::get<std::filesystem::path>(data);
  if (lower_name(path).ends_with(".npy") || (part && part->format == Part::Format::Npz))
    return all_of(read_array_file_without_targets(path, model), path);
  const std::filesystem::path archive = enclosing_zip(path);
  const std::shared_ptr<const FileTree> files = archive.empty() ? std::make_shared<FileTree>() : open_zip(archive);
  if (may_be_table(path) && files->is_file(path)) {
    if (takes_texts(model)) return read_plain_texts(Table::read(path, *files), model, columns, text, context);
    const TableInputs table = read_table_inputs(path, model, columns.input, *files);
    return table.arrays.empty() ? photos(table.photos, *files, path)
                                : all_of(arrays_without_targets(table.arrays, model, path), path);
  }
  std::vector<std::string> paths;
  for (Photo& photo : list_photos(*files, path).photos) paths.push_back(std::move(photo.path));
  return photos(paths, *files, path);
}

InputFormat* photo_format(Dataset& dataset) {
  if (auto* images = dynamic_cast<ImageDataset*>(&dataset)) return &images->format;
  auto* annotated = dynamic_cast<AnnotatedDataset*>(&dataset);
  return annotated != nullptr ? &annotated->format : nullptr;
}

void record_preprocessing(Dataset& dataset, const Model& source, onnx::Model& model) {
  if (const InputFormat* format = photo_format(dataset)) {
    const auto name = std::ranges::find(normalization_names(), format->normalization, normalization_named);
    edit::set_metadata(model, kPreprocessKey,
                       to_json({name != normalization_names().end() ? *name : "custom", true, *format}));
  } else if (const auto* texts = dynamic_cast<const TextDataset*>(&dataset)) {
    const onnx::Model& file = *ModelAccess::unwrap(source);
    TextRecord record = recorded_text(source);
    // An encoder that burnish has not trained may leave these to the files beside it, and to the data.
    if (!record.max_length && edit::gives_text_features(file, file.graph.outputs[0].name)) {
      record.pools_first_token = pools_first_token(source);
    } else if (!record.max_length) {
      record.takes_pairs = texts->texts(0).size() > 1;
    }
    texts->format().write(record, model);
  }
}

}  // namespace burnish::data
