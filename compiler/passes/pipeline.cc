#include "compiler/passes/pipeline.h"

#include <algorithm>
#include <vector>

#include "absl/time/clock.h"
#include "common/status.h"
#include "compiler/graph/expand.h"
#include "compiler/graph/text.h"
#include "compiler/graph/verifier.h"
#include "compiler/passes/passes.h"

namespace ferry {
namespace {

struct Pass {
  std::string name;
  std::function<Graph(const Graph&)> run;
  bool wanted = true;
};

// Those that are the same for every target.
std::vector<Pass> EarlyPasses() {
  return {
      // Every later pass knows the primitive operators alone.
      {"legalize", Legalize},
      // Patterns are matched on plain constants and with no idle nodes between their parts.
      {"fold_constants", FoldConstants},
      {"simplify", Simplify},
      {"recognise", Recognise},
      {"merge_projections", MergeProjections},
      // While the weights still have their output channels on one axis.
      {"fold_scales", FoldScales},
  };
}

std::vector<Pass> PassesFor(const Target& target, Precision precision, bool narrows) {
  const auto pack = [&, precision](const Graph& graph) {
    return PackContractions(graph, target, precision);
  };
  const std::vector<Pass> late = {
      {"pack_contractions", pack},
      // Cancels the changes of layout that legalizing and packing put around each convolution.
      {"assign_layouts", AssignLayouts},
      // Once the axes are where they will stay.
      {"split_reductions", SplitReductions, target.gpu.has_value()},
      {"simplify", Simplify},
      // Scales, reorders and packs the weights: the passes above only added nodes to do so.
      {"fold_constants", FoldConstants},
      {"fuse", [&](const Graph& graph) { return Fuse(graph, target); }},
      // Only now is it known which values are stored.
      {"store_as_half", StoreAsHalf, narrows && precision == Precision::kFloat16},
      {"chain_kernels", [&](const Graph& graph) { return ChainKernels(graph, target); },
       !target.gpu},
  };
  std::vector<Pass> passes = EarlyPasses();
  std::ranges::copy_if(late, std::back_inserter(passes), &Pass::wanted);
  return passes;
}

void DumpGraph(const Dump& dump, int step, const std::string& name, const Graph& graph) {
  dump.Write(absl::StrFormat("%02d_%s.fg", step, name),
             [&] { return ToString(graph, {.max_constant_elements = 64}); });
}

}  // namespace

Graph RunEarlyPasses(Graph graph) {
  for (const Pass& pass : EarlyPasses()) graph = pass.run(graph);
  return graph;
}

Graph RunPasses(Graph graph, const Target& target, Precision precision, const Dump& dump,
                const Progress& progress, bool narrows) {
  const std::vector<Pass> passes = PassesFor(target, precision, narrows);
  Verify(graph);
  DumpGraph(dump, 0, "imported", graph);
  std::string times;
  for (int step = 0; const Pass& pass : passes) {
    progress("optimising", step++, static_cast<int>(passes.size()));
    const absl::Time start = absl::Now();
    graph = pass.run(graph);
    times += absl::StrFormat("%8.1f ms  %s\n", absl::ToDoubleMilliseconds(absl::Now() - start),
                             pass.name);
    DumpGraph(dump, step, pass.name, graph);
    if (const absl::Status status = Catch([&] { Verify(graph); }); !status.ok()) {
      Bug("the pass %s made a bad graph: %s", pass.name, status.message());
    }
  }
  dump.Write("times.txt", [&] { return times; });
  return graph;
}

}  // namespace ferry
