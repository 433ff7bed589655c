#include <algorithm>

#include "base/error.h"
#include "train/losses/loss.h"
#include "train/losses/names.h"

namespace burnish {
namespace {

constexpr training::BuiltInLoss kLosses[] = {
    {Loss::CrossEntropy, "cross_entropy", true, training::cross_entropy},
    {Loss::BinaryCrossEntropy, "bce", true, training::binary_cross_entropy},
    {Loss::MeanSquaredError, "mse", false, training::mean_squared_error},
    {Loss::L1, "l1", false, training::l1},
    {Loss::Detection, "detection", false, training::detection},
    {Loss::Similarity, "similarity", false, training::similarity},
};

}  // namespace

const training::BuiltInLoss& training::row_of(Loss kind) {
  return *std::ranges::find(kLosses, kind, &BuiltInLoss::kind);
}

std::string_view name_of(Loss loss) { return training::row_of(loss).name; }

std::string built_in_name(const std::variant<Loss, Model>& loss) {
  return std::holds_alternative<Loss>(loss) ? std::string(name_of(std::get<Loss>(loss))) : "";
}

std::optional<Loss> built_in_loss(std::string_view name) {
  const auto* found = std::ranges::find(kLosses, name, &training::BuiltInLoss::name);
  return found != std::end(kLosses) ? std::optional(found->kind) : std::nullopt;
}

std::string built_in_loss_names() {
  std::string names;
  for (const training::BuiltInLoss& row : kLosses) names.append(names.empty() ? "" : ", ").append(row.name);
  return names;
}

std::variant<Loss, Model> find_loss(const std::string& name) {
  if (const std::optional<Loss> loss = built_in_loss(name)) return *loss;
  std::error_code ignored;
  require(name.find('.') != name.npos || std::filesystem::exists(name, ignored),
          "there is no loss \"{}\"; give {}, or the path of an ONNX model", name, built_in_loss_names());
  return Model::load(name);
}

}  // namespace burnish
