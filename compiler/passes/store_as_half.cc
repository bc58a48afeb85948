#include <algorithm>
#include <cmath>
#include <ranges>

#include "compiler/graph/builder.h"
#include "compiler/ops/registry.h"
#include "compiler/passes/passes.h"

namespace ferry {
namespace {

// Narrowing less than this saves nothing worth the accuracy.
constexpr int64_t kFewestWeights = 1024;
constexpr double kLargestHalf = 65504;

bool HasNode(const Node& kernel, const std::function<bool(const Node&)>& test) {
  return kernel.Is("fused") && std::ranges::any_of(kernel.regions[0].nodes(),
                                                   [&](const auto& node) { return test(*node); });
}

bool IsNarrowWeight(const Tensor& tensor) {
  return tensor.dtype() == DType::kFloat32 && tensor.elements() >= kFewestWeights &&
         std::ranges::all_of(tensor.As<float>(),
                             [](float x) { return std::abs(x) <= kLargestHalf; });
}

Tensor Narrowed(const Tensor& tensor) {
  Tensor half(DType::kFloat16, tensor.dims());
  std::ranges::transform(tensor.As<float>(), half.AsMutable<uint16_t>().begin(), DoubleToHalf);
  return half;
}

// Masks are added to the input of a softmax, and rounding may part values that are equal.
bool NeedsExactInputs(const Node& node) {
  return node.op->name.ends_with("softmax") ||
         (node.Is("equal") && IsFloat(node.inputs[0].dtype()));
}

// Sums of quantised values are too large for float16, and their scales too small.
bool CountsSteps(const Node& node) {
  return node.op->name.ends_with("_steps") || node.Is("centre") ||
         (node.attrs.contains("format") && node.types[0].dtype == DType::kInt32);
}

// For each node, whether its result is an activation that may be narrowed. What no contraction
// feeds is left alone, as masks and positions need their range; so are outputs, results that are
// summed in place, and what NeedsExactInputs().
std::vector<bool> FindActivations(const Graph& graph) {
  std::vector<bool> activation(graph.nodes().size());
  for (const auto& node : graph.nodes()) {
    activation[node->id] =
        std::ranges::any_of(node->inputs,
                            [&](Value v) -> bool { return activation[v.node().id]; }) ||
        HasNode(*node, [](const Node& n) { return n.op->pattern == Fusion::kFusableOutput; });
  }
  for (const Graph::Port& port : graph.outputs()) activation[port.value.node().id] = false;
  for (const auto& node : std::views::reverse(graph.nodes())) {
    if (HasNode(*node, [](const Node& n) { return n.op->update != nullptr; }))
      activation[node->id] = false;
    if (HasNode(*node, NeedsExactInputs) || (node->Is("reshape") && !activation[node->id])) {
      for (const Value& input : node->inputs) activation[input.node().id] = false;
    }
  }
  return activation;
}

// Copies the nodes of `from` that `values` has no entry for.
void CopyRest(const Graph& from, Graph& to, Values& values,
              const std::function<Value(const Node&, const Values&)>& copy) {
  for (const auto& node : from.nodes()) {
    if (values[node->id]) continue;
    Values inputs = node->inputs;
    for (Value& input : inputs) input = input ? values[input.node().id] : input;
    to.set_origins(node->origins);
    values[node->id] = copy(*node, inputs);
  }
  to.set_origins({});
}

// The kernel, with casts from the types of `inputs` and to `stored`.
Value Recast(Graph& graph, const Node& kernel, const Values& inputs, DType stored) {
  const Graph& old = kernel.regions[0];
  std::vector<Graph> regions(1);
  Graph& body = regions[0];
  Values values(old.nodes().size());
  for (size_t i = 0; const auto& [name, value] : old.inputs()) {
    values[value.node().id] = Cast(body.AddInput(name, inputs[i++].type()), value.dtype());
  }
  CopyRest(old, body, values,
           [&](const Node& node, const Values& in) { return body.AddCopy(node, in).result(); });
  body.AddOutput("result", Cast(values[old.outputs()[0].value.node().id], stored));
  return graph.AddNode(GetOp("fused"), inputs, {}, std::move(regions)).result();
}

}  // namespace

Graph StoreAsHalf(const Graph& fused) {
  if (std::ranges::any_of(fused.nodes(), [](const auto& n) { return HasNode(*n, CountsSteps); }))
    return fused.Clone();
  const std::vector<bool> activation = FindActivations(fused);
  Graph graph;
  Values values(fused.nodes().size());
  for (const Check& check : fused.checks()) graph.Require(check);
  for (const auto& [name, value] : fused.inputs()) {
    values[value.node().id] = graph.AddInput(name, value.type(), fused.DefaultOf(name));
  }
  CopyRest(fused, graph, values, [&](const Node& node, const Values& inputs) {
    const Tensor* constant = node.result().constant();
    if (constant != nullptr && IsNarrowWeight(*constant))
      return graph.AddConstant(Narrowed(*constant));
    if (!node.Is("fused")) return graph.AddCopy(node, inputs).result();
    const DType dtype = node.types[0].dtype;
    return Recast(graph, node, inputs,
                  activation[node.id] && dtype == DType::kFloat32 ? DType::kFloat16 : dtype);
  });
  for (const auto& [name, value] : fused.outputs()) graph.AddOutput(name, values[value.node().id]);
  return graph;
}

}  // namespace ferry
