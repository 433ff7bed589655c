#pragma once

#include <vector>

#include "burnish/session.h"
#include "runtime/profile.h"

namespace burnish {

struct SessionAccess {
  /// As the session's options give them.
  static int threads(const Session& session);
  /// How many calls have had to lower the model.
  static uint64_t lowerings(const Session& session);
  /// Runs once, and times each kernel.
  static std::vector<KernelProfile> profile(const Session& session, const TensorMap& feeds);
  /// The session itself, unless its model has batch norms or dropout in training mode, in which a photo's answer would
  /// depend on its batch. Then it is one for the inference model, which is made once.
  static const Session& for_inference(const Session& session);
};

}  // namespace burnish
