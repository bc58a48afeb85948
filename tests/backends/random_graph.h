// Seeded random graphs, with awkward sizes, that mix every class of kernel.

#pragma once

#include <vector>

#include "compiler/graph/graph.h"

namespace ferry {

struct RandomCase {
  Graph graph;
  // Values of its symbols that pass its checks. There is always at least one set.
  std::vector<SymbolValues> sizes;
};

RandomCase MakeRandomCase(unsigned seed);

}  // namespace ferry
