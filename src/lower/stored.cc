#include "lower/stored.h"

#include <cstring>

#include "base/deferred.h"
#include "base/memory.h"
#include "lower/resolved_model.h"
#include "onnx/strings.h"

namespace burnish::lower {
namespace {

const uint8_t* raw_bytes(const onnx::StoredTensor& stored, int64_t expected) {
  require<ModelError>(stored.data && stored.data.bytes() == static_cast<size_t>(expected),
                      "the bytes of tensor \"{}\" do not fit its shape; export the model again", stored.name);
  return static_cast<const uint8_t*>(stored.data.data());
}

Tensor widen_bfloat16(const onnx::StoredTensor& stored) {
  const uint8_t* bytes = raw_bytes(stored, 2 * element_count(stored.shape));
  Tensor wide = uninitialized_tensor(DType::Float32, stored.shape);
  for (float& value : wide.values<float>()) {
    value = std::bit_cast<float>(uint32_t{bytes[0]} << 16 | uint32_t{bytes[1]} << 24);
    bytes += 2;
  }
  return wide;
}

Tensor widen_nibbles(const onnx::StoredTensor& stored) {
  const uint8_t* bytes = raw_bytes(stored, ceil_div(element_count(stored.shape), 2));
  Tensor wide = uninitialized_tensor(working_type(stored.type), stored.shape);
  const int sign = stored.type == ElementType::Int4 ? 8 : 0;
  auto* values = static_cast<uint8_t*>(wide.data());
  for (int64_t i = 0; i < wide.size(); ++i) {
    const int nibble = (bytes[i / 2] >> (i % 2 * 4)) & 15;
    values[i] = static_cast<uint8_t>((nibble ^ sign) - sign);
  }
  return wide;
}

/// Widens a deferred tensor as it is read.
class WideningSource final : public ByteSource {
 public:
  explicit WideningSource(onnx::StoredTensor stored) : stored_(std::move(stored)) {}

  void read(uint64_t offset, void* target, size_t bytes) const override {
    constexpr int64_t kElementsAtOnce = 1 << 18;
    const auto width = static_cast<int64_t>(size_of(working_type(stored_.type)));
    const int64_t bits = onnx::bits_of(stored_.type), first = static_cast<int64_t>(offset) / width;
    const int64_t end = first + static_cast<int64_t>(bytes) / width;
    // An element of four bits may be the second in its byte.
    for (int64_t start = first / 2 * 2; start < end; start += kElementsAtOnce) {
      const int64_t count = std::min(kElementsAtOnce, end - start), unwanted = std::max<int64_t>(first - start, 0);
      const Tensor narrow = read_part(stored_.data, start * bits / 8, ceil_div(count * bits, 8));
      const Tensor wide = decode({.type = stored_.type, .shape = {count}, .data = narrow});
      std::memcpy(static_cast<std::byte*>(target) + (start + unwanted - first) * width,
                  static_cast<const std::byte*>(wide.data()) + unwanted * width, (count - unwanted) * width);
    }
  }

 private:
  onnx::StoredTensor stored_;
};

template <typename T>
onnx::StoredTensor listed(const std::vector<T>& values, bool is_scalar) {
  const Shape shape = is_scalar ? Shape{} : Shape{static_cast<int64_t>(values.size())};
  return {.type = onnx::to_element_type(dtype_of<T>()), .shape = shape, .data = Tensor(shape, values)};
}

onnx::StoredTensor listed(const std::vector<std::string>& strings, bool is_scalar) {
  onnx::StoredTensor tensor;
  onnx::set_strings(tensor, strings);
  if (is_scalar) tensor.shape = {};
  return tensor;
}

/// Keeps the top 8 significant bits. Subnormal numbers are rounded at the same place as in bfloat16.
Value round_to_bfloat16(Value x) {
  const Value bits = bit_cast(x, DType::UInt32);
  const auto with = [](Fn fn, Value a, double b) { return map(fn, {a, scalar_like(a, b)}); };
  const Value odd = with(Fn::And, with(Fn::ShiftRight, bits, 16), 1);
  const Value rounded = bit_cast(with(Fn::And, bits + odd + 0x7fff, 0xffff0000U), DType::Float32);
  // Bits carry no gradient, so the result is written as x plus an exact correction.
  const Value correction = rounded - bit_cast(bit_cast(x, DType::Int32), DType::Float32);
  return x + select(equal(correction, correction), correction, 0.0);
}

}  // namespace

bool is_supported(ElementType type) {
  return onnx::to_dtype(type) || type == ElementType::BFloat16 || type == ElementType::Int4 ||
         type == ElementType::UInt4 || type == ElementType::String;
}

DType working_type(ElementType type) {
  if (type == ElementType::String) return DType::Int64;
  if (type == ElementType::Float16 || type == ElementType::BFloat16) return DType::Float32;
  if (type == ElementType::Int4) return DType::Int8;
  if (type == ElementType::UInt4) return DType::UInt8;
  const std::optional<DType> dtype = onnx::to_dtype(type);
  if (!dtype) fail("the type {} is not supported", onnx::name_of(type));
  return *dtype;
}

Value cast_to(Value x, ElementType type) {
  switch (type) {
    case ElementType::Float16: return cast(cast(x, DType::Float16), DType::Float32);
    case ElementType::BFloat16: return round_to_bfloat16(cast(x, DType::Float32));
    case ElementType::Int4:
    case ElementType::UInt4: {
      const Value whole = cast(is_float(x.dtype()) ? map(Fn::Round, {x}) : x, DType::Int32);
      const double sign = type == ElementType::Int4 ? 8 : 0;
      return cast(map(Fn::And, {whole + sign, scalar_like(whole, 15)}) - sign, working_type(type));
    }
    default: return cast(x, working_type(type));
  }
}

Tensor decode(const onnx::StoredTensor& stored) {
  if (stored.type == ElementType::String) return onnx::string_codes(onnx::strings_of(stored)).reshaped(stored.shape);
  if (is_deferred(stored.data) && is_supported(stored.type) && !onnx::to_dtype(stored.type)) {
    return deferred_tensor(working_type(stored.type), stored.shape, std::make_unique<WideningSource>(stored));
  }
  if (stored.type == ElementType::BFloat16) return widen_bfloat16(stored);
  if (stored.type == ElementType::Int4 || stored.type == ElementType::UInt4) return widen_nibbles(stored);
  return is_supported(stored.type) ? stored.data : Tensor();
}

onnx::StoredTensor constant_value(const NodeInfo& node) {
  require(node.call().attributes.size() == 1, "it must have one attribute");
  if (node.has("value")) return node.tensor("value");
  if (node.has("value_float")) return listed(node.reals("value_float"), true);
  if (node.has("value_floats")) return listed(node.reals("value_floats"), false);
  if (node.has("value_int")) return listed(node.integers("value_int"), true);
  if (node.has("value_ints")) return listed(node.integers("value_ints"), false);
  if (node.has("value_string")) return listed({node.text("value_string", "")}, true);
  if (node.has("value_strings")) return listed(node.texts("value_strings"), false);
  require(node.has("sparse_value"), "it has no value");
  return node.tensor("sparse_value");
}

}  // namespace burnish::lower
