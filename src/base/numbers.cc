#include "base/numbers.h"

namespace burnish {

std::size_t size_of(DType dtype) {
  return visit_dtype(dtype, [](auto element) { return sizeof(element); });
}

std::string_view name_of(DType dtype) {
  switch (dtype) {
    case DType::UInt8: return "uint8";
    case DType::Int8: return "int8";
    case DType::UInt16: return "uint16";
    case DType::Int16: return "int16";
    case DType::UInt32: return "uint32";
    case DType::Int32: return "int32";
    case DType::UInt64: return "uint64";
    case DType::Int64: return "int64";
    case DType::Bool: return "bool";
    case DType::Float16: return "float16";
    case DType::Float64: return "float64";
    case DType::Float32: break;
  }
  return "float32";
}

void convert_elements(const void* source, DType from, void* target, DType to, std::size_t count) {
  visit_dtype(from, [&]<typename From>(From) {
    visit_dtype(to, [&]<typename To>(To) {
      const auto* in = static_cast<const From*>(source);
      auto* out = static_cast<To*>(target);
      for (std::size_t i = 0, n = count; i < n; ++i) out[i] = convert<To>(in[i]);
    });
  });
}

}  // namespace burnish
