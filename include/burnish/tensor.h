#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

namespace burnish {

/// Element types, numbered as ONNX numbers them.
enum class DType {
  Float32 = 1,
  UInt8 = 2,
  Int8 = 3,
  UInt16 = 4,
  Int16 = 5,
  Int32 = 6,
  Int64 = 7,
  Bool = 9,
  Float16 = 10,
  Float64 = 11,
  UInt32 = 12,
  UInt64 = 13,
};

/// The bits of an IEEE half-precision number.
struct Float16 {
  std::uint16_t bits;
};

std::size_t size_of(DType dtype);
/// NumPy's name for the type, such as "float32".
std::string_view name_of(DType dtype);

template <typename T>
constexpr DType dtype_of() {
  if constexpr (std::is_same_v<T, float>) return DType::Float32;
  if constexpr (std::is_same_v<T, double>) return DType::Float64;
  if constexpr (std::is_same_v<T, Float16>) return DType::Float16;
  if constexpr (std::is_same_v<T, bool>) return DType::Bool;
  static_assert(std::is_arithmetic_v<T> || std::is_same_v<T, Float16>, "tensors hold numbers");
  constexpr bool sign = std::is_signed_v<T>;
  if constexpr (sizeof(T) == 1) return sign ? DType::Int8 : DType::UInt8;
  if constexpr (sizeof(T) == 2) return sign ? DType::Int16 : DType::UInt16;
  if constexpr (sizeof(T) == 4) return sign ? DType::Int32 : DType::UInt32;
  return sign ? DType::Int64 : DType::UInt64;
}

using Shape = std::vector<std::int64_t>;

/// A dense row-major array. Copies share their elements; `clone` makes new ones.
class Tensor {
 public:
  /// No tensor at all: converts to false.
  Tensor() = default;
  /// A tensor of zeros. It is a template only so that `Tensor({}, integers)` means a scalar, not a type and a shape.
  template <std::same_as<DType> Type>
  Tensor(Type dtype, Shape shape) : Tensor(zeros(dtype, std::move(shape))) {}
  /// A tensor over the caller's memory, which `data` keeps alive.
  Tensor(DType dtype, Shape shape, std::shared_ptr<void> data);
  /// A copy of `values`, whose count must fit the shape.
  template <typename T>
  Tensor(Shape shape, const std::vector<T>& values) : Tensor(dtype_of<T>(), std::move(shape)) {
    expect_size(values.size());
    for (std::size_t i = 0; i < values.size(); ++i) static_cast<T*>(data())[i] = values[i];
  }

  explicit operator bool() const { return data_ != nullptr; }
  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  /// The number of elements.
  std::int64_t size() const { return size_; }
  std::size_t bytes() const { return static_cast<std::size_t>(size_) * size_of(dtype_); }
  void* data() { return data_.get(); }
  const void* data() const { return data_.get(); }

  /// The elements. Throws Error unless T is the tensor's type.
  template <typename T>
  std::span<T> values() {
    expect_dtype(dtype_of<T>());
    return {static_cast<T*>(data()), static_cast<std::size_t>(size_)};
  }
  template <typename T>
  std::span<const T> values() const {
    expect_dtype(dtype_of<T>());
    return {static_cast<const T*>(data()), static_cast<std::size_t>(size_)};
  }

  Tensor clone() const;
  /// The same elements under another shape.
  Tensor reshaped(Shape shape) const;
  /// The elements as another type; shared if the type is the same.
  Tensor as(DType dtype) const;

 private:
  static Tensor zeros(DType dtype, Shape shape);
  void expect_dtype(DType dtype) const;
  void expect_size(std::size_t count) const;

  DType dtype_ = DType::Float32;
  Shape shape_;
  std::int64_t size_ = 0;
  std::shared_ptr<void> data_;
};

/// Tensors by name: a model's inputs, its weights, or their gradients.
using TensorMap = std::map<std::string, Tensor>;

}  // namespace burnish
