// Reading a model of either kind as a graph.

#pragma once

#include "compiler/compile.h"
#include "compiler/graph/graph.h"

namespace ferry {

// Of the options it reads the dimensions, the fixed inputs and the taps. Throws Error.
Graph Import(const ModelSource& source, const CompileOptions& options);

}  // namespace ferry
