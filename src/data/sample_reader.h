// Reads the parts of one run into samples, whatever their format.
#pragma once

#include <optional>
#include <string>

#include "burnish/columns.h"
#include "data/image/image_reader.h"
#include "data/table/table_reader.h"

namespace burnish::data {

/// What a part's targets are.
enum class TargetKind {
  Classes,
  Numbers,
  /// Arrays and ready batches leave it to their shapes and to the loss.
  Open,
};

struct ReadOptions {
  ImageOptions images;
  ColumnOptions columns;
  /// What the task needs, for a table whose numbers could also be classes.
  TargetKind wanted = TargetKind::Open;
  /// A run that is resumed gives the range of deep images that it began with.
  std::optional<Range> fixed_range;
  TextOptions text;
  /// And its model, which has the tokenizer.
  std::optional<Model> checkpoint;
  /// The user's names for the classes.
  std::vector<std::string> labels;
};

/// Decodes no image.
TargetKind target_kind(const Part& part, const Model& model, const ReadOptions& options);

/// Classes come as int64 indices into `class_names`, with `targets_are_classes`; several labels a sample as float rows
/// with a 0 or 1 for each name; and numbers as float rows without names.
class SampleReader {
 public:
  SampleReader(const Model& model, const ReadOptions& options, RunContext& context);

  /// The targets are for the model's `output`. Only training data may be cropped, or change the range of deep images.
  DataSource read(const Part& part, const std::string& output, bool is_training, bool will_crop);

  const TableReader& tables() const { return tables_; }
  /// Present once texts have been read.
  const std::optional<TextFormat>& text_format() const { return text_format_; }
  ImageReader& images() { return images_; }
  const ImageReader& images() const { return images_; }

 private:
  Model model_;
  ReadOptions options_;
  RunContext& context_;
  ImageReader images_;
  TableReader tables_;
  std::optional<TextFormat> text_format_;
  bool has_warned_of_image_options_ = false;
};

}  // namespace burnish::data
