#include "train/prepare_model.h"

#include <algorithm>

#include "base/error.h"
#include "edit/convert/unfuse.h"
#include "edit/heads/head.h"
#include "edit/metadata/training_record.h"
#include "edit/nodes.h"
#include "edit/scope.h"
#include "edit/storage.h"
#include "edit/weights/weights.h"
#include "train/checkpoint/checkpoint.h"
#include "train/losses/names.h"

namespace burnish::training {
namespace {

/// The tensor that is stored under a name, or that a Cast of a stored one gives. Absent if there is none.
Tensor stored_or_cast(const edit::Scope& scope, const std::string& name) {
  if (const onnx::StoredTensor* stored = scope.stored(name)) return stored->data;
  const onnx::Node* cast = scope.producer(name);
  if (cast == nullptr || !edit::is(*cast, "Cast")) return {};
  const onnx::StoredTensor* source = scope.stored(edit::input_of(*cast, 0));
  const auto dtype = onnx::to_dtype(static_cast<onnx::ElementType>(edit::integer_attribute(*cast, "to", 0)));
  return source != nullptr && dtype ? source->data.as(*dtype) : Tensor();
}

/// Some exporters store equal tensors once and name them from every node, so that an initial variance of ones is also a
/// scale. Each batch norm must have statistics that it alone reads, or updating them would change something else.
void give_batch_norms_own_statistics(onnx::Model& model) {
  edit::for_each_scope(model, [](edit::Scope& scope) {
    for (onnx::Node& node : scope.graph().nodes) {
      if (!edit::is(node, "BatchNormalization")) continue;
      for (const auto& [slot, suffix] : {std::pair(3, ".running_mean"), {4, ".running_var"}}) {
        const std::string& name = edit::input_of(node, slot);
        if (scope.is_private(name)) continue;
        if (const Tensor tensor = stored_or_cast(scope, name))
          scope.set_operand(node, slot, tensor, node.outputs[0] + suffix);
      }
    }
  });
  edit::finalize(model);
}

}  // namespace

onnx::Model prepare_model(onnx::Model model, const TrainerOptions& options) {
  strip_checkpoint(model);
  edit::unfuse_layers(model);
  edit::untie_weights(model);
  give_batch_norms_own_statistics(model);
  const auto named = std::ssize(options.labels);
  require(options.classes >= 0, "classes is {}; give a count of at least 1, or the names", options.classes);
  require(options.classes == 0 || named == 0 || options.classes == named,
          "classes is {}, but there are {} labels; give one of the two", options.classes, named);
  if (const int64_t classes = std::max(options.classes, named); classes > 0) {
    edit::replace_head(model, {classes, options.labels, options.seed}, options.output);
  }
  edit::write_training_record(model, {"", built_in_name(options.loss), options.output, options.class_axis});
  return model;
}

}  // namespace burnish::training
