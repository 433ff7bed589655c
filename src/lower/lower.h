// From an ONNX model to primitives, for inputs of known shapes, whose sizes may be open.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "base/function_ref.h"
#include "graph/graph.h"
#include "onnx/model.h"

namespace burnish::lower {

/// Supplies the values that lowering cannot go on without: a Reshape's target, an If's condition, NMS's boxes.
class ConstantEvaluator {
 public:
  virtual ~ConstantEvaluator() = default;
  /// Constants are cheap. For anything else the graph so far is run on the call's inputs; `live` then lists the values
  /// that later nodes may still read, so that none is computed twice. A constant may belong to any graph.
  virtual Tensor evaluate(Value wanted, FunctionRef<Values()> live) = 0;
  /// The same for a few integers that serve as sizes. An evaluator may leave them open, so that the graph holds for
  /// other numbers too.
  virtual Dims evaluate_sizes(Value wanted, FunctionRef<Values()> live);
};

struct Options {
  /// Names of values in the main graph; the model's outputs if there are none.
  std::vector<std::string> outputs;
  /// Asked once about each stored float tensor that is read: an initializer, or the output of a Constant node, in
  /// subgraphs too. Returns the Value of the main graph that stands for it (float32 for float16), or an absent one to
  /// leave it a constant.
  std::function<Value(const std::string& name, const Tensor& stored)> variable;
  /// Asked with the name of a BatchNormalization's running mean: whether it uses the batch's statistics.
  std::function<bool(const std::string& mean)> uses_batch_statistics;
  /// Called when the model draws random numbers. Returns an int64 scalar of the main graph that changes from run to
  /// run.
  std::function<Value()> seed;
  /// Whether Dropout nodes drop.
  bool drops = false;
};

/// What a BatchNormalization saw, for the update of its running statistics.
struct BatchStatistics {
  std::string running_mean;
  std::string running_variance;
  Value mean;
  /// Biased.
  Value variance;
  float momentum;
};

struct Result {
  /// In the types that the model declares.
  Values outputs;
  std::vector<BatchStatistics> statistics;
};

/// Everything in the model that burnish cannot run, one line for each kind; empty if it can run.
std::vector<std::string> unsupported_parts(const onnx::Model& model);

/// A model that has been checked and indexed once, so that lowering it for each new shape is quick.
class Lowerer {
 public:
  /// Throws ModelError: for all unsupported parts at once, for a malformed graph, for types that contradict each other.
  explicit Lowerer(std::shared_ptr<const onnx::Model> model);
  ~Lowerer();

  const onnx::Model& model() const;

  /// Adds the model's computation to `graph`. `inputs` have their declared types; their shapes are not checked against
  /// the declared ones. An input may stand in for an initializer that the model lists among its inputs.
  Result lower(Graph& graph, const std::map<std::string, Value>& inputs, ConstantEvaluator& evaluator,
               const Options& options = {}) const;

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace burnish::lower
