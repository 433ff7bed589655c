#include "python/translator.h"

#include <algorithm>
#include <bit>

#include "base/error.h"

namespace burnish::python {
namespace {

nb::object owned(PyObject* object) {
  if (object == nullptr) throw nb::python_error();
  return nb::steal(object);
}

}  // namespace

OpenSession::OpenSession(Session session) : Session(std::move(session)) {
  Boundary boundary(model());
  if (!boundary.strings.empty() || !boundary.maps.empty())
    translator = std::make_shared<Translator>(model(), std::move(boundary));
}

Translator::Translator(const Model& model, Boundary boundary) : strings_(std::move(boundary.strings)), codes_(model) {
  const nb::module_ numpy = nb::module_::import_("numpy");
  new_array_ = numpy.attr("empty");
  object_type_ = numpy.attr("dtype")("O");
  for (const TensorInfo& output : model.outputs()) output_names_.push_back(output.name);
  for (auto& [name, layout] : boundary.maps) {
    Map& map = maps_[name];
    map.layout = std::move(layout);
    nb::list sorted;
    for (const std::string& key : map.layout.keys.names) {
      map.keys.push_back(map.layout.keys.are_strings ? nb::cast(key) : nb::cast(std::stoll(key)));
      sorted.append(map.keys.back());
    }
    sorted.sort();
    for (const nb::handle key : sorted) map.zeros[key] = 0.0;
  }
}

std::string Translator::type_of(const std::string& name, bool is_output) const {
  const auto map = maps_.find(name);
  if (map == maps_.end()) return strings_.contains(name) ? "tensor(string)" : "";
  const auto& [keys, dtype] = map->second.layout;
  const std::string type = fmt::format("map({},tensor({}))", keys.are_strings ? "string" : "int64",
                                       dtype == DType::Float32   ? "float"
                                       : dtype == DType::Float64 ? "double"
                                                                 : "int64");
  return is_output ? "seq(" + type + ")" : type;
}

Translator::Feeds Translator::read_feeds(nb::handle input_feed) const {
  Feeds feeds;
  const auto add = [&](nb::handle key, nb::handle value) {
    const auto name = read<std::string>(key, "an array's name");
    const auto map = maps_.find(name);
    feeds.tensors[name] = map != maps_.end()        ? read_map(value, name, map->second)
                          : strings_.contains(name) ? read_strings(value, name, feeds)
                                                    : read<Tensor>(value, '"' + name + '"');
  };
  if (PyDict_CheckExact(input_feed.ptr())) {
    for (const auto [key, value] : nb::borrow<nb::dict>(input_feed)) add(key, value);
    return feeds;
  }
  if (!nb::hasattr(input_feed, "keys")) refuse("input_feed", "a dictionary of arrays by name", input_feed.type());
  for (const nb::handle key : input_feed.attr("keys")()) add(key, input_feed[key]);
  return feeds;
}

Tensor Translator::read_strings(nb::handle value, const std::string& name, Feeds& feeds) const {
  const nb::object found = nb::module_::import_("burnish._arrays").attr("listed_strings")(value, name);
  const auto objects = nb::cast<nb::list>(found[1]);
  const Tensor codes = codes_.encode(read<std::vector<std::string>>(objects, '"' + name + '"'));
  feeds.strings.emplace_back(codes, objects);
  return codes.reshaped(nb::cast<Shape>(found[0]));
}

Tensor Translator::read_map(nb::handle value, const std::string& name, const Map& map) {
  const std::string what = '"' + name + '"';
  if (!nb::isinstance<nb::dict>(value)) refuse(what, "a dictionary", value.type());
  const auto given = nb::borrow<nb::dict>(value);
  const bool has_string_keys = map.layout.keys.are_strings;
  for (const auto [key, number] : given) {
    if (has_string_keys ? nb::isinstance<nb::str>(key) : PyIndex_Check(key.ptr()) != 0) continue;
    refuse("each key of " + what, has_string_keys ? "a string" : "an integer", key);
  }
  std::vector<nb::object> own_keys;
  if (map.keys.empty()) {
    nb::list sorted = given.keys();
    sorted.sort();
    for (const nb::handle key : sorted) own_keys.push_back(nb::borrow(key));
  }
  const std::vector<nb::object>& keys = map.keys.empty() ? own_keys : map.keys;
  const bool has_integers = map.layout.dtype == DType::Int64;
  Tensor row(has_integers ? DType::Int64 : DType::Float64, {1, std::ssize(keys)});
  const std::string each = "each value of " + what;
  for (size_t column = 0; column < keys.size(); ++column) {
    if (!given.contains(keys[column])) continue;
    const nb::object number = given[keys[column]];
    has_integers ? read(number, each, row.values<int64_t>()[column]) : read(number, each, row.values<double>()[column]);
  }
  return row.as(map.layout.dtype);
}

nb::list Translator::results(const std::vector<Tensor>& outputs, const std::vector<std::string>& names,
                             const Feeds& feeds) {
  nb::list results;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const std::string& name = names.empty() ? output_names_[i] : names[i];
    const auto map = maps_.find(name);
    results.append(map != maps_.end()        ? dictionaries(outputs[i], map->second)
                   : strings_.contains(name) ? string_array(outputs[i], feeds)
                                             : to_numpy(outputs[i]));
  }
  return results;
}

