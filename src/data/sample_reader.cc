#include "data/sample_reader.h"

#include <utility>

#include "base/error.h"
#include "base/message.h"
#include "data/array_dataset.h"

namespace burnish::data {

TargetKind target_kind(const Part& part, const Model& model, const ReadOptions& options) {
  if (part.format != Part::Format::Table) return ImageReader::reads(part) ? TargetKind::Classes : TargetKind::Open;
  if (options.wanted != TargetKind::Open) return options.wanted;
  return table_holds_classes(part, model, options.columns) ? TargetKind::Classes : TargetKind::Numbers;
}

SampleReader::SampleReader(const Model& model, const ReadOptions& options, RunContext& context)
    : model_(model),
      options_(options),
      context_(context),
      images_(model, options.images, context, options.fixed_range),
      tables_(model, options.columns,
              options.wanted == TargetKind::Open ? std::nullopt : std::optional(options.wanted == TargetKind::Classes),
              context, options.labels) {}

DataSource SampleReader::read(const Part& part, const std::string& output, bool is_training, bool will_crop) {
  require(!part.annotated, "{} has boxes or masks, and this task needs a class or numbers for each photo; {}",
          part.origin(), kKindsOfData);
  const bool is_table = part.format == Part::Format::Table;
  if (!is_table && !(options_.columns.input.empty() && options_.columns.target.empty())) {
    context_.warn(
        format_message("--input-column and --target-column are not used for {}, which is no table", part.origin()));
  }
  if (!part.rows.empty()) context_.note("Reading " + part.origin());
  if (is_table && takes_texts(model_)) {
    if (!text_format_) text_format_.emplace(model_, options_.text, context_, options_.checkpoint);
    return tables_.read_texts(part, *text_format_, is_training, context_);
  }
  if (!options_.text.tokenizer.empty() || options_.text.max_length)
    context_.warn(
        format_message("--tokenizer and --max-length are not used for {}, which has no texts", part.origin()));
  if (is_table && !takes_rows(model_, *part.table)) return tables_.read_photos(part, images_, is_training, will_crop);
  if (ImageReader::reads(part))
    return is_training ? images_.read_for_training(part, will_crop) : images_.read_for_scoring(part);
  if (part.format == Part::Format::ReadyBatches) return std::get<BatchSource>(*part.in_memory);
  if (asks_for_preprocessing(options_.images) && !std::exchange(has_warned_of_image_options_, true)) {
    context_.warn(spelled(kArraysAreNotPreprocessed));
  }
  if (is_table) return tables_.read_rows(part, output, is_training);
  if (part.format == Part::Format::Npz) {
    std::vector<std::string> class_names;
    Samples samples = all_of(read_array_dataset(part.path, model_, output, class_names), part.origin());
    samples.class_names = std::move(class_names);
    return samples;
  }
  return all_of(array_dataset(std::get<TensorMap>(*part.in_memory), model_, output, part.origin()), part.origin());
}

}  // namespace burnish::data
