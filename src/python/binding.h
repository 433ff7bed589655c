// What the parts of burnish._core share. The package in python/burnish gives them signatures and documentation.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>

#include <atomic>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "burnish/compute.h"
#include "burnish/error.h"
#include "burnish/model.h"
#include "burnish/optimizer.h"
#include "burnish/predict.h"
#include "burnish/schedule.h"
#include "burnish/tensor.h"
#include "options/rows.h"

namespace nanobind::detail {

/// Names in models and folders need not be valid UTF-8; they travel as Python's own file names do.
template <>
struct type_caster<std::string> {
  NB_TYPE_CASTER(std::string, const_name("str"))

  bool from_python(handle source, uint32_t, cleanup_list*) noexcept {
    const bytes encoded = steal<bytes>(PyUnicode_AsEncodedString(source.ptr(), "utf-8", "surrogateescape"));
    if (!encoded.is_valid()) return PyErr_Clear(), false;
    value.assign(encoded.c_str(), encoded.size());
    return true;
  }
  static handle from_cpp(const std::string& text, rv_policy, cleanup_list*) noexcept {
    return PyUnicode_DecodeUTF8(text.data(), text.size(), "surrogateescape");
  }
};

}  // namespace nanobind::detail

namespace burnish::python {

namespace nb = nanobind;

/// Does `work` without the GIL. Python's signal handlers still run, and what they raise stops the work.
void run_unlocked(const std::function<void()>& work);

template <typename Work>
auto unlocked(const Work& work) {
  std::optional<decltype(work())> result;
  run_unlocked([&] { result.emplace(work()); });
  return std::move(*result);
}

/// Any thread may set it, to stop the work that watches it.
struct StopFlag {
  std::atomic<bool> is_set = false;
};

/// While one exists, `poll_interrupt` on this thread throws if the flag is set.
class StopScope {
 public:
  explicit StopScope(const StopFlag& flag);
  ~StopScope();
  StopScope(const StopScope&) = delete;
  StopScope& operator=(const StopScope&) = delete;

 private:
  const StopFlag* outer_;
};

/// Throws "`name` must be `expected`, not `value`".
[[noreturn]] void refuse(std::string_view name, std::string_view expected, nb::handle value);

/// Each `read` converts the argument `name`, or throws an Error that names it.
void read(nb::handle value, std::string_view name, bool& result);
void read(nb::handle value, std::string_view name, int& result);
void read(nb::handle value, std::string_view name, std::int64_t& result);
void read(nb::handle value, std::string_view name, std::uint64_t& result);
void read(nb::handle value, std::string_view name, float& result);
void read(nb::handle value, std::string_view name, double& result);
void read(nb::handle value, std::string_view name, std::string& result);
void read(nb::handle value, std::string_view name, std::filesystem::path& result);
/// Shares the array's memory where its layout allows.
void read(nb::handle value, std::string_view name, Tensor& result);
void read(nb::handle value, std::string_view name, TensorMap& result);
/// A path, arrays by name, or a function that returns (feeds, target), and None after an epoch.
void read(nb::handle value, std::string_view name, Data& result);
/// A number, or a burnish.Const.
void read(nb::handle value, std::string_view name, std::optional<Setting>& result);

bool is_path(nb::handle value);
/// The items of any iterable; a lone string or path counts as one item.
nb::list items_of(nb::handle value, std::string_view name);

/// The (key, value) tuples of a mapping; or the items of another iterable, which should be such pairs.
nb::list pairs_of(nb::handle value, std::string_view name);

template <typename T>
T read(nb::handle value, std::string_view name);

template <typename First, typename Second>
void read(nb::handle value, std::string_view name, std::pair<First, Second>& result) {
  const nb::list items = items_of(value, name);
  if (items.size() != 2) refuse(name, "a pair", value);
  result = {read<First>(items[0], name), read<Second>(items[1], name)};
}

inline void read(nb::handle value, std::string_view, nb::object& result) { result = nb::borrow(value); }

template <typename First, typename Second>
void read(nb::handle value, std::string_view name, std::vector<std::pair<First, Second>>& result) {
  result.clear();
  for (const nb::handle pair : pairs_of(value, name)) {
    read(pair, "each of " + std::string(name), result.emplace_back());
  }
}

template <typename T>
void read(nb::handle value, std::string_view name, std::vector<T>& result) {
  result.clear();
  for (const nb::handle item : items_of(value, name)) result.push_back(read<T>(item, "each of " + std::string(name)));
}

template <typename T>
void read(nb::handle value, std::string_view name, std::optional<T>& result) {
  result = read<T>(value, name);
}

template <typename T>
T read(nb::handle value, std::string_view name) {
  T result{};
  read(value, name, result);
  return result;
}

/// Keyword arguments. One that is missing or None leaves the C++ API's default.
class Keywords {
 public:
  explicit Keywords(nb::handle keywords);

  /// Removes the argument and returns it, or None.
  nb::object take(const char* name);

  template <typename T>
  void take(const char* name, T& result) {
    if (const nb::object value = take(name); !value.is_none()) read(value, name, result);
  }

  /// An argument that names one of `choices`, whose order is the enumeration's.
  template <typename Enum>
  void choose(const char* name, Enum& result, std::initializer_list<std::string_view> choices) {
    if (const std::optional<int> index = take_choice(name, choices)) result = static_cast<Enum>(*index);
  }

  template <typename Enum>
  void choose(const char* name, std::optional<Enum>& result, std::initializer_list<std::string_view> choices) {
    if (const std::optional<int> index = take_choice(name, choices)) result = static_cast<Enum>(*index);
  }

  /// Takes a keyword for each row.
  void take(const options::Table& table);
  void take(ComputeOptions& result) { take(options::table_of(result)); }
  /// Throws if an argument is left.
  void finish() const;

 private:
  std::optional<int> take_choice(const char* name, std::initializer_list<std::string_view> choices);

  nb::dict left_;
  std::vector<std::string> known_;
};

/// Loads from a path or from bytes.
Model load_model(nb::handle source);
/// Saves to `path` and returns None, or returns the bytes if that is None.
nb::object save_model(const Model& model, nb::handle path);

/// The array takes over the tensor's memory.
nb::object to_numpy(const Tensor& tensor);
nb::dict to_numpy(const TensorMap& tensors);

/// Takes labels: names, or the path of a file that lists them.
void take_labels(Keywords& keywords, std::vector<std::string>& result);
/// These take the classes of python/burnish/_optimizers.py and _schedules.py.
Optimizer read_optimizer(nb::handle value);
Schedule read_schedule(nb::handle value);

/// Marks an argument that may be anything, None included.
inline constexpr auto kAny = nb::arg().none();

void bind_session(nb::module_& module);
void bind_predict(nb::module_& module);
void bind_draft(nb::module_& module);
void bind_edits(nb::module_& module);
void bind_optimizers(nb::module_& module);
void bind_trainer(nb::module_& module);
void bind_recipe(nb::module_& module);
void bind_tokenizer(nb::module_& module);

}  // namespace burnish::python
