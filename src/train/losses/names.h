#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <variant>

#include "burnish/trainer.h"

namespace burnish {

/// As --loss spells it.
std::string_view name_of(Loss loss);
/// For a model's record: "" for a loss model.
std::string built_in_name(const std::variant<Loss, Model>& loss);
std::optional<Loss> built_in_loss(std::string_view name);
/// For messages.
std::string built_in_loss_names();
/// By its name, or by the path of a model.
std::variant<Loss, Model> find_loss(const std::string& name);

}  // namespace burnish
