#pragma once

#include <map>
#include <memory>
#include <unordered_map>

#include "api/boundary.h"
#include "burnish/session.h"
#include "burnish/string_codes.h"
#include "python/binding.h"

namespace burnish::python {

/// Between Python's strings and dictionaries and the tensors that stand for them in one model. It needs the GIL.
class Translator {
 public:
  /// A call's inputs, and the strings among them, which an output may pass on.
  struct Feeds {
    TensorMap tensors;
    std::vector<std::pair<Tensor, nb::list>> strings;
  };

  Translator(const Model& model, Boundary boundary);

  Feeds read_feeds(nb::handle input_feed) const;
  /// No `names` stand for all outputs.
  nb::list results(const std::vector<Tensor>& outputs, const std::vector<std::string>& names, const Feeds& feeds);
  /// As ONNX spells it, such as "tensor(string)"; "" for a tensor of numbers.
  std::string type_of(const std::string& name, bool is_output) const;

 private:
  struct Map {
    onnx::MapLayout layout;
    /// Of the columns.
    std::vector<nb::object> keys;
    /// Every key with the value 0, in ascending order, as ONNX Runtime has them.
    nb::dict zeros;
  };

  Tensor read_strings(nb::handle value, const std::string& name, Feeds& feeds) const;
  static Tensor read_map(nb::handle value, const std::string& name, const Map& map);
  nb::object string_array(const Tensor& codes, const Feeds& feeds);
  static nb::object dictionaries(const Tensor& rows, const Map& map);

  std::set<std::string> strings_;
  std::map<std::string, Map> maps_;
  std::vector<std::string> output_names_;
  StringCodes codes_;
  /// The model's strings that have been given out so far.
  std::unordered_map<int64_t, nb::object> objects_;
  nb::object new_array_;
  nb::object object_type_;
};

/// A session as Python holds it.
struct OpenSession : Session {
  explicit OpenSession(Session session);

  /// Null if all inputs and outputs are numbers.
  std::shared_ptr<Translator> translator;
};

}  // namespace burnish::python
