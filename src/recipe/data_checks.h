// What makes a validation score mean less.
#pragma once

#include "recipe/samples.h"

namespace burnish::recipe {

/// Warns of tiny and of lopsided classes of images.
void warn_of_thin_classes(const Samples& samples, const Job& job);

/// Counts, and warns of, the validation samples that are training samples too.
int64_t count_leaks(const Samples& train, const Samples& validation, const Job& job);

}  // namespace burnish::recipe
