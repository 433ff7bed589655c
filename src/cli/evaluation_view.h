#pragma once

#include <string>

#include "burnish/evaluate.h"

namespace burnish::cli {

/// The totals, each class's figures, the confusion matrix and the worst mistakes.
std::string evaluation_text(const Evaluation& scores);

}  // namespace burnish::cli
