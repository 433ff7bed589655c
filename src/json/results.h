// Results as the command prints them under --json, and as Python returns them.
#pragma once

#include "burnish/train.h"
#include "json/json.h"

namespace burnish {

Json json_of(const Evaluation& scores);
Json json_of(const EpochResult& epoch);
Json json_of(const TrainResult& result);

}  // namespace burnish
