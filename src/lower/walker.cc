#include "lower/walker.h"

#include <typeinfo>
#include <utility>

#include "base/elements.h"
#include "base/hash.h"
#include "graph/sizes.h"
#include "graph/walk.h"

namespace burnish::lower {
namespace {

/// An Error that names its node already, so that the nodes around that one leave it alone.
class NodeError : public Error {
 public:
  using Error::Error;
};

void append_values(const Item& item, Values& values) {
  if (item.tensor) values.push_back(item.tensor);
  if (item.sequence) values.insert(values.end(), item.sequence->begin(), item.sequence->end());
}

void check_size(const Graph& graph) {
  require(graph.nodes().size() <= kMaxPrimitives,
          "the model passes the limit of {} primitives; give its loops fewer iterations, or values of fixed shapes",
          kMaxPrimitives);
}

Items apply(const Operator& op, const Context& node) {
  if (op.to_value != nullptr) return {op.to_value(node)};
  if (op.to_items != nullptr) return op.to_items(node);
  const Values values = op.to_values(node);
  for (size_t i = 0; i < values.size(); ++i) require(values[i] || !node.wants(i), "it cannot give output {}", i);
  return {values.begin(), values.end()};
}

}  // namespace

/// While it lives, the walker builds in a scan's body, and finds there what the block captures.
class Walker::BodyScope {
 public:
  BodyScope(Walker& walker, const Block& block, Graph& body, const Values& invariants)
      : walker_(walker), block_(block), outer_(walker.graph_), depth_(walker.active_.size()) {
    walker.graph_ = &body;
    auto next = invariants.begin();
    for (const int slot : block.captures) {
      Item& item = walker.items_[slot];
      saved_.push_back(item);
      if (item.tensor) {
        item = *next++;
      } else if (item.sequence) {
        const auto first = std::exchange(next, next + std::ssize(*item.sequence));
        item = Item(Values(first, next));
      }
    }
  }
  BodyScope(const BodyScope&) = delete;
  BodyScope& operator=(const BodyScope&) = delete;

  ~BodyScope() {
    for (size_t i = 0; i < saved_.size(); ++i) walker_.items_[block_.captures[i]] = saved_[i];
    walker_.graph_ = outer_;
    walker_.active_.resize(depth_);
  }

