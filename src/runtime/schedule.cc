#include "runtime/schedule.h"

#include <algorithm>
#include <climits>
#include <numeric>

#include "base/error.h"
#include "base/hash.h"
#include "graph/keys.h"
#include "graph/walk.h"
#include "runtime/memory_plan.h"

namespace burnish {
namespace {

bool is_view(Op op) { return op == Op::Reshape || op == Op::Broadcast || op == Op::Transpose || op == Op::Slice; }

Dim bytes_of(const OpenView& view) { return view.size() * size_of(view.dtype); }

Place broadcast(const Place& place, const Dims& shape) { return {place.at, broadcast_view(place.view, shape)}; }

Place sliced(Place place, const SliceAttrs& part) {
  place.view = sliced_view(place.view, part, place.at.offset);
  return place;
}

PointwiseAttrs as_pointwise(const Node& map) {
  const auto& attrs = map.attrs<MapAttrs>();
  const int operands = arity(attrs.fn);
  Formula::Instruction instruction{attrs.fn, attrs.dtype, {}, attrs.activation};
  std::iota(instruction.operands.begin(), instruction.operands.begin() + operands, 0);
  return {map.outputs[0].shape(), {{instruction}, {operands}}};
}

std::vector<Type> types_of(const Values& values) {
  std::vector<Type> types;
  for (const Value value : values) types.push_back(value.type());
  return types;
}

int storage_number(const Place& place) { return place.at.storage; }

/// Sets `is_open` and `twin`. Layers that repeat then cost one kernel for each new size, unless they pack weights.
void find_twins(GraphSchedule& schedule) {
  std::unordered_map<uint64_t, size_t> first_by_key;
  for (size_t index = 0; ScheduledOperation & operation : schedule.operations) {
    uint64_t key = node_key(operation.op, operation.attributes, {});
    operation.is_open = has_open_sizes(operation.attributes);
    for (const auto* places : {&operation.inputs, &operation.outputs}) {
      for (const Place& place : *places) {
        const bool is_constant = place.view && schedule.storages[place.at.storage].kind == Storage::Kind::Constant;
        operation.is_open = operation.is_open || place.view.shape.is_open() || place.view.strides.is_open();
        for (const Dim size : place.view.shape) key = hash_combine(key, size.key());
        for (const Dim stride : place.view.strides) key = hash_combine(key, stride.key());
        key = hash_combine(
            key,
            place.view ? 4 * static_cast<uint64_t>(place.view.dtype) + 2 * place.at.offset.is_open() + is_constant : 0);
      }
    }
    // These two name their node in a message.
    const bool is_unique = operation.op == Op::Gather || operation.op == Op::Scatter;
    operation.twin = is_unique ? index : first_by_key.try_emplace(key, index).first->second;
    ++index;
  }
}

class Scheduler {
 public:
  Scheduler(const Graph& graph, const Device& device, std::span<const InPlace> in_place)
      : graph_(graph), device_(device), in_place_(in_place), readers_(graph), places_(graph.value_count()) {}

  GraphSchedule build() && {
    for (size_t i = 0; i < graph_.inputs().size(); ++i) {
      places_[graph_.inputs()[i].id()] = new_place(graph_.inputs()[i].type(), Storage::Kind::Input, i);
    }
    std::unordered_multimap<int, size_t> outputs_of_node;
    std::vector<bool> is_in_place(graph_.outputs().size());
    for (const InPlace& pair : in_place_) is_in_place[pair.output] = true;
    for (size_t i = 0; i < graph_.outputs().size(); ++i) {
      if (!is_in_place[i]) outputs_of_node.emplace(graph_.outputs()[i].node().id, i);
    }
    for (const Node& node : graph_.nodes()) {
      if (!readers_.is_needed(node)) continue;
      origin_ = node.origin;
      if (!node.is_constant && !node.inputs.empty()) add_node(node);
      for (auto [output, end] = outputs_of_node.equal_range(node.id); output != end; ++output) deliver(output->second);
    }
    deliver_in_place();
    find_twins(schedule_);
    schedule_.lifetimes = find_lifetimes(schedule_);
    schedule_.input_types = types_of(graph_.inputs());
    schedule_.output_types = types_of(graph_.outputs());
    schedule_.large_constants = std::make_shared<std::vector<Tensor>>(large_constants(graph_));
    return std::move(schedule_);
  }

 private:
  Place new_place(const Type& type, Storage::Kind kind = Storage::Kind::Temporary, size_t index = 0) {
    OpenView view = dense_view(type);
    schedule_.storages.push_back({kind, bytes_of(view), index});
    first_writers_.push_back(INT_MAX);
    return {{static_cast<int>(schedule_.storages.size()) - 1}, std::move(view)};
  }

