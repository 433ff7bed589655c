// What the operators of ai.onnx.ml share. Where their definitions leave something open, ONNX Runtime decides, since
// that is what exporters test their files on.
#pragma once

#include <memory>

#include "lower/arrays.h"
#include "lower/resolved_model.h"
#include "onnx/ml.h"

namespace burnish::lower {

constexpr Domain kMlDomain{onnx::kMlDomain, 5};

/// For Traits::prepare, of a type that is constructed from the node.
template <typename Prepared>
std::shared_ptr<const void> prepare(const NodeInfo& node) {
  return std::make_shared<const Prepared>(node);
}

template <typename Prepared>
const Prepared& prepared(const NodeInfo& node) {
  return *static_cast<const Prepared*>(node.call().prepared.get());
}

template <typename T>
Tensor vector_of(const std::vector<T>& values) {
  return Tensor({std::ssize(values)}, values);
}

/// The elements of an attribute that is a tensor, as a vector. Strings come as their codes.
Tensor tensor_attribute(const NodeInfo& node, std::string_view name);

/// [samples, features]. A vector is one sample.
Value as_rows(Value x);
/// x·weightsᵀ, for weights with a row for each result.
Value weighted_sums(Value rows, const Tensor& weights);

/// In the order of TreeEnsemble's `post_transform`.
enum class PostTransform { None, Softmax, Logistic, SoftmaxZero, Probit };

PostTransform post_transform_of(const NodeInfo& node);
Value transformed(Value scores, PostTransform transform);
/// A regressor with one target applies no transform but the probit.
Value transformed_targets(Value scores, PostTransform transform);
/// The scores of two classes from that of the second, which is a probability or else a margin.
Value both_classes(Value second, bool is_probability, PostTransform transform);

/// A classifier's labels as an int64 vector, which is not empty.
Tensor class_labels(const NodeInfo& node);
/// The label of each row, for [samples, 1] of indices or bools.
Value chosen_labels(const Tensor& labels, Value choices);
/// The types of a classifier's label and scores.
ElementType label_then_scores(const NodeInfo& node, size_t output);

}  // namespace burnish::lower
