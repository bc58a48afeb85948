// Cuts a graph at its branches, loops and routines, into segments that hold none. Each segment is a
// plain graph, whose inputs give all its symbols their values, so no other pass need know of those.

#pragma once

#include <vector>

#include "compiler/graph/graph.h"
#include "proto/module.pb.h"

namespace ferry {

struct Segments {
  std::vector<Graph> graphs;
  // It calls the graphs by their places.
  proto::Control control;
};

bool NeedsControl(const Graph& graph);

// The checks that depend on no data are left for the module's signature to test.
Segments SplitAtControl(const Graph& graph);

// Whether a check can be tested before a run starts.
bool IsTestedFirst(const Check& check);

}  // namespace ferry