  /// For an operation to write the value to.
  Place new_place(Value value) {
    return new_place(value.type(), value.node().depends_on_input ? Storage::Kind::Temporary : Storage::Kind::Prepared);
  }

  Storage& storage_of(const Place& place) { return schedule_.storages[place.at.storage]; }

  bool fills_a_temporary(const Place& place) {
    const Storage& storage = storage_of(place);
    return storage.kind == Storage::Kind::Temporary && place.view.is_dense() && bytes_of(place.view) == storage.bytes;
  }

  void emit(Op op, Attributes attributes, const std::vector<Place>& inputs, const std::vector<Place>& outputs) {
    if (std::ranges::all_of(outputs, [](const Place& output) { return output.view.size() == 0; })) return;
    ScheduledOperation& added =
        schedule_.operations.emplace_back(ScheduledOperation{op, std::move(attributes), inputs, outputs, origin_});
    if (op == Op::Scan) {
      added.body =
          std::make_shared<GraphSchedule>(make_schedule(*std::get<ScanAttrs>(added.attributes).body, device_, {}));
    }
    const int index = static_cast<int>(schedule_.operations.size()) - 1;
    added.prepares = storage_of(outputs[0]).kind == Storage::Kind::Prepared;
    for (const Place& input : inputs) {
      if (input.view) storage_of(input).last_reader = index;
    }
    for (const Place& output : outputs) note_writer(output, index);
  }

  void note_writer(const Place& output, int index) {
    int& first = first_writers_[output.at.storage];
    first = std::min(first, index);
  }

  void copy(const Place& from, const Place& to) { emit(Op::Copy, {}, {from}, {to}); }

  // Operands.

  /// Constants get their place when first read, so that only those which an operation reads are ever computed.
  Place place(Value value) {
    if (!value) return {};
    if (places_[value.id()].view) return places_[value.id()];
    Place constant = new_place(value.type(), value.is_constant() ? Storage::Kind::Constant : Storage::Kind::SizeTable);
    storage_of(constant).value = value;
    return places_[value.id()] = constant;
  }

  /// For an operand that may have any strides: a broadcast constant is not spelled out.
  Place strided(Value value) {
    const bool stays_small = value.is(Op::Broadcast) && value.is_constant();
    return stays_small ? broadcast(place(value.operand(0)), value.shape()) : place(value);
  }

  /// A matrix product packs its constants, which it can do straight from their transposed or sliced source.
  Place matrix(Value value) {
    if (!value.is_constant() || !is_view(value.node().op)) return place(value);
    const std::optional<Place> view = view_of(value.node(), matrix(value.operand(0)));
    return view ? *view : place(value);
  }

  Place dense(Value value) {
    if (!value) return {};
    Place source = place(value);
    if (source.view.is_dense()) return {source.at, dense_view(value.type())};
    const Place target = new_place(value);
    copy(source, target);
    return places_[value.id()] = target;
  }

  Place with_dense_rows(Value value) {
    Place source = place(value);
    if (value.dim(-1) == 1) source.view.strides.back() = 1;
    return source.view.strides.back() == 1 ? source : dense(value);
  }

  static std::optional<Place> view_of(const Node& node, const Place& source) {
    const Dims& shape = node.outputs[0].shape();
    if (node.op == Op::Broadcast) return broadcast(source, shape);
    if (node.op == Op::Transpose) return Place{source.at, transposed_view(source.view, node.attrs<AxesAttrs>().axes)};
    if (node.op == Op::Slice) return sliced(source, node.attrs<SliceAttrs>());
    const std::optional<OpenView> view = reshaped_view(source.view, shape);
    return view ? std::optional(Place{source.at, *view}) : std::nullopt;
  }

  // Nodes.

  void add_node(const Node& node) {
    if (is_view(node.op)) {
      const std::optional<Place> view = view_of(node, place(node.inputs[0]));
      places_[node.outputs[0].id()] = view ? *view : *view_of(node, dense(node.inputs[0]));
      return;
    }
    std::vector<Place> outputs;
    for (const Value output : node.outputs) outputs.push_back(places_[output.id()] = new_place(output));
    if (std::ranges::all_of(node.outputs, [](Value output) { return output.size() == 0; })) return;

    switch (node.op) {
      case Op::Copy: return copy(strided(node.inputs[0]), outputs[0]);
      case Op::Pad: return add_pad(node, outputs[0]);
      case Op::Concat: return add_concat(node, outputs[0]);
      case Op::Map: return add_pointwise(node, as_pointwise(node), outputs);
      case Op::Pointwise: return add_pointwise(node, node.attrs<PointwiseAttrs>(), outputs);
      case Op::Reduce:
      case Op::Gather:
      case Op::Scatter:
      case Op::Scan: break;
      default:
        if (std::ranges::any_of(node.inputs, [](Value input) { return input && input.size() == 0; })) {
          fail("{}: {} has no result for an empty input; give it one sample or more", *origin_, name_of(node.op));
        }
    }
    if (node.op == Op::MatMul) return add_matmul(node, outputs);
    std::vector<Place> inputs;
    for (size_t slot = 0; slot < node.inputs.size(); ++slot) inputs.push_back(operand(node, slot));
    emit(node.op, node.attributes, inputs, outputs);
  }

