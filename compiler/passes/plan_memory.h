// Gives each value of a fused graph its memory. Where temporaries lie in the arena depends on the
// symbols, so the runtime decides that.

#pragma once

#include <optional>
#include <vector>

#include "compiler/graph/graph.h"

namespace ferry {

struct Storage {
  // The first value to live here: an input, a constant, or a kernel's result.
  Value first;
  // Which of the graph's outputs it ends up holding.
  std::optional<int> output;
};

struct MemoryPlan {
  std::vector<Storage> storages;
  // For each node, by id, where its result lives. A kernel's result takes the place of an input
  // that nothing reads later, if the kernel reads each element only to write that same element.
  std::vector<int> storage_of;
};

MemoryPlan PlanMemory(const Graph& fused);

}  // namespace ferry
