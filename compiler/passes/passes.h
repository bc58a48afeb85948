// The passes over a graph, one to a file. pipeline.cc puts them in order.

#pragma once

#include "compiler/compile.h"
#include "compiler/graph/graph.h"
#include "compiler/passes/layer_notes.h"
#include "compiler/target/target.h"

namespace ferry {

// Drops nodes that do nothing, and puts cheaper operators in the place of dearer ones.
Graph Simplify(const Graph& graph);

// Evaluates the nodes whose inputs are all constant, except those that would make a constant much
// larger than its inputs, and those that dequantise weights.
Graph FoldConstants(const Graph& graph);

// Takes quantize and dequantize apart, so that a product of quantised operands sums integers, and
// one multiplication takes the sums to the next layer's steps. That changes where a model rounds,
// in the same way for every target.
Graph RunInIntegers(const Graph& graph, LayerNotes& notes);

// Finds GELU and layer norm in the forms that exporters write them.
Graph Recognise(const Graph& graph);

// Makes one product of the projections that share an operand, such as attention's three.
Graph MergeProjections(const Graph& graph);

// Moves constant factors across contractions: from a result into the weights, as for a batch norm,
// and from an operand to the result, as for attention's scale.
Graph FoldScales(const Graph& graph);

// Rounds to the kind of byte that the target's dot product takes, signed or not.
Graph MatchSigns(const Graph& graph, const Target& target);

// As PackContractions() does, for products of bytes; of floats by weights of a few bits; and of
// bits.
Graph PackIntegers(const Graph& graph, const Target& target, LayerNotes& notes);
Graph PackCodes(const Graph& graph, const Target& target, LayerNotes& notes);
Graph PackBits(const Graph& graph, const Target& target, LayerNotes& notes);

// On a CPU, makes sparse products of those whose weights are mostly 0, where that is faster, and
// lays out every sparse product for its vectors.
Graph FindSparse(const Graph& graph, const Target& target, LayerNotes& notes);

// Turns matmul and conv into the packed, channels-last forms that have fast kernels, between
// transposes.
Graph PackContractions(const Graph& graph, const Target& target, Precision precision);

// Lets every operator that can follow a convolution's result into its layout do so, whatever layout
// the graph is written in. That leaves transposes only where a run of such operators begins and
// ends.
Graph AssignLayouts(const Graph& graph);

// Makes a long reduction in two steps, so that many workgroups can share the first.
Graph SplitReductions(const Graph& graph);

// Groups nodes into kernels. The result holds only inputs, constants, `fused` nodes, and reshapes,
// which share their input's memory. Each output has memory of its own.
Graph Fuse(const Graph& graph, const Target& target);

// Stores the float32 weights and activations of a fused graph as float16. Its kernels still compute
// in float32, and its inputs and outputs keep their types.
Graph StoreAsHalf(const Graph& fused);

// On a CPU, joins kernels into chains, where that keeps a large value in cache. A chain is a
// `fused` node whose region holds the kernels, and Unchain() sets them free again.
Graph ChainKernels(const Graph& fused, const Target& target);
Graph Unchain(const Graph& fused);

}  // namespace ferry