  Place operand(const Node& node, size_t slot) {
    const Value value = node.inputs[slot];
    const bool takes_rows =
        node.op == Op::IntegerConv || node.op == Op::IntegerMatMul || node.op == Op::DynamicQuantize;
    if (takes_rows && slot == 0 && row_stride(place(value).view)) return place(value);
    if (node.op == Op::IntegerMatMul && slot == 1) return matrix(value);
    if (!value || (node.op != Op::Attention && node.op != Op::AttentionGrad)) return dense(value);
    const size_t q = node.op == Op::Attention ? 0 : 1;
    if (slot >= q && slot < q + 3) return with_dense_rows(value);
    if (slot != q + 3) return dense(value);
    const Dims& queries = node.inputs[q].shape();
    return broadcast(strided(value), {queries[0], queries[2], queries[1], node.inputs[q + 1].dim(1)});
  }

  void add_pointwise(const Node& node, PointwiseAttrs attrs, const std::vector<Place>& outputs) {
    std::vector<Place> inputs;
    for (const Value input : node.inputs) inputs.push_back(broadcast(strided(input), attrs.shape));
    emit(Op::Pointwise, std::move(attrs), inputs, outputs);
  }

  void add_matmul(const Node& node, std::vector<Place> outputs) {
    const Value result = node.outputs[0];
    std::vector<Place> inputs = {matrix(node.inputs[0]), matrix(node.inputs[1])};
    for (size_t slot = kBiasSlot; slot < node.inputs.size(); ++slot) inputs.push_back(dense(node.inputs[slot]));

    // If B is one matrix, the batch axes of A can join its rows, which makes a single, taller GEMM.
    const Dim depth = node.inputs[1].dim(-2);
    const Dim columns = result.dim(-1);
    const Dims tall = {result.size() / columns, depth};
    if (node.inputs[1].size() == depth * columns) {
      if (!reshaped_view(inputs[0].view, tall)) inputs[0] = dense(node.inputs[0]);
      inputs[0].view = *reshaped_view(inputs[0].view, tall);
      inputs[1].view = *reshaped_view(inputs[1].view, {depth, columns});
      const OpenView flat = dense_view({result.dtype(), {tall[0], columns}});
      for (Place& output : outputs) output.view = flat;
      for (const size_t slot : {kResidualSlot, kSavedActivationSlot})
        inputs[slot].view = node.inputs[slot] ? flat : OpenView();
    } else {
      for (const size_t slot : {0, 1}) {
        Dims shape = result.shape();
        std::copy_n(node.inputs[slot].shape().end() - 2, 2, shape.end() - 2);
        inputs[slot] = broadcast(inputs[slot], shape);
      }
    }
    emit(Op::MatMul, node.attributes, inputs, outputs);
  }

  void add_pad(const Node& node, const Place& whole) {
    SliceAttrs part = node.attrs<SliceAttrs>();
    part.shape = node.inputs[0].shape();
    copy(broadcast(place(node.inputs[1]), whole.view.shape), whole);
    copy(strided(node.inputs[0]), sliced(whole, part));
  }

  void add_concat(const Node& node, const Place& whole) {
    const int64_t axis = node.attrs<AxisAttrs>().axis;
    SliceAttrs part{Dims(whole.view.shape.size(), 0), Shape(whole.view.shape.size(), 1), {}};
    for (const Value input : node.inputs) {
      part.shape = input.shape();
      const Place target = sliced(whole, part);
      if (!redirect(input, target)) copy(strided(input), target);
      part.starts[axis] += input.dim(axis);
    }
  }

  /// Has the operation that computes `part` write it straight to `target`, if nothing else reads it.
  bool redirect(Value part, const Place& target) {
    Value source = part;
    while (source.is(Op::Reshape) && readers_.sole(source) != nullptr) source = source.operand(0);
    const Op op = source.node().op;
    if (readers_.sole(source) == nullptr || !source.node().depends_on_input || source.size() == 0) return false;
    if (is_view(op) || op == Op::Input || op == Op::Pad || op == Op::Concat) return false;

    const int writer = first_writers_[place(source).at.storage];
    ScheduledOperation changed = schedule_.operations[writer];
    Place& output = changed.outputs[source.index()];
    if (!target.view.is_dense()) {
      const std::optional<OpenView> spread = reshaped_view(target.view, output.view.shape);
      if (!spread) return false;
      output.view = *spread;
      changed.writes_with_strides = true;
      if (!device_.can_write(changed.with(Sizes()))) return false;
    }
    output.at = target.at;
    note_writer(target, writer);
    schedule_.operations[writer] = std::move(changed);
    return true;
  }

