#include "passes/passes.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <functional>

#include "graph/quantized.h"
#include "graph/rewriter.h"
#include "passes/stages.h"

namespace burnish::passes {
namespace {

// If a backward pass keeps fewer elements than this, recomputing activations is not worth its time.
constexpr double kFewKeptElements = 32e6;

struct Stage {
  const char* name;
  /// Null if it changes nothing.
  std::function<GraphPtr(const Graph&)> run;
};

GraphPtr run_stages(const Graph& graph, std::initializer_list<Stage> stages) {
  GraphPtr current;
  if (std::ranges::any_of(graph.nodes(), [](const Node& node) { return node.op == Op::Scan; })) {
    current = rewrite(graph, [&](Graph& target, const Node& node, const Values& operands) {
      if (node.op != Op::Scan) return Values();
      ScanAttrs attrs = node.attrs<ScanAttrs>();
      if (GraphPtr body = run_stages(*attrs.body, stages)) attrs.body = std::move(body);
      return target.add(Op::Scan, attrs, operands);
    });
  }
  for (const Stage& stage : stages) {
    GraphPtr next = stage.run(current ? *current : graph);
    if (next == nullptr) continue;
    current = std::move(next);
    dump(std::string("after ") + stage.name, [&current] { return to_string(*current); });
  }
  return current;
}

/// A LowBitMatMul that has its kernel does not count, since no stage would change it.
bool has_quantized_nodes(const Graph& graph, bool integer_kernels) {
  return std::ranges::any_of(graph.nodes(), [&](const Node& node) {
    if (node.op == Op::Scan) return has_quantized_nodes(*node.attrs<ScanAttrs>().body, integer_kernels);
    return is_quantized(node) && !(node.op == Op::LowBitMatMul && integer_kernels && has_integer_kernel(node));
  });
}

template <bool kIntegerKernels>
GraphPtr expand_what_has_no_kernel(const Graph& graph) {
  return rewrite(graph, [](Graph&, const Node& node, const Values& operands) {
    const bool stays = !is_quantized(node) || (kIntegerKernels && has_integer_kernel(node));
    return stays ? Values() : expand_quantized(node, operands);
  });
}

GraphPtr lower_quantization(const Graph& graph, bool integer_kernels) {
  if (!integer_kernels) return run_stages(graph, {{"expand_quantized", expand_what_has_no_kernel<false>}});
  return run_stages(graph, {{"form_integer_layers", form_integer_layers},
                            {"tabulate", tabulate},
                            {"fuse_requantization", fuse_requantization},
                            {"form_byte_arithmetic", form_byte_arithmetic},
                            {"expand_quantized", expand_what_has_no_kernel<true>}});
}

}  // namespace

void dump(const std::string& title, FunctionRef<std::string()> text) {
  static const bool is_wanted = std::getenv("BURNISH_DUMP_GRAPHS") != nullptr;
  if (is_wanted) std::fprintf(stderr, "# %s\n%s", title.c_str(), text().c_str());
}

GraphPtr simplify(const Graph& graph) {
  return run_stages(
      graph,
      {{"sink_transposes", sink_transposes}, {"recognize_patterns", recognize_patterns}, {"skip_unread", skip_unread}});
}

GraphPtr fuse(const Graph& graph, bool integer_kernels, int64_t cached_floats, int threads) {
  GraphPtr current = has_quantized_nodes(graph, integer_kernels) ? lower_quantization(graph, integer_kernels) : nullptr;
  const auto apply = [&](std::initializer_list<Stage> stages) {
    if (GraphPtr next = run_stages(current ? *current : graph, stages)) current = std::move(next);
  };
  // These read the bodies of Scans, so they come before any is fused.
  apply({{"merge_scans", merge_scans},
         {"split_scans", [=](const Graph& merged) { return split_scans(merged, cached_floats, threads); }},
         cached_floats > 0 ? Stage{"pack_scan_weights", pack_scan_weights}
                           : Stage{"expand_group_norms", expand_group_norms}});
  apply({{"fuse_epilogues", fuse_epilogues},
         {"form_chains", [=](const Graph& fused) { return form_chains(fused, cached_floats, threads); }},
         {"recompute_activations", [](const Graph& fused) { return recompute_activations(fused, kFewKeptElements); }},
         {"fuse_pointwise", fuse_pointwise}});
  return current;
}

}  // namespace burnish::passes
