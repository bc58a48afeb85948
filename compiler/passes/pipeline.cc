#include "compiler/passes/pipeline.h"

#include <algorithm>
#include <vector>

#include "absl/time/clock.h"
#include "common/status.h"
#include "compiler/graph/builder.h"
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
  // If set, the pass is left out unless the graph has such a node.
  bool (*needs)(const Node&) = nullptr;

  bool AppliesTo(const Graph& graph) const {
    return needs == nullptr ||
           std::ranges::any_of(graph.nodes(), [&](const auto& node) { return needs(*node); });
  }
};

bool IsQuantised(const Node& node) {
  return node.op->name.find("quantize") != std::string::npos || node.Is("centre");
}
bool IsProduct(const Node& node) { return node.Is("conv") || node.Is("matmul"); }
bool IsIntegerProduct(const Node& node) {
  return IsProduct(node) && node.types[0].dtype == DType::kInt32;
}
bool HasBlocks(const Node& node) { return node.Is("dequantize_blocks"); }
bool CountsBits(const Node& node) { return node.Is("popcount_conv") || node.Is("binary_dense"); }
bool MayBeSparse(const Node& node) { return IsProduct(node) || node.Is("sparse_block_product"); }

std::vector<Pass> DefiningPasses(LayerNotes& notes) {
  return {
      // Every later pass knows the primitive operators alone.
      {"legalize", Legalize},
      // Patterns are matched on plain constants and with no idle nodes between their parts.
      {"fold_constants", FoldConstants},
      {"simplify", Simplify},
      {"run_in_integers",
       [&](const Graph& graph) { return FoldConstants(RunInIntegers(graph, notes)); }, true,
       IsQuantised},
  };
}

// Those that are the same for every target.
std::vector<Pass> EarlyPasses(LayerNotes& notes) {
  return Join(DefiningPasses(notes),
              {
                  {"recognise", Recognise},
                  {"merge_projections", MergeProjections},
                  // While the weights still have their output channels on one axis.
                  {"fold_scales", FoldScales},
              });
}

Graph RunAll(const std::vector<Pass>& passes, Graph graph) {
  for (const Pass& pass : passes) {
    if (pass.AppliesTo(graph)) graph = pass.run(graph);
  }
  return graph;
}

std::vector<Pass> PassesFor(const Target& target, Precision precision, bool narrows,
                            LayerNotes& notes) {
  const auto noting = [&](Graph (*pass)(const Graph&, const Target&, LayerNotes&)) {
    return [&, pass](const Graph& graph) { return pass(graph, target, notes); };
  };
  const auto pack = [&, precision](const Graph& graph) {
    return PackContractions(graph, target, precision);
  };
  const std::vector<Pass> late = {
      {"match_signs", [&](const Graph& graph) { return MatchSigns(graph, target); }, true,
       IsIntegerProduct},
      // Each of these takes the products that it suits, and leaves the rest to the last.
      {"pack_integers", noting(PackIntegers), true, IsIntegerProduct},
      {"pack_codes", noting(PackCodes), true, HasBlocks},
      {"pack_bits", noting(PackBits), true, CountsBits},
      {"find_sparse", noting(FindSparse), !target.gpu, MayBeSparse},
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
  std::vector<Pass> passes = EarlyPasses(notes);
  std::ranges::copy_if(late, std::back_inserter(passes), &Pass::wanted);
  return passes;
}

void DumpGraph(const Dump& dump, int step, const std::string& name, const Graph& graph) {
  dump.Write(absl::StrFormat("%02d_%s.fg", step, name),
             [&] { return ToString(graph, {.max_constant_elements = 64}); });
}

}  // namespace

Graph RunDefiningPasses(Graph graph) {
  graph = Legalize(graph);
  LayerNotes unread;
  const std::vector<Pass> passes = DefiningPasses(unread);
  return passes.back().AppliesTo(graph) ? RunAll(passes, std::move(graph)) : std::move(graph);
}

Graph RunEarlyPasses(Graph graph) {
  LayerNotes unread;
  return RunAll(EarlyPasses(unread), std::move(graph));
}

Graph RunPasses(Graph graph, const Target& target, Precision precision, const Dump& dump,
                const Progress& progress, bool narrows, LayerNotes* notes) {
  LayerNotes unread;
  const std::vector<Pass> passes =
      PassesFor(target, precision, narrows, notes != nullptr ? *notes : unread);
  Verify(graph);
  DumpGraph(dump, 0, "imported", graph);
  std::string times;
  for (int step = 0; const Pass& pass : passes) {
    progress("optimising", step++, static_cast<int>(passes.size()));
    if (!pass.AppliesTo(graph)) continue;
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
