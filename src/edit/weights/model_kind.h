// What a model's graph and weights say about how it learns best.
#pragma once

#include "onnx/model.h"

namespace burnish::edit {

enum class Statistics { None, Untrained, Trained };

struct ModelKind {
  /// It has attention, or normalizes each sample's layers as transformers do.
  bool is_transformer = false;
  bool is_recurrent = false;
  /// Its weights are as a framework initializes them.
  bool is_untrained = false;
  /// Of its batch norms.
  Statistics statistics = Statistics::None;
};

ModelKind find_model_kind(const onnx::Model& model);

}  // namespace burnish::edit
