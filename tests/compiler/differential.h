// Compares compiled code with the reference interpreter.

#pragma once

#include <random>
#include <string_view>
#include <vector>

#include "compiler/compile.h"
#include "compiler/graph/graph.h"

namespace ferry {

// Floats from -1 to 1, integers from -4 (or 0) to 4, or bools.
Tensor RandomTensor(DType dtype, const Dims& dims, std::mt19937& random);

// Targets that this machine can run: the host, the baseline, and the schedules of each wider level
// in the host's instructions.
std::vector<Target> RunnableTargets();

absl::StatusOr<Module> CompileText(std::string_view text, const Target& target);
absl::StatusOr<std::vector<Tensor>> RunModule(const Module& module,
                                              const std::vector<Tensor>& inputs);

// Compiles once, and runs on random inputs for each set of sizes.
void ExpectMatchesInterpreter(const Graph& graph, const Target& target,
                              const std::vector<SymbolValues>& sizes = {{}});
void ExpectMatchesInterpreter(const Graph& graph, const Module& module,
                              const std::vector<Tensor>& inputs);

}  // namespace ferry
