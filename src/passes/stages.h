// The single rewrites that `simplify` and `fuse` are made of.
#pragma once

#include "graph/graph.h"

namespace burnish::passes {

/// Moves transposes towards the outputs, where most meet their inverse.
GraphPtr sink_transposes(const Graph& graph);
/// Replaces what an exporter has spelled out by the primitive, and folds scales, biases and pads into MatMuls and
/// convolutions.
GraphPtr recognize_patterns(const Graph& graph);
/// Computes only those entries of a value that a later Slice reads. Null if that changes nothing.
GraphPtr skip_unread(const Graph& graph);

// For a device with integer kernels, in this order.

/// Makes integer layers of those whose operands are dequantized, and moves bytes where floats were moved.
GraphPtr form_integer_layers(const Graph& graph);
/// Replaces each elementwise function from bytes to bytes by a Lookup.
GraphPtr tabulate(const Graph& graph);
/// Fuses the scale, bias, residual, activation and quantization that follow an integer layer into it.
GraphPtr fuse_requantization(const Graph& graph);
/// Makes the nodes ByteMap, Requantize and ByteSum.
GraphPtr form_byte_arithmetic(const Graph& graph);
/// Whether such a device runs this quantized node as it is. Its layers need constant weights.
bool has_integer_kernel(const Node& node);

// Each of these three may return null, if it changes nothing.

/// Replaces a Scan by the copy of it that also stacks values for the backward pass.
GraphPtr merge_scans(const Graph& graph);
/// Cuts the rows of a Scan into a share for each thread, where its body keeps them apart.
GraphPtr split_scans(const Graph& graph, int64_t cached_floats, int threads);
/// Cuts the learning weights of a Scan into panels beforehand, which the CPU then reads in place at each step.
GraphPtr pack_scan_weights(const Graph& graph);
/// Spells out the norms that have groups.
GraphPtr expand_group_norms(const Graph& graph);

/// Fuses the additions and activations that follow a MatMul, a convolution or a norm into that node.
GraphPtr fuse_epilogues(const Graph& graph);
/// Joins the convolutions and norms around images that the threads' caches cannot hold into Chains. Null if there are
/// none, or no caches.
GraphPtr form_chains(const Graph& graph, int64_t cached_floats, int threads);
/// Activation checkpointing: where a backward pass keeps many activations, trades a few percent of its time for memory.
/// Otherwise returns null.
GraphPtr recompute_activations(const Graph& graph, double min_kept_elements);
/// Joins neighbouring Maps, and the sums that close them, into Pointwise nodes.
GraphPtr fuse_pointwise(const Graph& graph);

}  // namespace burnish::passes