 private:
  Walker& walker_;
  const Block& block_;
  Graph* outer_;
  size_t depth_;
  Items saved_;
};

Walker::Walker(const ResolvedModel& resolved, const std::vector<bool>& needed, Graph& graph,
               ConstantEvaluator& evaluator, const Options& options)
    : resolved_(resolved),
      needed_(needed),
      main_graph_(graph),
      graph_(&graph),
      evaluator_(evaluator),
      options_(options),
      items_(resolved.slots.size()) {}

Item Walker::read(int slot) {
  if (slot == kNoSlot) return {};
  if (!items_[slot] && resolved_.slots[slot].stored) items_[slot] = load(resolved_.slots[slot]);
  return items_[slot];
}

Value Walker::load(const Slot& slot) {
  Value value = slot.trainable && options_.variable ? options_.variable(slot.name, slot.stored) : Value();
  if (!value) value = main_graph_.constant(slot.stored);
  return cast(value, working_type(slot.type));
}

Items Walker::run(const Block& block, const std::vector<int>& results) {
  // An earlier iteration may have left values here, even from a graph that is gone.
  for (const OperatorCall& call : block.calls) {
    for (const int slot : call.outputs) {
      if (slot != kNoSlot) items_[slot] = {};
    }
  }
  const std::shared_ptr<const std::string> origin = graph_->origin();
  active_.push_back({&block, &results});
  for (size_t i = 0; i < block.calls.size(); ++i) {
    active_.back().position = i;
    if (is_needed(block.calls[i], needed_)) lower(block.calls[i]);
    active_.back().held.clear();
  }
  active_.pop_back();
  graph_->set_origin(origin);
  Items outputs;
  for (const int slot : results) outputs.push_back(read(slot));
  return outputs;
}

Items Walker::call(const Block& block, const Items& arguments) {
  require(arguments.size() == block.inputs.size(), "its {} takes {} inputs but gets {}", block.name,
          block.inputs.size(), arguments.size());
  poll_interrupt();
  check_size(*graph_);
  for (size_t i = 0; i < arguments.size(); ++i) items_[block.inputs[i]] = arguments[i];
  return run(block, block.outputs);
}

void Walker::lower(const OperatorCall& call) {
  graph_->set_origin(call.origin);
  try {
    check_size(*graph_);
    Items results = apply(*call.op, Context(call, *this));
    for (size_t i = 0; i < call.outputs.size(); ++i) {
      if (!needs(call.outputs[i])) continue;
      require(i < results.size(), "it cannot give output {}", i);
      items_[call.outputs[i]] = std::move(results[i]);
    }
  } catch (const Error& error) {
    if (typeid(error) != typeid(Error)) throw;
    fail<NodeError>("{}{}: {}", *call.origin, describe_inputs(call), error.what());
  }
}

std::string Walker::describe_inputs(const OperatorCall& call) const {
  constexpr size_t kShown = 8;
  std::string text;
  for (size_t i = 0; i < std::min(call.inputs.size(), kShown); ++i) {
    text += i == 0 ? " on " : ", ";
    const int slot = call.inputs[i];
    if (slot == kNoSlot) {
      text += "nothing";
    } else if (const Value value = items_[slot].tensor) {
      text += fmt::format("{} {}", name_of(value.dtype()), to_string(value.shape()));
    } else if (const Tensor& stored = resolved_.slots[slot].stored) {
      text += fmt::format("{} {}", name_of(stored.dtype()), to_string(stored.shape()));
    } else {
      text += items_[slot].sequence ? "a sequence" : "nothing";
    }
  }
  return call.inputs.size() > kShown ? text + ", ..." : text;
}

std::optional<Values> Walker::try_scan(const Block& block, Dim length, const Values& carries, const Values& sequences,
                                       Iteration iteration) {
  Values invariants;
  for (const int slot : block.captures) append_values(read(slot), invariants);
  const auto build = [&](Graph& body, const Values& state, const Values& entries, const Values& captured) {
    const BodyScope scope(*this, block, body, captured);
    Values results = iteration(state, entries);
    for (size_t i = 0; i < state.size(); ++i) {
      if (!(results[i].type() == state[i].type())) throw NeedsUnrolling();
    }
    return results;
  };
  try {
    return scan(*graph_, length, carries, sequences, invariants, false, build);
  } catch (const NeedsUnrolling&) {
    return std::nullopt;
  }
}

Tensor Walker::host(Value value) {
  if (const Tensor* tensor = value.tensor()) return *tensor;
  if (const std::optional<Dims> sizes = known_sizes(value))
    return Tensor(value.shape(), Shape(*sizes)).as(value.dtype());
  if (in_scan() && !value.is_constant()) throw NeedsUnrolling();
  return evaluator_.evaluate(value, [this] { return in_scan() ? Values() : live_values(); });
}

Dims Walker::host_sizes(Value value) {
  if (std::optional<Dims> sizes = known_sizes(value)) return std::move(*sizes);
  if (value.is_constant() || in_scan() || !is_integer(value.dtype()) || value.size() > kMostSizes) {
    return elements_of<int64_t>(host(value));
  }
  // Only the numbers that come from the data are asked for. The shape arithmetic after them is done here, so that the
  // fixed sizes beside them stay fixed, and so that two shapes with one such number are known to share it.
  const auto is_source = [this](Value v) {
    return v.is_constant() || sizes_.contains(v.key()) || !is_shape_arithmetic(v.node());
  };
  for (const Node* node : nodes_behind({value}, is_source))
    sizes_[node->outputs[0].key()] = fold_or_evaluate_sizes(node->outputs[0]);
  return fold_or_evaluate_sizes(value);
}

Dims Walker::fold_or_evaluate_sizes(Value value) {
  if (const auto found = sizes_.find(value.key()); found != sizes_.end()) return found->second;
  std::optional<Dims> sizes = known_sizes(value);
  if (!sizes && !value.is_constant() && is_shape_arithmetic(value.node())) {
    std::vector<Dims> operands;
    for (const Value input : value.node().inputs) operands.push_back(fold_or_evaluate_sizes(input));
    sizes = fold_sizes(value.node(), operands);
  }
  return sizes_[value.key()] = sizes ? *sizes : evaluator_.evaluate_sizes(value, [this] { return live_values(); });
}

Values Walker::live_values() const {
  Values live;
  const auto add = [&](const std::vector<int>& slots) {
    for (const int slot : slots) {
      if (slot != kNoSlot) append_values(items_[slot], live);
    }
  };
  for (const ActiveBlock& active : active_) {
    add(*active.results);
    for (const Item& item : active.held) append_values(item, live);
    for (size_t i = active.position; i < active.block->calls.size(); ++i) {
      const OperatorCall& call = active.block->calls[i];
      if (!is_needed(call, needed_)) continue;
      add(call.inputs);
      for (const Block& inner : call.blocks) add(inner.captures);
    }
  }
  return live;
}

Value Walker::random(Dims shape, std::optional<uint32_t> own_seed) {
  if (in_scan()) throw NeedsUnrolling();
  const Value source = options_.seed && (!own_seed || drops()) ? options_.seed() : scalar(main_graph_, DType::Int64, 0);
  return random_uniform(source, std::move(shape), hash_combine(own_seed.value_or(0), random_streams_++));
}

std::optional<bool> Walker::uses_batch_statistics(int running_mean, int running_variance) const {
  if (!options_.uses_batch_statistics) return std::nullopt;
  // Statistics that the file does not store by name cannot be updated, so they stay in use.
  const auto is_stored = [this](int slot) { return resolved_.slots[slot].addressable; };
  return is_stored(running_mean) && is_stored(running_variance) &&
         options_.uses_batch_statistics(resolved_.slots[running_mean].name);
}

void Walker::report_statistics(int running_mean, int running_variance, Value mean, Value variance, float momentum) {
  if (in_scan()) throw NeedsUnrolling();
  statistics_.push_back(
      {resolved_.slots[running_mean].name, resolved_.slots[running_variance].name, mean, variance, momentum});
}

const Block& subgraph(const NodeInfo& node, std::string_view attribute) {
  for (const Block& block : node.call().blocks) {
    if (block.name == attribute) return block;
  }
  fail("it has no graph in attribute {}", attribute);
}

}  // namespace burnish::lower
