// Python's values as C++'s, with an Error for each that does not fit.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "data/formats/labels.h"
#include "python/binding.h"

namespace burnish::python {
namespace {

template <typename T>
void read_as(nb::handle value, std::string_view name, std::string_view expected, T& result) {
  if (!nb::try_cast(value, result)) refuse(name, expected, value);
}

template <typename T>
void read_integer(nb::handle value, std::string_view name, T& result) {
  const nb::object index = nb::steal(PyNumber_Index(value.ptr()));
  if (!index.is_valid()) {
    PyErr_Clear();
    refuse(name, "an integer", value);
  }
  using Limits = std::numeric_limits<T>;
  read_as(index, name, fmt::format("from {} to {}", Limits::min(), Limits::max()), result);
}

template <typename Names>
std::string quoted_list(const Names& names) {
  return fmt::format("'{}'", fmt::join(names, "', '"));
}

template <typename Names>
int read_choice(nb::handle value, std::string_view name, const Names& choices) {
  std::string text;
  const auto found = nb::try_cast(value, text) ? std::ranges::find(choices, text) : choices.end();
  if (found == choices.end()) refuse(name, "one of " + quoted_list(choices), value);
  return found - choices.begin();
}

struct KeywordReader {
  template <typename T>
  void operator()(T* field) const {
    read(value, name, *field);
  }
  /// A name may be that of a file.
  void operator()(std::optional<std::string>* field) const {
    *field = is_path(value) ? read<std::filesystem::path>(value, name).native() : read<std::string>(value, name);
  }
  /// A column may also be given by its number.
  void operator()(options::Names* field) const {
    if (!name.ends_with("_column")) return read(value, name, *field);
    for (const nb::handle item : items_of(as_list(), name)) {
      const bool is_number = PyIndex_Check(item.ptr()) != 0;
      field->push_back(is_number ? std::to_string(read<std::int64_t>(item, name)) : read<std::string>(item, name));
    }
  }
  void operator()(std::vector<double>* field) const { read(as_list(), name, *field); }
  void operator()(std::optional<options::ImageSize>* field) const {
    const auto sizes = read<Shape>(as_list(), name);
    if (sizes.size() > 2) refuse(name, "(height, width)", value);
    if (!sizes.empty()) *field = {sizes.front(), sizes.back()};
  }
  void operator()(options::PerWeight* field) const {
    for (const auto& [glob, given] : read<std::vector<std::pair<std::string, nb::object>>>(value, name)) {
      const auto values = read<std::vector<std::pair<std::string, double>>>(given, name + "'s values");
      field->push_back({glob, {values.begin(), values.end()}});
    }
  }
  void operator()(const options::Enumerated& field) const { field.set(read_choice(value, name, row.choices)); }

  /// A lone number is a list of one.
  nb::object as_list() const { return nb::isinstance<nb::iterable>(value) ? value : nb::make_tuple(value); }

  const options::Row& row;
  const std::string& name;
  const nb::object& value;
};

}  // namespace

bool is_path(nb::handle value) { return nb::isinstance<nb::str>(value) || nb::hasattr(value, "__fspath__"); }

void refuse(std::string_view name, std::string_view expected, nb::handle value) {
  const nb::object shown = nb::module_::import_("reprlib").attr("repr")(value);
  throw Error(fmt::format("{} must be {}, not {}", name, expected, nb::cast<std::string>(shown)));
}

void read(nb::handle value, std::string_view name, bool& result) {
  if (!PyNumber_Check(value.ptr()) || PySequence_Check(value.ptr())) refuse(name, "True or False", value);
  result = PyObject_IsTrue(value.ptr()) == 1;
}

void read(nb::handle value, std::string_view name, int& result) { read_integer(value, name, result); }
void read(nb::handle value, std::string_view name, std::int64_t& result) { read_integer(value, name, result); }
void read(nb::handle value, std::string_view name, std::uint64_t& result) { read_integer(value, name, result); }
void read(nb::handle value, std::string_view name, float& result) { read_as(value, name, "a number", result); }
void read(nb::handle value, std::string_view name, double& result) { read_as(value, name, "a number", result); }
void read(nb::handle value, std::string_view name, std::string& result) { read_as(value, name, "a string", result); }

void read(nb::handle value, std::string_view name, std::filesystem::path& result) {
  PyObject* encoded = nullptr;
  if (!is_path(value) || PyUnicode_FSConverter(value.ptr(), &encoded) == 0) {
    PyErr_Clear();
    refuse(name, "a path", value);
  }
  result = nb::steal<nb::bytes>(encoded).c_str();
}

nb::list items_of(nb::handle value, std::string_view name) {
  if (is_path(value)) return nb::list(nb::make_tuple(value));
  if (!nb::isinstance<nb::iterable>(value)) refuse(name, "a list", value);
  return nb::list(value);
}

nb::list pairs_of(nb::handle value, std::string_view name) {
  return nb::hasattr(value, "items") ? nb::list(value.attr("items")()) : items_of(value, name);
}

Keywords::Keywords(nb::handle keywords) {
  if (!nb::hasattr(keywords, "keys")) refuse("settings", "a dictionary", keywords);
  left_.update(keywords);
}

nb::object Keywords::take(const char* name) {
  if (std::ranges::count(known_, name) == 0) known_.emplace_back(name);
  return left_.attr("pop")(name, nb::none());
}

void Keywords::take(const options::Table& table) {
  for (const options::Row& row : table.rows) {
    const std::string name = row.keyword();
    if (const nb::object value = take(name.c_str()); !value.is_none())
      std::visit(KeywordReader{row, name, value}, row.field);
  }
}

std::optional<int> Keywords::take_choice(const char* name, std::initializer_list<std::string_view> choices) {
  const nb::object value = take(name);
  return value.is_none() ? std::nullopt : std::optional(read_choice(value, name, choices));
}

void Keywords::finish() const {
  if (left_.size() == 0) return;
  const auto name = nb::cast<std::string>(nb::str(nb::object(nb::list(left_)[0])));
  throw Error(fmt::format("there is no option '{}'; use one of {}", name, quoted_list(known_)));
}

void take_labels(Keywords& keywords, std::vector<std::string>& result) {
  const nb::object value = keywords.take("labels");
  if (value.is_none()) return;
  result = is_path(value) ? data::read_labels(read<std::filesystem::path>(value, "labels"))
                          : read<std::vector<std::string>>(value, "labels");
}

Model load_model(nb::handle source) {
  if (is_path(source)) {
    const auto path = read<std::filesystem::path>(source, "model");
    return unlocked([&] { return Model::load(path); });
  }
  if (!PyObject_CheckBuffer(source.ptr())) {
    refuse("model", "a path, or the bytes that a ModelProto's SerializeToString() gives", source.type());
  }
  const nb::bytes bytes(source);
  const std::string_view view(bytes.c_str(), bytes.size());
  return unlocked([&] { return Model::from_bytes(view); });
}

nb::object save_model(const Model& model, nb::handle path) {
  if (path.is_none()) {
    const std::string bytes = unlocked([&] { return model.to_bytes(); });
    return nb::bytes(bytes.data(), bytes.size());
  }
  const auto file = read<std::filesystem::path>(path, "path");
  run_unlocked([&] { model.save(file); });
  return nb::none();
}

}  // namespace burnish::python
