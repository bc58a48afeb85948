#include "compiler/graph/interpreter.h"

#include <map>
#include <string>
#include <utility>

#include "common/routines.h"
#include "common/status.h"
#include "compiler/graph/expand.h"
#include "compiler/graph/op.h"
#include "compiler/graph/specialize.h"
#include "compiler/loop/evaluate.h"

namespace ferry {
namespace {

Dims DimsOf(const Node& node) {
  const std::optional<Dims> dims = ConstantDims(node.types[0].shape);
  if (!dims) Bug("evaluating %s, whose type is %s", node.op->name, ToString(node.types[0]));
  return *dims;
}

void ApplyUpdate(const Update& update, std::map<loop::Buffer, Tensor> memory, Tensor& result) {
  const loop::Buffer buffer = loop::NewBuffer("result", result.dtype());
  memory[buffer] = result;
  const Shape shape = ToShape(result.dims());
  Index index = loop::IndexOver(update.tasks);
  const Expr step = loop::IndexOver({update.steps})[0];
  const auto current = [&](const Index& i) { return Load(buffer, Flatten(i, shape)); };
  std::vector<loop::Write> writes;
  for (const auto& [place, value] : update.step(index, step, current)) {
    writes.push_back({Flatten(place, shape), value});
  }
  index.push_back(step);
  EvaluateInOrder(writes, index, memory, result);
}

Tensor Compute(const Node& node, const std::vector<Tensor>& inputs) {
  std::vector<loop::Buffer> buffers(node.inputs.size());
  std::map<loop::Buffer, Tensor> memory;
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    if (!node.inputs[i]) continue;
    buffers[i] = loop::NewBuffer("input", node.inputs[i].dtype());
    memory[buffers[i]] = inputs[i];
  }
  const Call call(node, [&](int input, const Index& index) {
    const TensorType& type = node.inputs[input].type();
    return Cast(ComputeType(type.dtype), Load(buffers[input], Flatten(index, type.shape)));
  });
  Tensor result(node.types[0].dtype, DimsOf(node));
  if (result.elements() == 0) return result;
  const Index index = loop::IndexOver(node.types[0].shape);
  try {
    Evaluate(node.op->compute(call, index), index, memory, result);
    if (node.op->update) ApplyUpdate(node.op->update(call), memory, result);
  } catch (const Error& error) {
    if (node.origins.empty()) throw;
    throw Error(error.code(), absl::StrFormat("node \"%s\": %s", node.origins[0], error.what()));
  }
  return result;
}

// Runs a graph that has no inputs, and lets go of each tensor after its last use.
std::vector<Tensor> Run(const Graph& graph) {
  std::vector<std::vector<const Node*>> users = UsersOf(graph);
  std::vector<std::vector<Tensor>> results(graph.nodes().size());
  const auto use = [&](Value value) {
    if (!value) return Tensor();
    const int id = value.node().id;
    Tensor tensor = results[id][value.index()];
    users[id].pop_back();
    if (users[id].empty()) results[id].clear();
    return tensor;
  };
  for (const auto& node : graph.nodes()) {
    std::vector<Tensor> inputs;
    for (const Value& input : node->inputs) inputs.push_back(use(input));
    results[node->id] = EvaluateNode(*node, inputs);
  }
  std::vector<Tensor> outputs;
  for (const Graph::Port& port : graph.outputs()) outputs.push_back(use(port.value));
  return outputs;
}

// A graph with no inputs that applies the node to these tensors.
Graph GraphOf(const Node& node, const std::vector<Tensor>& inputs) {
  Graph graph;
  Values constants;
  for (const Value& input : node.inputs) {
    constants.push_back(input ? graph.AddConstant(inputs[constants.size()]) : input);
  }
  graph.set_origins(node.origins);
  for (const Value& result : graph.AddCopy(node, constants).results()) graph.AddOutput("", result);
  return graph;
}

}  // namespace

std::vector<Tensor> EvaluateNode(const Node& node, const std::vector<Tensor>& inputs) {
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    if (node.inputs[i] && (i >= inputs.size() || TypeOf(inputs[i]) != node.inputs[i].type())) {
      Bug("input %d of %s is not given a %s", i, node.op->name, ToString(node.inputs[i].type()));
    }
  }
  if (node.Is("constant")) return {*node.result().constant()};
  if (node.Is("reshape")) return {inputs[0].Reshaped(DimsOf(node))};
  if (node.Is("fused")) return Interpret(node.regions[0], inputs);
  if (node.op->runner == OpDef::Runner::kRoutine)
    return RunRoutine(node.op->name, inputs, RoutineParameters(node));
  if (Expands(node)) return Run(Legalize(GraphOf(node, inputs)));
  if (!node.op->compute) Bug("evaluating %s, which has no compute", node.op->name);
  return {Compute(node, inputs)};
}

std::vector<Tensor> Interpret(const Graph& graph, const std::vector<Tensor>& inputs) {
  if (inputs.size() != graph.inputs().size()) {
    Fail("the graph has %d inputs, but %d are given", graph.inputs().size(), inputs.size());
  }
  std::map<std::string, Tensor> fixed;
  for (size_t i = 0; i < inputs.size(); ++i) fixed[graph.inputs()[i].name] = inputs[i];
  return Run(Specialize(graph, {}, fixed));
}

}  // namespace ferry
