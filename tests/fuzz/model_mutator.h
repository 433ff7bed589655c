// Changes to a model's parts. Most changes to its bytes would get no further than the parser.
#pragma once

#include <span>

#include "base/function_ref.h"
#include "onnx/model.h"

namespace burnish::fuzz {

/// Changes the model in the first `size` bytes of `room`, lets `finish` have the last word, and returns the new size.
size_t mutate_model(std::span<uint8_t> room, size_t size, unsigned seed, FunctionRef<void(onnx::Model&)> finish);

/// Feeds the first model's output to the second, or gives it the second's attributes. Returns the size, or 0.
size_t cross_models(std::span<const uint8_t> first, std::span<const uint8_t> second, std::span<uint8_t> room,
                    unsigned seed);

}  // namespace burnish::fuzz
