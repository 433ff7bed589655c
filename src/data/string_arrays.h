#pragma once

#include "burnish/model.h"
#include "data/formats/arrays.h"

namespace burnish::data {

/// For the arrays of a model's inputs of strings, which become their codes.
StringReaders string_input_readers(const Model& model);

}  // namespace burnish::data
