#pragma once

#include <cstdint>
#include <string>
#include <unordered_map>
#include <vector>

#include "burnish/model.h"
#include "burnish/tensor.h"

namespace burnish {

/// A model's inputs and outputs of strings are int64 tensors of codes, which this translates. Safe from many threads.
class StringCodes {
 public:
  explicit StringCodes(const Model& model);

  /// A vector with a code for each of the strings, which the model need not know.
  Tensor encode(const std::vector<std::string>& strings) const;
  /// In row-major order. Throws Error for a string that is not in the model, since only an input had it.
  std::vector<std::string> decode(const Tensor& codes) const;

 private:
  std::unordered_map<std::int64_t, std::string> strings_;
};

}  // namespace burnish
