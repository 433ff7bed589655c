// How other tools say that a model takes images: in its metadata, or in files beside it.
#pragma once

#include "onnx/config_files.h"

namespace burnish::edit {

/// Each from the metadata, else from the files. An entry that is damaged or ambiguous says nothing. The source is that
/// of the scaling, if there is one.
onnx::ImageHints image_hints(const onnx::Model& model);

}  // namespace burnish::edit
