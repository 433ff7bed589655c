#pragma once

#include <optional>
#include <string>
#include <vector>

#include "data/image/image_reader.h"
#include "data/table/photo_column.h"
#include "data/table/targets.h"
#include "data/table/text_columns.h"
#include "data/text/text_format.h"
#include "onnx/model.h"

namespace burnish::data {

/// Whether the part's table has classes, rather than numbers, as its targets. Opens no photo.
bool table_holds_classes(const Part& part, const Model& model, const ColumnOptions& columns);

/// Reads the parts of one run that are tables. Later ones are read by the names of the first one's columns.
class TableReader {
 public:
  /// Without `wants_classes`, the first table decides.
  TableReader(const Model& model, ColumnOptions columns, std::optional<bool> wants_classes, const RunContext& context,
              const std::vector<std::string>& given_labels = {});

  Samples read_rows(const Part& part, const std::string& output, bool is_training);
  Samples read_photos(const Part& part, ImageReader& images, bool is_training, bool will_crop);
  Samples read_texts(const Part& part, const TextFormat& format, bool is_training, RunContext& context);
  /// For an embedder. The targets are a float score for each pair; or where there are no scores, or all are equal, two
  /// integers that identify its texts.
  Samples read_similar_texts(const Part& part, const TextFormat& format, RunContext& context);
  /// Leaves the names of the first table's columns in the model, unless that gave photos one class each.
  void record(onnx::Model& model) const;

 private:
  ColumnOptions columns_for(const Table& table) const;
  TableTargets read_targets(const Table& table, const Columns& inputs, const Columns& targets, bool is_training);
  /// The rows that have a target. Warns of the others.
  std::vector<int64_t> rows_with_targets(const Table& table, const TableTargets& targets) const;

  /// Takes out the rows in which a text is empty, and warns of them.
  void keep_rows_with_texts(const TextColumns& columns, std::vector<int64_t>& rows) const;

  Model model_;
  ColumnOptions given_;
  std::optional<ColumnOptions> first_names_;
  /// Whether the inputs are the cells themselves.
  bool has_read_cells_ = false;
  /// Of the first table's samples; 0 before.
  size_t texts_in_sample_ = 0;
  bool is_multilabel_ = false;
  std::optional<bool> wants_classes_;
  const RunContext& context_;
  TargetReader target_reader_;
};

}  // namespace burnish::data