nb::object Translator::string_array(const Tensor& codes, const Feeds& feeds) {
  std::unordered_map<int64_t, nb::object> fed;
  const auto object_of = [&](int64_t code) -> nb::object {
    if (const auto known = objects_.find(code); known != objects_.end()) return known->second;
    for (size_t i = fed.empty() ? 0 : feeds.strings.size(); i < feeds.strings.size(); ++i) {
      const auto& [fed_codes, objects] = feeds.strings[i];
      for (size_t j = 0; j < objects.size(); ++j) fed.try_emplace(fed_codes.values<int64_t>()[j], objects[j]);
    }
    if (const auto passed = fed.find(code); passed != fed.end()) return passed->second;
    const nb::object text = nb::cast(codes_.decode(Tensor({1}, std::vector{code}))[0]);
    return objects_.try_emplace(code, text).first->second;
  };
  const nb::object array = new_array_(codes.shape(), object_type_);
  // An array of objects lends its pointers, which start as references to None.
  Py_buffer buffer;
  if (PyObject_GetBuffer(array.ptr(), &buffer, PyBUF_RECORDS) != 0) throw nb::python_error();
  auto** element = static_cast<PyObject**>(buffer.buf);
  PyBuffer_Release(&buffer);
  for (const int64_t code : codes.values<int64_t>()) {
    PyObject* text = object_of(code).release().ptr();
    nb::handle(std::exchange(*element++, text)).dec_ref();
  }
  return array;
}

/// Copying a dictionary takes no hashing, and a forest's probabilities are mostly 0.
nb::object Translator::dictionaries(const Tensor& rows, const Map& map) {
  const bool has_repeats = map.zeros.size() < map.keys.size();
  const float* value = rows.values<float>().data();
  const nb::object list = owned(PyList_New(rows.shape()[0]));
  for (int64_t row = 0; row < rows.shape()[0]; ++row) {
    PyObject* dictionary = owned(PyDict_Copy(map.zeros.ptr())).release().ptr();
    PyList_SetItem(list.ptr(), row, dictionary);
    for (const nb::object& key : map.keys) {
      const float number = *value++;
      if (std::bit_cast<uint32_t>(number) == 0 && !has_repeats) continue;
      if (PyDict_SetItem(dictionary, key.ptr(), owned(PyFloat_FromDouble(number)).ptr()) != 0) throw nb::python_error();
    }
  }
  return list;
}

}  // namespace burnish::python
