// scikit-learn's classifiers, and others of ai.onnx.ml, hold their class labels in the graph itself.
#pragma once

#include <string>
#include <vector>

#include "onnx/model.h"

namespace burnish::edit {

/// The keys of the model's one ZipMap, or else the labels that its first output chooses from. Integers are spelled out.
std::vector<std::string> listed_classes(const onnx::Model& model);

/// For a network, whose label is picked from a list by an ArgMax. A list of integers stays one: where the names are no
/// integers, it stays as it is, or counts from 0 if its length changes.
void set_listed_classes(onnx::Model& model, const std::vector<std::string>& names);

/// The integers that the names spell; none unless all do.
std::vector<int64_t> spelled_integers(const std::vector<std::string>& names);

}  // namespace burnish::edit
