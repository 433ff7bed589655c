// From the names of folders to a model's classes.
#pragma once

#include <string>
#include <vector>

#include "api/run_context.h"
#include "burnish/model.h"
#include "data/samples.h"

namespace burnish::classify {

/// The classes that a model's output has, for matching folders to them.
struct KnownClasses {
  /// Empty if they have no names.
  std::vector<std::string> labels;
  /// -1 if it is not known.
  int64_t count = -1;
};

/// For each folder, the index of its class.
using ClassOrder = std::vector<int64_t>;

/// Folders that are all named by numbers below `count` stand for those indices. Empty for others.
ClassOrder order_by_number(const std::vector<std::string>& folders, int64_t count);

/// Renumbers class folders by name, or else by number. `whose` says in messages where the classes come from.
void match_classes(data::Samples& samples, const KnownClasses& classes, const char* whose, const RunContext& context);

/// The classes that the user's `labels` make of training data, whose own names may be those, or numbers.
KnownClasses classes_as_given(const data::Samples& samples, const std::vector<std::string>& labels);

/// How many of the folders have their class among the labels.
int64_t count_known(const std::vector<std::string>& folders, const std::vector<std::string>& labels);

/// The labels, of which those that have a folder are spelled as it is.
std::vector<std::string> spelled_as(const std::vector<std::string>& folders, std::vector<std::string> labels);

/// The classes of a model that knows `labels`, once it has been trained on these folders. More data for its own task
/// leaves it all of them, while data that is mostly of other classes starts a new task.
std::vector<std::string> classes_after_training(const std::vector<std::string>& folders,
                                                const std::vector<std::string>& labels);

/// The given names, or else the model's. Throws Error unless they fit `classes`, which is -1 if it is not known. Names
/// from another tool that do not fit are passed over, since they may describe another output.
std::vector<std::string> labels_for(const Model& model, const std::vector<std::string>& given, int64_t classes);

/// Whether the folders are named by indices into labels of which none is a number.
bool numbers_stand_for(const std::vector<std::string>& folders, const std::vector<std::string>& labels);

/// For a model whose graph gives labels that are integers, such as -1 and 1: the targets in arrays are such labels too,
/// and no indices. They become classes of those names.
void name_integer_classes(data::Samples& samples, const Model& model);

}  // namespace burnish::classify
