#include "compiler/onnx/node_order.h"

#include <map>
#include <string_view>
#include <unordered_map>
#include <utility>

#include "common/status.h"

namespace ferry::onnx_import {
namespace {

// For each tensor, the index of the node that makes it.
using Producers = std::unordered_map<std::string_view, int>;

// Stands for the producer of an input or an initializer.
constexpr int kGiven = -1;

Producers FindProducers(const ModelGraph& graph) {
  Producers producers = {{"", kGiven}};
  const auto define = [&](const std::string& name, int producer) {
    if (!producers.emplace(name, producer).second) Fail("tensor \"%s\" is defined twice", name);
  };
  for (const auto& [name, tensor] : graph.initializers) producers.emplace(name, kGiven);
  for (const ModelPort& input : graph.inputs) {
    if (input.name.empty()) Fail("an input of the model has no name");
    define(input.name, kGiven);
  }
  for (int i = 0; i < std::ssize(graph.nodes); ++i) {
    for (const std::string& output : graph.nodes[i].outputs) {
      if (!output.empty()) define(output, i);
    }
  }
  return producers;
}

// Depth first, with a stack of its own, as a graph may be deeper than the call stack.
std::vector<int> RunningOrder(const std::vector<ModelNode>& nodes, const Producers& producers) {
  enum class State : uint8_t { kUnseen, kOpen, kPlaced };
  struct Visit {
    int node;
    size_t next_input = 0;
  };
  std::vector<State> states(nodes.size(), State::kUnseen);
  std::vector<Visit> stack;
  std::vector<int> order;
  const auto open = [&](int node) {
    if (node == kGiven || states[node] == State::kPlaced) return;
    if (states[node] == State::kOpen) {
      Fail("the graph has a cycle: %s depends on its own output", Describe(nodes[node]));
    }
    states[node] = State::kOpen;
    stack.push_back({node});
  };
  for (int root = 0; root < std::ssize(nodes); ++root) {
    open(root);
    while (!stack.empty()) {
      Visit& visit = stack.back();
      const ModelNode& node = nodes[visit.node];
      if (visit.next_input == node.inputs.size() + node.captures.size()) {
        states[visit.node] = State::kPlaced;
        order.push_back(visit.node);
        stack.pop_back();
        continue;
      }
      const size_t next = visit.next_input++;
      const auto producer = producers.find(
          next < node.inputs.size() ? node.inputs[next] : node.captures[next - node.inputs.size()]);
      if (producer != producers.end()) open(producer->second);
    }
  }
  return order;
}

// The tensors that a graph takes from outside, each with the error to give if there is no such one.
using Needs = std::map<std::string, std::string>;

Needs Sort(ModelGraph& graph) {
  const Producers producers = FindProducers(graph);
  Needs needs;
  for (const ModelPort& output : graph.outputs) {
    if (output.name.empty()) Fail("an output of the model has no name");
    if (producers.contains(output.name)) continue;
    needs.emplace(output.name, absl::StrFormat("no node computes the output \"%s\"", output.name));
  }
  for (ModelNode& node : graph.nodes) {
    for (const std::string& input : node.inputs) {
      if (producers.contains(input)) continue;
      needs.emplace(
          input, absl::StrFormat("%s reads \"%s\", which is no input, initializer or node's output",
                                 Describe(node), input));
    }
    node.captures.clear();
    for (ModelGraph* subgraph : node.subgraphs()) {
      for (const auto& [name, error] : Sort(*subgraph)) {
        node.captures.push_back(name);
        if (!producers.contains(name)) needs.emplace(name, error);
      }
    }
  }
  const std::vector<int> order = RunningOrder(graph.nodes, producers);
  std::vector<ModelNode> sorted;
  sorted.reserve(order.size());
  for (const int node : order) sorted.push_back(std::move(graph.nodes[node]));
  graph.nodes = std::move(sorted);
  return needs;
}

}  // namespace

void SortNodes(Model& model) {
  const Needs needs = Sort(model);
  if (!needs.empty()) Fail("%s", needs.begin()->second);
}

}  // namespace ferry::onnx_import
