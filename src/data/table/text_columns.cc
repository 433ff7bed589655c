#include "data/table/text_columns.h"

#include <algorithm>
#include <set>

#include "api/model_access.h"
#include "base/error.h"
#include "base/text.h"
#include "base/wording.h"
#include "data/part_names.h"
#include "data/table/flags.h"
#include "data/table/recorded_columns.h"
#include "data/table/targets.h"
#include "edit/metadata/training_record.h"

namespace burnish::data {
namespace {

using WordList = std::initializer_list<std::string_view>;

bool name_has(const Table& table, size_t column, WordList choices) {
  return std::ranges::any_of(words_of(table.name(column)),
                             [&](const std::string& word) { return is_one_of(word, choices); });
}

bool is_word_for_text(std::string_view word) {
  return is_one_of(word, {"text",     "texts",      "sentence",    "sent",     "question", "query",    "anchor",
                          "premise",  "answer",     "passage",     "document", "doc",      "positive", "context",
                          "string",   "hypothesis", "title",       "subject",  "headline", "summary",  "body",
                          "content",  "review",     "description", "comment",  "message",  "tweet",    "utterance",
                          "abstract", "prompt",     "response",    "word",     "phrase"});
}

bool is_named_for_texts(const Table& table, size_t column) {
  return std::ranges::any_of(words_of(table.name(column)), is_word_for_text);
}

/// "sentence1" and "text_a", but not "answer_html".
bool is_named_only_for_texts(const Table& table, size_t column) {
  const auto fits = [](const std::string& word) { return word.size() == 1 || is_word_for_text(word); };
  return is_named_for_texts(table, column) && std::ranges::all_of(words_of(table.name(column)), fits);
}

bool is_named_for_labels(const Table& table, size_t column) {
  return is_named_for_targets(table, column) ||
         name_has(table, column, {"label", "class", "category", "intent", "sentiment", "topic", "emotion"});
}

bool is_named_for_scores(const Table& table, size_t column) {
  return name_has(table, column, {"score", "similarity", "similar", "sim", "relatedness", "relevance", "duplicate"});
}

/// Scripts without spaces have about two characters to a word. Their characters take three bytes or more.
double count_words(std::string_view text) {
  double words = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    const bool is_wide = static_cast<unsigned char>(text[i]) >= 0xe3;
    const bool follows_space = i == 0 || text[i - 1] == ' ' || text.substr(0, i).ends_with("\u00a0");
    words += is_wide ? 0.5 : text[i] != ' ' && follows_space ? 1 : 0;
  }
  return words;
}

/// What some rows of a column are like.
struct ColumnTexts {
  ColumnTexts(const Table& table, size_t index) : column(index) {
    const std::vector<size_t> rows = some_rows(table, 1000);
    std::set<std::string_view> distinct;
    for (const size_t row : rows) {
      const std::string_view cell = table.cell(row, column);
      filled += cell.empty() ? 0 : 1;
      if (cell.empty() || !distinct.insert(cell).second) continue;
      words += count_words(cell);
      bytes += cell.size();
      digits += std::ranges::count_if(cell, [](char c) { return c >= '0' && c <= '9'; });
    }
    values = distinct.size();
    words /= std::max<double>(1, distinct.size());
    variety = static_cast<double>(distinct.size()) / std::max(1.0, filled);
    filled /= static_cast<double>(rows.size());
  }

  /// Classes are short and repeat, links and names of users are one word, and dates are full of digits.
  bool are_prose() const {
    return filled >= 0.5 && 4 * digits < bytes && (words >= 5 || (words >= 2 && variety > 0.5));
  }

