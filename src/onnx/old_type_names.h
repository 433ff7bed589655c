#pragma once

#include <initializer_list>
#include <string_view>

namespace burnish::onnx {

/// How the first versions of ONNX spelled element types, in Cast and in protobuf text. In the order of their numbers.
inline const std::initializer_list<std::string_view> kOldTypeNames = {
    "UNDEFINED", "FLOAT",  "UINT8", "INT8",    "UINT16", "INT16",  "INT32",
    "INT64",     "STRING", "BOOL",  "FLOAT16", "DOUBLE", "UINT32", "UINT64"};

}  // namespace burnish::onnx
