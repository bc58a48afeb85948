// Tests that a graph is well formed.

#pragma once

#include <set>
#include <string>

#include "compiler/graph/graph.h"

namespace ferry {

// Throws Error unless, in the graph and its regions, every node comes after its inputs, has the
// types that its operator's relation gives, and uses only symbols that an input defines.
void Verify(const Graph& graph);

// The symbols that get values when the graph runs: those that are a whole dimension of an input.
std::set<std::string> DefinedSymbols(const Graph& graph);
// Throws Error if one of `sizes` has any other symbol.
void RequireDefined(const Shape& sizes, const std::set<std::string>& defined);

}  // namespace ferry