  size_t column;
  /// The distinct cells: their count, the mean of their words, and the sums of their bytes and digits.
  size_t values = 0;
  double words = 0;
  size_t bytes = 0;
  size_t digits = 0;
  /// The share of the rows that have a cell, and of those cells that are distinct.
  double filled = 0;
  double variety = 0;
};

using TextCandidates = std::vector<ColumnTexts>;

template <typename Test>
TextCandidates candidates_that(TextCandidates candidates, Test is_wanted) {
  std::erase_if(candidates, std::not_fn(is_wanted));
  return candidates;
}

/// Without a `count`, one or two.
Columns guess_texts(const Table& table, const Columns& targets, size_t count, bool needs_target) {
  TextCandidates all;
  for (const size_t column : spare_columns(table, targets, true)) {
    if (!holds_numbers(table, column) && !is_identifier(table, column)) all.emplace_back(table, column);
  }
  // "image_caption" is a text, and "image" is none.
  std::erase_if(all,
                [&](const ColumnTexts& one) { return is_named_for_photos(table.name(one.column)) && one.words < 4; });
  // Beside a source or an anchor, "target" names the second text.
  const auto is_target_text = [&](const ColumnTexts& one) {
    return name_has(table, one.column, {"target"}) && one.are_prose() && one.variety > 0.8;
  };
  const TextCandidates unlabelled = candidates_that(
      all, [&](const ColumnTexts& one) { return is_target_text(one) || !is_named_for_labels(table, one.column); });
  if (unlabelled.size() >= std::max<size_t>(count, 1)) all = unlabelled;
  const auto is_named = [&](const ColumnTexts& one) {
    return is_target_text(one) || is_named_for_texts(table, one.column);
  };
  TextCandidates found = candidates_that(all, [&](const ColumnTexts& one) {
    // "review_date" and "tweet_url" are no texts.
    return one.are_prose() || (is_named_only_for_texts(table, one.column) && one.variety > (one.words > 1 ? 0.1 : 0.3));
  });

  // Texts of a word or two show only by being many.
  std::ranges::stable_sort(all, std::greater(), &ColumnTexts::bytes);
  const bool are_only_two = all.size() == 2 && spare_columns(table, targets, true).size() == 2;
  const size_t least = count > 0 ? count : are_only_two && std::min(all[0].variety, all[1].variety) > 0.9 ? 2 : 1;
  if (all.size() < least) {
    fail("the model takes {}, and {} has {} of them among the columns {}; choose with --input-column",
         least == 1 ? "texts" : "pairs of texts", table.path().string(), all.empty() ? "no column" : "only one column",
         table.describe(table.filled_columns()));
  }
  if (found.size() < least) found.assign(all.begin(), all.begin() + static_cast<ptrdiff_t>(least));
  // Long names of classes, with nothing else that could be the target.
  if (needs_target && count != 2 && found.size() == 2 && targets.empty() && are_only_two && all[1].variety <= 0.5)
    found = {all[0]};

  const size_t most = count > 0 ? count : 2;
  const auto prefer = [&](const auto& is_better) {
    const TextCandidates better = candidates_that(found, is_better);
    if (better.size() >= least) found = better;
  };
  // A name beside a text, as an author's, is no second text.
  if (!are_only_two) prefer([&](const ColumnTexts& one) { return is_named(one) || one.words >= 4; });
  if (found.size() > most) prefer(is_named);
  if (found.size() > most) prefer([&](const ColumnTexts& one) { return is_named_only_for_texts(table, one.column); });
  Columns columns;
  for (const ColumnTexts& one : found) columns.push_back(one.column);
  std::ranges::sort(columns);
  if (columns.size() > most) {
    fail("{}: the texts could be in any of the columns {}; choose {} with --input-column", table.path().string(),
         table.describe(columns),
         count == 0   ? "one or two"
         : count == 1 ? "one"
                      : "two");
  }
  return columns;
}

/// Whether nothing but its place speaks for the header: no numbers lie below it, and it has no usual name.
bool header_is_guess(const Table& table, const Columns& texts, const std::vector<std::string>& given) {
  const auto shows_header = [&](size_t column) {
    if (std::ranges::count(texts, column) > 0) return is_named_only_for_texts(table, column);
    return holds_numbers(table, column) || is_named_for_labels(table, column) || is_identifier(table, column) ||
           is_named_for_parts(table, column);
  };
  const auto is_name = [&](const std::string& name) { return table.find_column(name).has_value(); };
  return table.has_header_row() && std::ranges::none_of(table.filled_columns(), shows_header) &&
         std::ranges::none_of(given, is_name);
}

/// Where all cells are texts, no class tells a header from a sample. A header is terse.
bool header_reads_as_sample(const Table& table, const Columns& texts) {
  return table.filled_columns().size() == texts.size() && std::ranges::any_of(texts, [&](size_t column) {
           return count_words(table.name(column)) > (is_named_for_texts(table, column) ? 3 : 1.5);
         });
}

/// Empty unless just one is.
Columns only_column_that(Columns columns, FunctionRef<bool(size_t)> is_wanted) {
  std::erase_if(columns, [&](size_t column) { return !is_wanted(column); });
  return columns.size() == 1 ? columns : Columns();
}

bool holds_fractions(const Table& table, size_t column) {
  return holds_numbers(table, column) && std::ranges::any_of(some_rows(table, 100), [&](size_t row) {
           return table.cell(row, column).find_first_of(".,") != std::string_view::npos;
         });
}

/// Years, counts of views and the numbers of queries are no scores.
bool may_hold_scores(const Table& table, size_t column) {
  const auto is_large = [&](size_t row) {
    const std::string_view cell = table.cell(row, column);
    return cell.size() > 3 && cell.find_first_not_of("0123456789") == cell.npos;
  };
  return holds_numbers(table, column) && !name_has(table, column, {"qid", "pid", "docid"}) &&
         std::ranges::none_of(some_rows(table, 1000), is_large);
}

bool has_queries(const Table& table, const Columns& texts) {
  return std::ranges::any_of(texts, [&](size_t column) {
    return name_has(table, column, {"question", "query", "anchor"});
  });
}

/// Empty if the pairs have no target.
Columns guess_pair_targets(const Table& table, const Columns& texts) {
  Columns rest = spare_columns(table, texts, false);
  std::erase_if(rest, [&](size_t column) { return is_identifier(table, column); });
  const auto is_score = [&](size_t column) { return is_named_for_scores(table, column); };
  if (const Columns scores = only_column_that(rest, is_score); !scores.empty()) return scores;
  const auto is_label = [&](size_t column) { return name_has(table, column, {"label", "target"}); };
  if (const Columns labels = only_column_that(rest, is_label); !labels.empty()) return labels;
  // Questions and their answers come with all kinds of notes, such as a category and a date.
  std::erase_if(rest, [&](size_t column) {
    if (may_hold_scores(table, column) || holds_flags(table, column)) return false;
    return has_queries(table, texts) || ColumnTexts(table, column).values == 1;
  });
  if (rest.size() <= 1) return rest;
  const Columns fractions = only_column_that(rest, [&](size_t column) { return holds_fractions(table, column); });
  return fractions.empty() ? choose_target_columns(table, texts, {}) : fractions;
}

/// Whether the two say the same in each row, as a class's name and its number do.
bool go_together(const Table& table, size_t first, size_t second) {
  std::set<std::pair<std::string_view, std::string_view>> both;
  for (const size_t row : some_rows(table, 1000)) {
    if (!table.cell(row, first).empty()) both.emplace(table.cell(row, first), table.cell(row, second));
  }
  return both.size() == ColumnTexts(table, first).values && both.size() == ColumnTexts(table, second).values;
}

/// Not if it is nearly empty, the same throughout, or a name or a date for each row.
bool may_hold_targets(const Table& table, size_t column) {
  const ColumnTexts cells(table, column);
  return holds_flags(table, column) ||
         (cells.filled > 0.1 && cells.values > 1 && (cells.variety < 0.9 || holds_numbers(table, column)));
}

Columns guess_text_targets(const Table& table, const Columns& texts) {
  if (const Columns targets = texts.size() == 2 ? guess_pair_targets(table, texts) : Columns(); !targets.empty())
    return targets;
  const Columns rest = spare_columns(table, texts, false);
  const auto is_flag = [&](size_t column) { return holds_flags(table, column); };
  if (std::ranges::all_of(rest, is_flag)) return choose_target_columns(table, texts, {});
  Columns named = rest;
  std::erase_if(named, [&](size_t column) { return !is_named_for_labels(table, column); });
  if (named.size() == 1) return named;
  // Of a class's name and its number, the name.
  const Columns names = only_column_that(named, [&](size_t column) { return !holds_numbers(table, column); });
  if (named.size() == 2 && !names.empty() && go_together(table, named[0], named[1])) return names;
  const auto is_plain = [&](size_t column) { return is_named_for_targets(table, column); };
  // Fractions beside a class are the confidence in it.
  std::erase_if(named, [&](size_t column) { return !is_plain(column) && holds_fractions(table, column); });
  if (named.size() == 1) return named;
  if (!named.empty() && std::ranges::none_of(named, is_plain) && !std::ranges::all_of(named, is_flag))
    fail_to_choose_target(table, named);
  const Columns only = only_column_that(rest, [&](size_t column) { return may_hold_targets(table, column); });
  return only.empty() ? choose_target_columns(table, texts, {}) : only;
}

/// A few phrases that come again and again, under no name for texts.
bool holds_long_class_names(const Table& table, size_t column) {
  const ColumnTexts cells(table, column);
  return cells.variety <= 0.1 && cells.words < 10 && !is_named_for_texts(table, column);
}

/// Whether integers say how well two texts fit, as from 0 to 5. Entailment has three classes, and a title is far
/// shorter than its body.
bool holds_grades(const Table& table, const Columns& texts, size_t column) {
  const double first = ColumnTexts(table, texts[0]).words, second = ColumnTexts(table, texts[1]).words;
  const size_t values = ColumnTexts(table, column).values;
  const bool is_named_for_grades = name_has(table, column, {"label", "target"}) || !is_named_for_labels(table, column);
  return is_named_for_grades && values >= 4 && values <= 11 && !name_has(table, texts[0], {"premise"}) &&
         (has_queries(table, texts) || std::max(first, second) < 1.5 * std::min(first, second));
}

TextColumns columns_of_texts(const Table& table, const Model& model, ColumnOptions given, bool for_embedder,
                             size_t count, bool needs_target) {
  if ((edit::read_training_record(*ModelAccess::unwrap(model)).task == "embed") == for_embedder)
    given = with_recorded_columns(given, model, table);
  TextColumns chosen{table, table.columns(given.input), table.columns(given.target)};
  if (chosen.texts.empty()) chosen.texts = guess_texts(table, chosen.targets, count, needs_target);
  require(count > 0 ? chosen.texts.size() == count : chosen.texts.size() <= 2,
          "the model takes {} for each sample, and {} of {} are chosen; give --input-column for each that it takes",
          count > 0 ? counted(count, "text") : "one text or two", counted(chosen.texts.size(), "column"),
          table.path().string());
  if (header_is_guess(table, chosen.texts, given.input) && header_reads_as_sample(table, chosen.texts))
    chosen.table = table.without_header();
  if (!chosen.targets.empty()) choose_target_columns(table, chosen.texts, given);  // refuses a column that is both
  return chosen;
}

}  // namespace

