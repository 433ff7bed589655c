#pragma once

#include "burnish/trainer.h"
#include "onnx/model.h"

namespace burnish::training {

/// The model that training starts from: no longer a checkpoint, its weights untied, and with the head that is asked
/// for.
onnx::Model prepare_model(onnx::Model model, const TrainerOptions& options);

}  // namespace burnish::training
