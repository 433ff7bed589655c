// An operation becomes a LaunchList: a list of kernel launches with their arguments, and the scratch memory that they
// share.
#pragma once

#include <array>
#include <bit>
#include <string>
#include <variant>
#include <vector>

#include "opencl/kernels/layouts.h"
#include "opencl/queue.h"
#include "opencl/sources.h"

namespace burnish::opencl {

/// Elements that a kernel reads or writes, whose address may be known only when the operation runs.
struct Array {
  enum Base { Absent, Input, Output, Scratch, Fixed };

  Base base = Absent;
  size_t slot = 0;
  Buffer* buffer = nullptr;
  int64_t element_size = 4;
  /// In bytes, from the base.
  int64_t offset = 0;

  Array operator+(int64_t elements) const {
    return base == Absent ? *this : Array{base, slot, buffer, element_size, offset + elements * element_size};
  }
};

/// Stands for the last two arguments of a kernel that checks indices.
struct IndexWatch {};

/// Kernels count in 32 bits. Throws Error past that.
int narrow(int64_t count);

/// Adds a number to a table, from which a kernel reads it with `as_long(vload2(...))`.
inline void append_long(std::vector<int>& table, int64_t number) {
  for (const int word : std::bit_cast<std::array<int, 2>>(number)) table.push_back(word);
}

struct Argument {
  Argument(Array array) : value(array) {}
  Argument(IndexWatch watch) : value(watch) {}
  Argument(int64_t number) : Argument(narrow(number)) {}
  Argument(const Dim& size) : Argument(static_cast<int64_t>(size)) {}
  template <typename Plain>
  Argument(const Plain& plain) : value(std::string(reinterpret_cast<const char*>(&plain), sizeof plain)) {
    static_assert(std::is_trivially_copyable_v<Plain> && sizeof plain % 4 == 0 && !std::is_same_v<Plain, double>);
  }

  std::variant<Array, IndexWatch, std::string> value;
};

using Arguments = std::vector<Argument>;

inline ActivationArgs activation_args(const Activation& activation) {
  return {static_cast<int>(activation.kind), activation.alpha, activation.beta};
}

class LaunchList final : public Kernel {
 public:
  LaunchList(Queue& queue, const Operation& operation);

  std::string name() const override { return name_; }
  size_t scratch_bytes() const override { return scratch_bytes_; }
  void run(std::span<const Address> inputs, std::span<const Address> outputs, Address scratch) const override;

 private:
  friend class LaunchBuilder;

  struct Launch {
    const Function* function;
    Grid grid;
    Arguments arguments;
  };

  bool start(const Launch& launch, FunctionRef<Address(const Array&)> base_of) const;

  Queue& queue_;
  std::string name_;
  std::shared_ptr<const std::string> origin_;
  std::vector<Launch> launches_;
  std::vector<BufferPtr> kept_;
  size_t scratch_bytes_ = 0;
};

/// Writes the LaunchList of one operation.
class LaunchBuilder {
 public:
  LaunchBuilder(LaunchList& list, const Operation& operation, ConstantOperands& constants)
      : list_(list), operation_(operation), constants_(constants), tiling_(list.queue_.hardware()) {}

  const Operation& operation() const { return operation_; }
  const Hardware& hardware() const { return list_.queue_.hardware(); }
  const Tiling& tiling() const { return tiling_; }
  const Tiles& tiles() const { return list_.queue_.tiles(); }
  void set_name(std::string name) { list_.name_ = std::move(name); }

  /// Absent for an absent or empty operand.
  Array input(size_t slot) const { return operand(Array::Input, operation_.inputs, slot); }
  Array output(size_t slot) const { return operand(Array::Output, operation_.outputs, slot); }
  Array scratch(int64_t count, DType dtype = DType::Float32);
  /// Calls `work`, and lets later launches reuse the scratch memory that it took.
  void with_own_scratch(FunctionRef<void()> work);
  Array table(const std::vector<int>& numbers);
  /// Whether `derived` would work on this array only once.
  bool is_constant_weight(Array array) const;
  /// `count` floats that `make` derives from `source`, such as a packed matrix. If the source is a constant in slot 1,
  /// the weights' slot, they are made once, now, and no launch may then read that slot itself. Otherwise they are made
  /// in scratch memory at each run. `format` must tell apart all such forms.
  Array derived(Array source, const std::string& format, int64_t count, FunctionRef<void(Array from, Array to)> make);

  const Function& function(std::string_view file, const std::string& name, DType dtype = DType::Float32) const;
  const Function& generated(const std::string& source, const std::string& name) const;
  /// Whether the driver runs this kernel in such a group. Since what it reports may be too high, one group is started
  /// with the arguments `idle`, which must leave it no memory to touch: their arrays are passed as null.
  bool can_start(const Function& function, int group, const Arguments& idle) const;
  /// At least `items` work-items that do not cooperate.
  void launch(const Function& function, int64_t items, Arguments arguments);
  void launch_groups(const Function& function, int64_t groups, int group, Arguments arguments);
  void launch_teams(const Function& function, int64_t teams, Arguments arguments) {
    launch_groups(function, teams, tiling_.team, std::move(arguments));
  }
  /// How many vectors cover `count` elements.
  int64_t vectors(int64_t count) const { return ceil_div(count, tiling_.width); }

 private:
  static Array operand(Array::Base base, const std::vector<View>& views, size_t slot);
  Array keep(BufferPtr buffer);

  LaunchList& list_;
  const Operation& operation_;
  ConstantOperands& constants_;
  Tiling tiling_;
  size_t scratch_in_use_ = 0;
};

}  // namespace burnish::opencl
