// In a graph a string is an int64, its code. That is a hash, so it is the same in every model and after every edit.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "onnx/model.h"

namespace burnish::onnx {

/// Below 2^53, so that a double holds it. That of "" is 0.
int64_t string_code(std::string_view text);
/// An int64 vector.
Tensor string_codes(const std::vector<std::string>& strings);

/// The elements of a tensor of strings. Throws ModelError if they do not fit its shape.
std::vector<std::string> strings_of(const StoredTensor& tensor);
/// Makes it a vector of these strings.
void set_strings(StoredTensor& tensor, const std::vector<std::string>& strings);

}  // namespace burnish::onnx
