#include "compiler/trials.h"

#include <algorithm>
#include <map>

#include "compiler/graph/builder.h"
#include "compiler/import.h"
#include "compiler/module_builder.h"
#include "compiler/passes/packing.h"
#include "compiler/passes/pipeline.h"
#include "compiler/passes/split_at_control.h"
#include "compiler/schedule/multiply_adds.h"

namespace ferry {
namespace {

class TrialGraph {
 public:
  TrialGraph() : seed_(graph_.AddInput("seed", {DType::kInt32, {}})) {}

  // Spread evenly from -1 to 1: a square, which wraps.
  Value Noise(const Shape& shape) {
    const Value n = (Iota(graph_, Product(shape), DType::kInt32) + seed_ + ++made_ * 7919) * 40503;
    return Reshape(Cast(n * (n + 1) * 1664525, DType::kFloat32) * 0x1p-31, shape);
  }

  // The left operand, lying in memory as an earlier layer would have left it.
  Value Operand(const Node& node) {
    const Shape& shape = node.inputs[0].shape();
    const Permutation order = LayoutOf(node);
    return Transpose(Keep(Noise(Permute(shape, order))), Inverse(order));
  }

  // Has the value computed and stored, though only an element of it leaves the device.
  Value Keep(Value value) {
    graph_.set_origins({});
    const Value flat = Reshape(value, {Product(value.shape())});
    Output(SliceAxis(flat, 0, 0, 1));
    return value;
  }

  void Output(Value value) { graph_.AddOutput(std::to_string(graph_.outputs().size()), value); }
  void StartTimed(size_t number) { graph_.set_origins({std::to_string(number)}); }

  static Permutation LayoutOf(const Node& node) {
    const int rank = node.inputs[0].rank();
    return node.Is("conv") ? ChannelsLast(rank) : IdentityOrder(rank);
  }

  Module Compile(Target target) && {
    target.tuning.clear();
    graph_.RemoveDeadNodes();
    const Progress quiet = [](auto&&...) {};
    const auto to_kernels = [&](Graph graph, const Dump& dump) {
      return RunPasses(std::move(graph), target, Precision::kFloat32, dump, quiet);
    };
    ModuleBuilder builder;
    builder.AddVariant(std::move(graph_), to_kernels, target, Dump(""), quiet);
    return std::move(builder).Finish({});
  }