  // Outputs.

  void deliver(size_t output) {
    const Value value = graph_.outputs()[output];
    const Place source = strided(value);
    if (fills_a_temporary(source)) {
      storage_of(source).kind = Storage::Kind::Output;
      storage_of(source).index = output;
    } else {
      copy(source, new_place(value.type(), Storage::Kind::Output, output));
    }
  }

  /// Whether the old contents of an input are no longer needed when `fresh` is first written.
  bool can_replace(int input, int fresh) const {
    const int reader = schedule_.storages[input].last_reader;
    if (reader != first_writers_[fresh]) return reader < first_writers_[fresh];
    const ScheduledOperation& both = schedule_.operations[reader];
    return may_overwrite(both, std::ranges::find(both.inputs, input, storage_number) - both.inputs.begin(),
                         std::ranges::find(both.outputs, fresh, storage_number) - both.outputs.begin());
  }

  void deliver_in_place() {
    // A result that is a view of an input is set aside first, since that input may be replaced.
    std::vector<std::pair<InPlace, Place>> results;
    for (const InPlace& pair : in_place_) {
      const Value value = graph_.outputs()[pair.output];
      if (value == graph_.inputs()[pair.input]) continue;
      Place source = strided(value);
      if (storage_of(source).kind == Storage::Kind::Input) {
        const Place spare = new_place(value.type());
        copy(source, spare);
        source = spare;
      }
      results.emplace_back(pair, source);
    }
    for (const auto& [pair, source] : results) {
      // Inputs have the first storages, in their order.
      if (fills_a_temporary(source) && can_replace(static_cast<int>(pair.input), source.at.storage)) {
        storage_of(source).kind = Storage::Kind::Output;
        storage_of(source).index = pair.output;
      } else {
        copy(source, new_place(graph_.outputs()[pair.output].type(), Storage::Kind::Output, pair.output));
      }
    }
  }

  const Graph& graph_;
  const Device& device_;
  std::span<const InPlace> in_place_;
  Readers readers_;
  std::vector<Place> places_;
  /// By storage, as indices of operations.
  std::vector<int> first_writers_;
  std::shared_ptr<const std::string> origin_ = graph_.origin();
  GraphSchedule schedule_;
};

bool allows_overwriting(Op op, size_t input, size_t output) {
  switch (op) {
    case Op::Pointwise: return true;
    case Op::MatMul:
    case Op::Conv:
    case Op::ConvInputGrad: return input == kResidualSlot && output == 0;
    case Op::BatchNormGrad:
    case Op::LayerNormGrad:
    case Op::Softmax:
    case Op::Scatter: return input == 0 && output == 0;
    default: return false;
  }
}

}  // namespace

GraphSchedule make_schedule(const Graph& graph, const Device& device, std::span<const InPlace> in_place) {
  return Scheduler(graph, device, in_place).build();
}

Operation ScheduledOperation::with(const Sizes& sizes) const {
  const auto views = [&sizes](const std::vector<Place>& places) {
    std::vector<View> fixed;
    fixed.reserve(places.size());
    for (const auto& [at, view] : places)
      fixed.push_back({view.present, view.dtype, sizes(view.shape), sizes(view.strides)});
    return fixed;
  };
  return {op, with_sizes(attributes, sizes), views(inputs), views(outputs), origin};
}

bool can_write_all(const GraphSchedule& schedule, const Sizes& sizes, const Device& device) {
  return std::ranges::all_of(schedule.operations, [&](const ScheduledOperation& operation) {
    if (!operation.is_open) return true;
    if (operation.body != nullptr) return can_write_all(*operation.body, sizes, device);
    return !operation.writes_with_strides || device.can_write(operation.with(sizes));
  });
}

bool may_overwrite(const ScheduledOperation& operation, size_t input, size_t output) {
  if (!allows_overwriting(operation.op, input, output)) return false;
  const OpenView& old = operation.inputs[input].view;
  const OpenView& fresh = operation.outputs[output].view;
  if (!old.is_dense() || !fresh.is_dense() || !is_surely_equal(old.size(), fresh.size()) ||
      bytes_of(old) != bytes_of(fresh)) {
    return false;
  }
  const Location& at = operation.inputs[input].at;
  return at.offset == 0 && operation.outputs[output].at.offset == 0 &&
         std::ranges::count(operation.inputs, at.storage, storage_number) == 1;
}

}  // namespace burnish
