// NumPy's arrays as tensors and back, without copies.

#include <nanobind/ndarray.h>

#include <algorithm>

#include "python/binding.h"

namespace burnish::python {
namespace {

using DenseArray = nb::ndarray<nb::ro, nb::c_contig, nb::device::cpu>;
using Code = nb::dlpack::dtype_code;

constexpr std::pair<DType, Code> kCodes[] = {
    {DType::Float32, Code::Float}, {DType::Float64, Code::Float}, {DType::Float16, Code::Float},
    {DType::Int64, Code::Int},     {DType::Int32, Code::Int},     {DType::Int16, Code::Int},
    {DType::Int8, Code::Int},      {DType::UInt64, Code::UInt},   {DType::UInt32, Code::UInt},
    {DType::UInt16, Code::UInt},   {DType::UInt8, Code::UInt},    {DType::Bool, Code::Bool}};

nb::dlpack::dtype dlpack_type(DType dtype) {
  const Code code = std::ranges::find(kCodes, dtype, &std::pair<DType, Code>::first)->second;
  return {static_cast<uint8_t>(code), static_cast<uint8_t>(8 * size_of(dtype)), 1};
}

/// A tensor over the array's own memory, or none if its type or layout is not a tensor's.
Tensor view_of(nb::handle value) {
  DenseArray array;
  if (!nb::try_cast(value, array, /*convert=*/false)) return {};
  void* const data = const_cast<void*>(array.data());
  for (const auto& [dtype, code] : kCodes) {
    if (array.dtype() != dlpack_type(dtype) || reinterpret_cast<uintptr_t>(data) % size_of(dtype) != 0) continue;
    return {dtype, Shape(array.shape_ptr(), array.shape_ptr() + array.ndim()), {data, [array](void*) {}}};
  }
  return {};
}

}  // namespace

void read(nb::handle value, std::string_view name, Tensor& result) {
  if ((result = view_of(value))) return;
  result = view_of(nb::module_::import_("burnish._arrays").attr("dense")(value, std::string(name)));
}

void read(nb::handle value, std::string_view name, TensorMap& result) {
  // The usual call, which small models make every few microseconds.
  if (PyDict_CheckExact(value.ptr())) {
    for (const auto [key, item] : nb::borrow<nb::dict>(value)) {
      const auto text = read<std::string>(key, "an array's name");
      Tensor& tensor = result[text] = view_of(item);
      if (!tensor) read(item, '"' + text + '"', tensor);
    }
    return;
  }
  if (!nb::hasattr(value, "keys")) refuse(name, "a dictionary of arrays by name", value.type());
  for (const nb::handle key : value.attr("keys")()) {
    const auto text = read<std::string>(key, "an array's name");
    read(value[key], '"' + text + '"', result[text]);
  }
}

nb::object to_numpy(const Tensor& tensor) {
  auto* const kept = new Tensor(tensor);
  const nb::capsule owner(kept, [](void* pointer) noexcept { delete static_cast<Tensor*>(pointer); });
  const std::vector<size_t> shape(tensor.shape().begin(), tensor.shape().end());
  return nb::ndarray<nb::numpy>(kept->data(), shape.size(), shape.data(), owner, nullptr, dlpack_type(tensor.dtype()))
      .cast();
}

nb::dict to_numpy(const TensorMap& tensors) {
  nb::dict arrays;
  for (const auto& [name, tensor] : tensors) arrays[nb::cast(name)] = to_numpy(tensor);
  return arrays;
}

}  // namespace burnish::python
