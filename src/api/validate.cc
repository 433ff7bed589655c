#include "private_api/validate.h"

#include "train/optimizer_spec.h"

namespace burnish {

void validate(const Optimizer& optimizer) { training::check_ranges(training::to_spec(optimizer)); }

}  // namespace burnish
