// The order of the passes.

#pragma once

#include <functional>
#include <string>

#include "compiler/compile.h"
#include "compiler/dump.h"
#include "compiler/graph/graph.h"
#include "compiler/passes/layer_notes.h"
#include "compiler/target/target.h"

namespace ferry {

// Told of each step before it starts.
using Progress = std::function<void(const std::string& stage, int done, int total)>;

// Takes a model's graph to one of kernels, as Fuse() gives. It verifies and dumps the graph after
// each pass, and dumps the time that each took. Unless it `narrows`, the kernels are those of the
// precision, but store float32.
Graph RunPasses(Graph graph, const Target& target, Precision precision, const Dump& dump,
                const Progress& progress, bool narrows = true, LayerNotes* notes = nullptr);

// Takes a model's graph to primitive operators, and no further than settles where it rounds.
Graph RunDefiningPasses(Graph graph);

// Takes a model's graph as far as the contractions that a tuner sees.
Graph RunEarlyPasses(Graph graph);

}  // namespace ferry
