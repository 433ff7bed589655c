#include "data/string_arrays.h"

#include "api/boundary.h"
#include "burnish/string_codes.h"

namespace burnish::data {

StringReaders string_input_readers(const Model& model) {
  const Boundary boundary(model);
  std::shared_ptr<const StringCodes> codes;
  StringReaders readers;
  for (const TensorInfo& input : model.inputs()) {
    if (!boundary.strings.contains(input.name)) continue;
    if (codes == nullptr) codes = std::make_shared<StringCodes>(model);
    readers[input.name] = {[codes](const std::vector<std::string>& strings) { return codes->encode(strings); }, true};
  }
  return readers;
}

}  // namespace burnish::data
