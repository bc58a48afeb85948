// The modules that a tuner and a profiler time on a device. Each takes one int32 of any value, and
// makes its own operands from that. All of this throws Error.

#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "common/module.h"
#include "compiler/compile.h"
#include "compiler/graph/graph.h"
#include "compiler/schedule/config.h"

namespace ferry {

// A float32 matmul or conv of known sizes, which may stand several times in a model.
struct Contraction {
  // As Target::tuning has it.
  std::string key;
  // The nodes of the user's model.
  std::vector<std::string> nodes;
  // It holds only the operands, as inputs, and the node.
  std::shared_ptr<const Graph> graph;
  bool has_known_weights = false;

  const Node& node() const { return *graph->nodes().back(); }
};

std::vector<Contraction> FindContractions(const ModelSource& source, const CompileOptions& options);

// The configs that differ from `config` in one choice, those that matter most first.
std::vector<Config> Neighbours(const Contraction& contraction, const Config& config,
                               const Target& target);

// In these two, the launches of each thing that is to be timed have its number as their node.
Module CompileTrials(const Contraction& contraction, std::span<const Config> configs,
                     const Target& target);
struct Workout {
  // Rounded up to fill the tasks.
  int64_t elements;
  // Multiply-adds for each.
  int steps;
};
Module CompileWorkouts(std::span<const Workout> workouts, const Target& target);

// Its output is the largest difference between the config's results and the default's, over the
// largest of those.
Module CompileComparison(const Contraction& contraction, const Config& config,
                         const Target& target);

}  // namespace ferry
