// What the operators of com.microsoft share. ONNX Runtime's optimizers, quantizers and model builder write them.
#pragma once

#include "lower/operator.h"

namespace burnish::lower {

constexpr Domain kMicrosoftDomain{"com.microsoft", 1};

/// The standard operator of this name, for one that means the same.
inline const Operator& standard_operator(std::string_view name) { return operators().at({"", name}); }

/// x plus an optional input, which is a vector along its last axis.
Value plus_vector(const Context& node, size_t index, Value x);

/// A scale of 0 stands for 1/√size, as a missing one does.
double attention_scale(const Context& node, Value q);

struct NamedInput {
  size_t index;
  std::string_view name;
};

struct UsualValue {
  std::string_view attribute;
  int64_t value = 0;
};

/// For Traits::unsupported_form: names the first of these inputs that the node has, or else the first of these integer
/// attributes that has another value.
std::string unsupported_among(const NodeInfo& node, std::initializer_list<NamedInput> inputs,
                              std::initializer_list<UsualValue> attributes = {});

}  // namespace burnish::lower
