#include "primitives/cases.h"

namespace burnish::testing {
namespace {

using In = const Values&;

/// A recurrent layer with a gate and a cell that is not among its stacked results.
Values gated_layer(Operands& o, int64_t length, bool reverse) {
  return scan(o.graph(), length, {o.input({2, 5}), o.input({2, 5})}, {o.input({length, 2, 10})},
              {o.weight({10, 5}), o.weight({10})}, reverse, [](Graph&, In state, In entries, In weights) -> Values {
                const Value gates = entries[0] + matmul(state[0], transposed(weights[0])) + weights[1];
                const Value cell = state[1] * sigmoid(slice(gates, 1, 0, 5)) + slice(gates, 1, 5, 5);
                return {tanh(cell), cell, tanh(cell)};
              });
}

/// The input reaches the last carry only in the third step, and an integer counts the steps.
Values relay(Operands& o) {
  Graph& graph = o.graph();
  const Value zeros = full(graph, DType::Float32, {3}, 0);
  const Values results = scan(graph, 4, {o.input({3}), zeros, zeros, scalar(graph, DType::Int64, 0)}, {},
                              {o.input({4, 3})}, false, [](Graph& body, In state, In, In table) -> Values {
                                return {full(body, DType::Float32, {3}, 2), state[0] * gather(table[0], state[3], 0),
                                        state[1] + state[2], state[3] + 1};
                              });
  return {results[2], results[3]};
}

Values nested(Operands& o) {
  const auto inner = [](Graph&, In state, In entries, In weights) -> Values {
    return {matmul(state[0], slice(weights[0], 1, 0, 3)) + matmul(entries[0], slice(weights[0], 1, 3, 3))};
  };
  return scan(o.graph(), 2, {o.input({1, 3})}, {o.input({2, 3, 1, 3})}, {o.weight({3, 6})}, false,
              [&](Graph& body, In state, In entries, In weights) -> Values {
                const Value next = scan(body, 3, state, entries, weights, true, inner)[0];
                return {next, state[0]};
              });
}

}  // namespace

void add_scan_cases(Cases& cases) {
  cases.push_back({"scan_recurrent", Case::Smooth, [](Operands& o) { return gated_layer(o, 6, false); }});
  cases.push_back({"scan_reverse", Case::Smooth, [](Operands& o) -> Values { return {gated_layer(o, 4, true)[2]}; }});
  cases.push_back({"scan_one_step", Case::Smooth, [](Operands& o) -> Values { return {gated_layer(o, 1, false)[1]}; }});
  cases.push_back({"scan_no_step", Case::Smooth, [](Operands& o) { return gated_layer(o, 0, false); }});
  cases.push_back({"scan_relay", Case::Smooth, relay});
  cases.push_back({"scan_nested", Case::Smooth, nested});
  cases.push_back({"scan_swapping", Case::Smooth, [](Operands& o) {
                     return scan(o.graph(), 3, {o.input({3, 3}), o.input({3, 3})}, {}, {}, false,
                                 [](Graph&, In state, In, In) -> Values {
                                   return {transposed(state[1]), state[0]};
                                 });
                   }});
}

}  // namespace burnish::testing
