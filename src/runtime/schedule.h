#pragma once

#include <memory>
#include <span>
#include <vector>

#include "base/symbols.h"
#include "graph/graph.h"
#include "runtime/program.h"
#include "runtime/view.h"

namespace burnish {

/// A stretch of memory that operations read or write, before it has an address.
struct Storage {
  /// A Prepared one is computed from constants and size tables, once for all runs with the same sizes.
  enum class Kind { Temporary, Input, Output, Constant, SizeTable, Prepared };

  Kind kind = Kind::Temporary;
  Dim bytes = 0;
  /// Which input or output.
  size_t index = 0;
  /// What a Constant or a SizeTable holds.
  Value value;
  /// The index of an operation, or -1.
  int last_reader = -1;
};

/// Where an operand's first element is.
struct Location {
  /// -1 for an absent operand.
  int storage = -1;
  Dim offset = 0;
  bool operator==(const Location&) const = default;
};

/// A value in memory.
struct Place {
  Location at;
  OpenView view;

  bool is_open() const { return at.offset.is_open() || view.shape.is_open() || view.strides.is_open(); }
};

struct GraphSchedule;

struct ScheduledOperation {
  Op op;
  Attributes attributes;
  std::vector<Place> inputs;
  std::vector<Place> outputs;
  std::shared_ptr<const std::string> origin;
  /// A Scan's.
  std::shared_ptr<const GraphSchedule> body;
  /// Whether it rests on `Device::can_write`, which has only been asked about the example's sizes.
  bool writes_with_strides = false;
  /// Whether it writes Prepared storage, and so is no part of a run.
  bool prepares = false;
  /// Whether its kernel depends on an open size.
  bool is_open = false;
  /// The first operation that differs from it only in addresses, and so can lend it its kernel. Itself if there is
  /// none.
  size_t twin = 0;

  Operation with(const Sizes& sizes) const;
};

/// When a temporary's memory is in use: from one operation to another, both included.
struct Lifetime {
  /// The storage whose memory it takes over, because that one dies with the operation that writes this. Else itself.
  int owner = -1;
  int first = -1;
  int last = -1;
};

/// A graph as operations over memory. Movement has become strides, or Copy operations where a kernel needs dense
/// operands. It points into the graph, and holds for all sizes that pass the guards that were met in making it.
struct GraphSchedule {
  std::vector<Storage> storages;
  std::vector<ScheduledOperation> operations;
  /// By storage.
  std::vector<Lifetime> lifetimes;
  std::vector<Type> input_types;
  std::vector<Type> output_types;
  /// The key of a large constant is its address. Keeping the tensors alive stops another constant from getting that key
  /// while a packed form is still shared under it.
  std::shared_ptr<const std::vector<Tensor>> large_constants;
};

GraphSchedule make_schedule(const Graph& graph, const Device& device, std::span<const InPlace> in_place);

/// Whether the device can also write what it was promised to, at these sizes.
bool can_write_all(const GraphSchedule& schedule, const Sizes& sizes, const Device& device);

/// Whether the operation's contract lets this output be written over that input, which the operation reads in no other
/// way.
bool may_overwrite(const ScheduledOperation& operation, size_t input, size_t output);

}  // namespace burnish
