// Reading a model of either kind as a graph.

#pragma once

#include "compiler/compile.h"
#include "compiler/graph/graph.h"

namespace ferry {

// Of the options it reads the dimensions and the fixed inputs. Throws Error.
Graph Import(const ModelSource& source, const CompileOptions& options);

}  // namespace ferry
