#pragma once

#include <optional>
#include <string>
#include <unordered_map>
#include <unordered_set>

#include "edit/weights/exporters.h"
#include "edit/weights/roles.h"
#include "edit/weights/uses.h"

namespace burnish::edit {

inline bool can_learn(const lower::Slot& slot) { return slot.trainable && slot.stored.size() > 0; }

/// Weighs how a tensor is stored, how it is used and what it holds. Where nothing speaks against it, it is a weight.
class RoleRules {
 public:
  /// As for `find_roles`. `resolved` must come from this model, and outlive this object.
  RoleRules(const onnx::Model& model, const lower::ResolvedModel& resolved, std::unordered_set<std::string> lifted);

  /// For a slot that can learn.
  Role role_of(size_t slot) const;

 private:
  void survey_storage(const onnx::Model& model);
  void survey_batch(const onnx::Model& model);

  bool is_in_node(const std::string& name) const;
  bool is_per_sample(const Tensor& tensor, const TensorUse& use) const;
  std::optional<Role> role_by_storage(const lower::Slot& slot, const TensorUse& use) const;
  Role role_of_number(const lower::Slot& slot, const TensorUse& use) const;
  Role role_by_values(const lower::Slot& slot, const TensorUse& use) const;

  const lower::ResolvedModel& resolved_;
  Uses uses_;
  std::unordered_map<size_t, Role> designed_;
  ExportRecord record_;
  /// The tensors that the file has in Constant nodes.
  std::unordered_set<std::string> in_nodes_;
  bool is_from_pytorch_ = false;
  /// Whether skl2onnx wrote it, and named the tensors of a network in it.
  bool is_scikit_learn_network_ = false;
  /// Whether the file stores its weights as initializers, so that a Constant node is not a weight.
  bool keeps_weights_apart_ = false;
  /// Whether the file stores its constants in Constant nodes, so that an initializer is not a constant.
  bool keeps_constants_apart_ = false;
  bool has_scalar_initializers_ = false;
  /// Whether the scales that the file names as parameters have moved from their first values.
  bool is_trained_ = false;
  /// The size that the file fixes for its batch, if that is above 1, and then the ranks of its values where known.
  int64_t batch_ = 0;
  std::unordered_map<std::string, int64_t> ranks_;
};

}  // namespace burnish::edit