TextColumns choose_text_columns(const Table& table, const Model& model, const ColumnOptions& given, TextUse use,
                                size_t count) {
  const bool for_embedder = use == TextUse::Similarity;
  TextColumns chosen =
      columns_of_texts(table, model, given, for_embedder, for_embedder ? 2 : count, use == TextUse::Targets);
  if (!chosen.targets.empty() || use == TextUse::Answers) return chosen;
  chosen.targets = (for_embedder ? guess_pair_targets : guess_text_targets)(chosen.table, chosen.texts);
  return chosen;
}

std::string doubt_about_header(const Table& table, const Columns& texts, const Model& model,
                               const std::vector<std::string>& given) {
  const auto is_like_its_cells = [&](size_t column) {
    return !is_named_for_texts(table, column) &&
           count_words(table.name(column)) >= std::min(2.0, ColumnTexts(table, column).words);
  };
  if (!header_is_guess(table, texts, given.empty() ? recorded_columns(model).names.input : given) ||
      std::ranges::none_of(texts, is_like_its_cells)) {
    return "";
  }
  return fmt::format("taking the first row of {}, with {}, for a header; if it is a sample, put a header above it",
                     table.path().string(), quoted_cell(table.name(texts[0])));
}

bool holds_similar_texts(const Table& table, const Model& model, const ColumnOptions& given) {
  auto [whole, texts, targets] = columns_of_texts(table, model, given, true, 0, false);
  if (texts.size() != 2) return false;
  if (targets.empty()) targets = guess_pair_targets(whole, texts);
  const bool is_embedder = edit::read_training_record(*ModelAccess::unwrap(model)).task == "embed";
  if (targets.empty()) {
    return is_embedder || !given.input.empty() ||
           !(holds_long_class_names(whole, texts[0]) || holds_long_class_names(whole, texts[1]));
  }
  if (targets.size() > 1 || !holds_numbers(whole, targets[0])) return false;
  if (is_named_for_scores(whole, targets[0])) return true;
  // A title and its body are one document, and what stands beside them is about that.
  if (name_has(whole, texts[0], {"title", "subject", "headline", "summary"})) return false;
  return is_embedder || !find_other_than_flags(whole, targets) || holds_grades(whole, texts, targets[0]) ||
         !holds_classes(whole, targets, model);
}

}  // namespace burnish::data
