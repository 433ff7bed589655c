// Which of a table's columns hold the texts for a model, and what stands beside them.
#pragma once

#include "data/table/columns.h"

namespace burnish::data {

enum class TextUse {
  /// One text or a pair, which the model reads together, with classes or numbers.
  Targets,
  /// Two texts that an embedder reads apart, perhaps with a score.
  Similarity,
  /// Texts for the model to answer.
  Answers,
};

struct TextColumns {
  /// With its first row back, if that was taken for a header.
  Table table;
  /// One or two.
  Columns texts;
  Columns targets;
};

/// The user's choice, else the model's record, else a guess. `count` is how many texts a sample must have, or 0 if that
/// is open. Throws Error where the table leaves a doubt.
TextColumns choose_text_columns(const Table& table, const Model& model, const ColumnOptions& given, TextUse use,
                                size_t count = 0);

/// A warning if the header may be a short sample, else "". `given` is the user's choice of the texts' columns.
std::string doubt_about_header(const Table& table, const Columns& texts, const Model& model,
                               const std::vector<std::string>& given);

/// Whether the table is for an embedder: it has two texts in each row, and beside them nothing, or a score.
bool holds_similar_texts(const Table& table, const Model& model, const ColumnOptions& given);

}  // namespace burnish::data
