#include "compiler/quantise/plan.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "absl/strings/str_format.h"
#include "compiler/graph/builder.h"
#include "compiler/graph/interpreter.h"
#include "compiler/graph/rewrite.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/pipeline.h"
#include "compiler/quantise/streams.h"

namespace ferry::quantise {
namespace {

// On one grid with the widest, a part that is this many times narrower keeps 4 of its 8 bits.
constexpr double kUnlikeRanges = 16;

Value Rounded(Value x, const Grid& grid) {
  Graph& graph = x.graph();
  const Value step = Number(graph, grid.step, DType::kFloat32);
  const Value zero = Number(graph, grid.zero, DType::kUInt8);
  Value divisor = step;
  if (!grid.factors.empty()) {
    std::vector<double> steps;
    for (const double factor : grid.factors) steps.push_back(factor * grid.step);
    divisor = graph.AddConstant(Tensor::FromDoubles(DType::kFloat32, {std::ssize(steps)}, steps));
  }
  return Apply("dequantize", {Apply("quantize", {x, divisor, zero}), step, zero});
}

// The layer again, on an input that is rounded. Its last node adds a constant.
Value InIntegers(const Layer& layer, Value input, const RoundedWeights& rounded) {
  Graph& graph = input.graph();
  const Value weights =
      Apply("dequantize", {graph.AddConstant(rounded.values), graph.AddConstant(rounded.steps),
                           Number(graph, 0, DType::kInt8)});
  return graph.AddCopy(*layer.node, {input, weights}).result() +
         graph.AddConstant(rounded.lost_mean);
}

// Adds a bias to what InIntegers() gave, with one constant for the two.
Value WithBias(Value layer, Value bias) {
  const Values& parts = layer.node().inputs;
  const Value both = parts[1] + bias;
  return parts[0] + layer.graph().AddConstant(
                        EvaluateNode(both.node(), {*parts[1].constant(), *bias.constant()})[0]);
}

// The place among `layers` of each that is in integers.
std::map<const Node*, size_t> PlacesOf(const std::vector<Layer>& layers) {
  std::map<const Node*, size_t> places;
  for (size_t i = 0; i < layers.size(); ++i) {
    if (layers[i].in_integers()) places[layers[i].node] = i;
  }
  return places;
}

// Empty if it suits one.
std::string WhyNoGridSuits(Value value, const std::map<Value, Distribution>& distributions) {
  const Distribution& seen = distributions.at(value);
  if (!seen.is_finite()) return "its input holds a NaN or an infinity on the samples";
  if (seen.whole().squares == 0) return "its input is 0 or empty on all the samples";
  double narrowest = INFINITY;
  double widest = 0;
  for (const Value& part : ConcatParts(value)) {
    const Distribution::Channel range = distributions.at(part).whole();
    if (range.low == range.high) continue;
    narrowest = std::min<double>(narrowest, range.high - range.low);
    widest = std::max<double>(widest, range.high - range.low);
  }
  if (widest <= kUnlikeRanges * narrowest) return "";
  return absl::StrFormat("it reads a concat of unlike ranges, %.3g and %.3g wide", narrowest,
                         widest);
}

}  // namespace

Plan::Plan(Graph model, const std::vector<std::string>& keep_float) : keep_float_(keep_float) {
  keep_float_.RequireMatches(model);
  // The early passes leave the work on weights, such as a batch norm's, still to be folded.
  graph_ = FoldConstants(RunEarlyPasses(std::move(model)));
  layers_ = FindLayers(graph_, keep_float_);

  const auto observe = [&](Value value, int axis) {
    if (distributions_.try_emplace(value, axis).second) observed_.push_back(value);
  };
  for (const Layer& layer : layers_) {
    if (layer.in_integers()) observe(layer.input(), layer.channel_axis());
  }
  const Values inputs = observed_;
  for (const Value& shortcut : Shortcuts(graph_, layers_)) observe(shortcut, -1);
  for (const Value& input : inputs) {
    for (const Value& part : ConcatParts(input)) {
      if (distributions_.emplace(part, Distribution::OfRangeAlone()).second)
        observed_.push_back(part);
    }
  }
}

Graph Plan::Observer() const {
  Graph graph = graph_.Clone();
  for (const Value& value : observed_) {
    graph.AddOutput(absl::StrFormat("#observed %d", graph.outputs().size()),
                    graph.nodes()[value.node().id]->result(value.index()));
  }
  return graph;
}

void Plan::Observe(std::span<const Tensor> values) {
  for (size_t i = 0; i < observed_.size(); ++i) distributions_.at(observed_[i]).Add(values[i]);
}

void Plan::ChooseGrids() {
  std::map<Value, int> readers;
  for (Layer& layer : layers_) {
    if (layer.in_integers()) layer.reason = WhyNoGridSuits(layer.input(), distributions_);
    if (layer.in_integers()) ++readers[layer.input()];
  }
  for (const auto& [value, seen] : distributions_) {
    if (seen.has_grid()) grids_[value] = seen.BestGrid();
  }
  for (const Layer& layer : layers_) {
    if (!layer.in_integers()) continue;
    const Distribution& seen = distributions_.at(layer.input());
    Grid& grid = grids_.at(layer.input());
    // Only one layer's weights can make up for factors. And which of a convolution's channels are
    // large depends on the picture, so factors there fit the samples and fail on others.
    if (readers.at(layer.input()) == 1 && layer.node->Is("matmul"))
      grid = BalancedGrid(layer, seen, grid).value_or(grid);
    weights_[layer.node] = RoundWeights(layer, seen, grid);
  }
  distributions_.clear();
}

Graph Plan::Trial() const {
  const std::map<const Node*, size_t> places = PlacesOf(layers_);
  Value switches;
  return Rewrite(graph_, [&](Graph& graph, const Node& node, const Values& inputs) -> Values {
    if (!places.contains(&node)) return {};
    if (!switches) switches = graph.AddInput("#rounded", {DType::kBool, {std::ssize(layers_)}});
    const Layer& layer = layers_[places.at(&node)];
    const Grid& grid = grids_.at(layer.input());
    const Value exact = graph.AddCopy(node, inputs).result();
    const Value rounded = InIntegers(layer, Rounded(inputs[0], grid), weights_.at(&node));
    for (const Value& x : {rounded - exact, exact}) {
      graph.AddOutput(absl::StrFormat("#squares %d", graph.outputs().size()),
                      Sum(x * x, IdentityOrder(x.rank())));
    }
    const Value chosen = SliceAxis(switches, 0, static_cast<int64_t>(places.at(&node)), 1);
    return {Where(chosen, rounded, exact)};
  });
}

Graph Plan::Quantised(Reach reach) const {
  const std::map<const Node*, size_t> places = PlacesOf(layers_);
  const std::map<Value, const Grid*> streams =
      reach == Reach::kStreams ? FindStreams(graph_, layers_, grids_, keep_float_)
                               : std::map<Value, const Grid*>();
  // By the values of the float graph, for those that only layers read rounded.
  std::map<Value, Value> rounded;
  return Rewrite(graph_, [&](Graph& graph, const Node& node, const Values& inputs) -> Values {
    Value result;
    if (const auto place = places.find(&node); place != places.end()) {
      const Layer& layer = layers_[place->second];
      const Grid& grid = grids_.at(layer.input());
      Value& input = rounded[layer.input()];
      if (streams.contains(layer.input())) input = inputs[0];
      if (!input) input = Rounded(inputs[0], grid);
      result = InIntegers(layer, input, weights_.at(&node));
    }
    for (int side = 0; node.Is("add") && side < 2; ++side) {
      const Value product = node.inputs[side];
      if (places.contains(&product.node()) && !streams.contains(product) &&
          inputs[1 - side].constant() != nullptr) {
        result = WithBias(inputs[side], inputs[1 - side]);
      }
    }
    if (const auto stream = streams.find(node.result()); stream != streams.end()) {
      result = Rounded(result ? result : graph.AddCopy(node, inputs).result(), *stream->second);
    }
    return result ? Values{result} : Values{};
  });
}

}  // namespace ferry::quantise
