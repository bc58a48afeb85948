// Compares compiled code with the reference interpreter.

#pragma once

#include <random>
#include <string_view>
#include <vector>

#include "compiler/compile.h"
#include "compiler/graph/graph.h"
#include "device_agents/runtime/device.h"

namespace ferry {

// Floats from -1 to 1, integers from -4 (or 0) to 4, or bools.
Tensor RandomTensor(DType dtype, const Dims& dims, std::mt19937& random);

// The first local device of this kind, or null. board.h may replace the CPU.
std::unique_ptr<Device> FindDevice(const std::string& kind);

// Targets that such a device can run: its own first, and then others that get other schedules.
std::vector<Target> RunnableTargets(const std::string& kind);

// Also checks the code, by ExpectValidCode().
absl::StatusOr<Module> CompileText(std::string_view text, const Target& target,
                                   Precision precision = Precision::kFloat32);
// On the first device of the kind that it is for.
absl::StatusOr<std::vector<Tensor>> RunModule(const Module& module,
                                              const std::vector<Tensor>& inputs);

// Compiles once, and runs on random inputs for each set of sizes. A target with no float64 must
// refuse a graph that computes in it.
void ExpectMatchesInterpreter(const Graph& graph, const Target& target,
                              const std::vector<SymbolValues>& sizes = {{}});
void ExpectMatchesInterpreter(const Graph& graph, const Module& module,
                              const std::vector<Tensor>& inputs);

}  // namespace ferry
