// Which stored tensors are weights. docs/reference/training.md states the rules.
//
// Edits destroy evidence: a Constant node becomes an initializer, training moves a value. So `optimize` and
// `untie_weights` first mark each tensor with its role, and a mark outranks the rules. Marks are entries of the
// tensors' `metadata_props`, and so follow them into files.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <unordered_set>
#include <vector>

#include "onnx/model.h"

namespace burnish::edit {

/// All but the first are reasons to hold a tensor fixed.
enum class Role {
  Weight,
  /// A weight that the exporter has repeated for each sample of its batch. `untie_weights` makes one of them again.
  WeightCopies,
  PerSample,
  Constant,
  Buffer,
  Number,
  Mask,
  Statistic,
  Pattern,
  Bins,
  Decoding,
  State,
};

/// Why a tensor with this role is held fixed, for users.
std::string_view reason_for(Role role);

struct TensorRole {
  std::string name;
  Tensor tensor;
  Role role;
};

/// For each stored float tensor from which a gradient can reach an output, in the file's order. `lifted` names the
/// initializers that were Constant nodes. Throws ModelError for a malformed graph.
std::vector<TensorRole> find_roles(const onnx::Model& model, const std::unordered_set<std::string>& lifted = {});

/// Marks the tensors that `find_roles` lists.
void mark_roles(onnx::Model& model, const std::unordered_set<std::string>& lifted = {});
/// Erases the marks without which the same tensors would learn, so that most written models have none.
void drop_needless_marks(onnx::Model& model);

std::optional<Role> marked_role(const onnx::StoredTensor& tensor);
/// No role erases the mark.
void mark_role(onnx::StoredTensor& tensor, std::optional<Role> role);
/// The marks of all tensors, as text.
std::string list_marks(const onnx::Model& model);

}  // namespace burnish::edit