 private:
  Graph graph_;
  const Value seed_;
  int made_ = 0;
};

bool CanBeTuned(const Node& node) {
  const auto is_known = [](const Shape& shape) { return Product(shape).constant() > 0; };
  return (node.Is("matmul") || node.Is("conv")) && node.types[0].dtype == DType::kFloat32 &&
         is_known(node.inputs[0].shape()) && is_known(node.inputs[1].shape()) &&
         is_known(node.types[0].shape);
}

std::shared_ptr<const Graph> Alone(const Node& node) {
  auto graph = std::make_shared<Graph>();
  const Value x = graph->AddInput("x", node.inputs[0].type());
  graph->AddCopy(node, {x, graph->AddInput("w", node.inputs[1].type())});
  return graph;
}

using Choices = std::vector<std::pair<int Config::*, std::vector<int>>>;

Choices ChoicesFor(const Contraction& contraction, const Target& target) {
  const Node& node = contraction.node();
  if (!IsWorthPacking(node, contraction.has_known_weights, target)) return {};
  if (IsDepthwise(node)) return {{&Config::tile_rows, {2, 4, 6, 8, 14}}};
  std::vector<int> widths;
  for (int width = 4; width <= 128; width += 4) {
    if (IsPanelWidth(target, DType::kFloat32, width)) widths.push_back(width);
  }
  if (target.gpu) {
    return {{&Config::panel_width, widths},     {&Config::tile_rows, {2, 4, 8}},
            {&Config::tile_columns, {4, 8}},    {&Config::slices, {1, 2, 4, 16}},
            {&Config::block_tiles, {2, 8, 32}}, {&Config::staging, {1, 2}}};
  }
  Choices choices = {{&Config::panel_width, widths},
                     {&Config::block_tiles, {4, 8, 24, 48}},
                     {&Config::chunk_depth, {96, 256, 4096}},
                     {&Config::tile_rows, {4, 5, 7, 14}}};
  if (contraction.has_known_weights && SuitsWinograd(node, target)) {
    choices.insert(choices.begin(), {{&Config::winograd, {1, 2, 4}},
                                     {&Config::strip_lines, {6, 12, 24, kMaxConfigValue}}});
  }
  return choices;
}

}  // namespace

std::vector<Contraction> FindContractions(const ModelSource& source,
                                          const CompileOptions& options) {
  Graph model = Import(source, options);
  std::vector<Graph> segments;
  if (NeedsControl(model)) {
    segments = SplitAtControl(model).graphs;
  } else {
    segments.push_back(std::move(model));
  }
  std::vector<Contraction> found;
  std::map<std::string, size_t> place_by_key;
  for (Graph& segment : segments) {
    const Graph graph = RunEarlyPasses(std::move(segment));
    const std::vector<bool> known = FindKnownNodes(graph);
    for (const auto& node : graph.nodes()) {
      if (!CanBeTuned(*node) || known[node->id]) continue;
      const auto [place, is_new] = place_by_key.try_emplace(TuningKey(*node), found.size());
      if (is_new) found.push_back({place->first, {}, Alone(*node)});
      Contraction& contraction = found[place->second];
      contraction.nodes.insert(contraction.nodes.end(), node->origins.begin(), node->origins.end());
      contraction.has_known_weights |= known[node->inputs[1].node().id];
    }
  }
  return found;
}

std::vector<Config> Neighbours(const Contraction& contraction, const Config& config,
                               const Target& target) {
  std::vector<Config> neighbours;
  for (const auto& [knob, values] : ChoicesFor(contraction, target)) {
    for (const int value : values) {
      if (config.*knob != value) neighbours.emplace_back(config).*knob = value;
    }
  }
  return neighbours;
}

Module CompileTrials(const Contraction& contraction, std::span<const Config> configs,
                     const Target& target) {
  const Node& node = contraction.node();
  TrialGraph graph;
  // Each has weights of its own, which are made first. So they are as far away as a model's are.
  std::vector<std::pair<Packing, Value>> trials;
  for (const Config& config : configs) {
    const Packing packing(node, target, config, contraction.has_known_weights);
    trials.emplace_back(packing,
                        graph.Noise(packing.Weights(graph.Noise(node.inputs[1].shape())).shape()));
  }
  const Value x = graph.Operand(node);
  for (size_t i = 0; const auto& [packing, weights] : trials) {
    graph.StartTimed(i++);
    const Value y = packing.Contract(x, weights);
    graph.Keep(node.Is("conv") ? Transpose(y, TrialGraph::LayoutOf(node)) : y);
  }
  return std::move(graph).Compile(target);
}

Module CompileWorkouts(std::span<const Workout> workouts, const Target& target) {
  TrialGraph graph;
  for (size_t i = 0; const auto& [elements, steps] : workouts) {
    const Value x = graph.Noise({CeilDiv(elements, kMultiplyAddsGrain) * kMultiplyAddsGrain});
    // The first brings the elements to the cores that will have them.
    const Value warm = Apply("multiply_adds", {x}, {{"steps", 1}});
    graph.StartTimed(i++);
    graph.Keep(Apply("multiply_adds", {warm}, {{"steps", steps}}));
  }
  return std::move(graph).Compile(target);
}

Module CompileComparison(const Contraction& contraction, const Config& config,
                         const Target& target) {
  const Node& node = contraction.node();
  TrialGraph graph;
  const Value x = graph.Operand(node);
  const Value weights = graph.Noise(node.inputs[1].shape());
  const auto result = [&](const Config& chosen, bool allows_winograd) {
    const Packing packing(node, target, chosen, allows_winograd);
    return packing.Contract(x, packing.Weights(weights));
  };
  const auto largest = [](Value v) {
    return Reduce("reduce_max", Apply("abs", {v}), AxisRange(0, v.rank()));
  };
  const Value expected = result({}, false);
  graph.Output(largest(result(config, contraction.has_known_weights) - expected) /
               largest(expected));
  return std::move(graph).Compile(target);
}

}  // namespace ferry
