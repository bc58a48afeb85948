#include "compiler/onnx/node_order.h"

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

Producers FindProducers(const Model& model) {
  Producers producers = {{"", kGiven}};
  const auto define = [&](const std::string& name, int producer) {
    if (!producers.emplace(name, producer).second) Fail("tensor \"%s\" is defined twice", name);
  };
  for (const auto& [name, tensor] : model.initializers) producers.emplace(name, kGiven);
  for (const ModelPort& input : model.inputs) {
    if (input.name.empty()) Fail("an input of the model has no name");
    define(input.name, kGiven);
  }
  for (int i = 0; i < std::ssize(model.nodes); ++i) {
    for (const std::string& output : model.nodes[i].outputs) {
      if (!output.empty()) define(output, i);
    }
  }
  for (const ModelPort& output : model.outputs) {
    if (output.name.empty() || !producers.contains(output.name)) {
      Fail("no node computes the output \"%s\"", output.name);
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
      if (visit.next_input == node.inputs.size()) {
        states[visit.node] = State::kPlaced;
        order.push_back(visit.node);
        stack.pop_back();
        continue;
      }
      const std::string& input = node.inputs[visit.next_input++];
      if (!producers.contains(input)) {
        Fail("%s reads \"%s\", which is no input, initializer or node's output", Describe(node),
             input);
      }
      open(producers.at(input));
    }
  }
  return order;
}

}  // namespace

void SortNodes(Model& model) {
  const std::vector<int> order = RunningOrder(model.nodes, FindProducers(model));
  std::vector<ModelNode> sorted;
  sorted.reserve(order.size());
  for (const int node : order) sorted.push_back(std::move(model.nodes[node]));
  model.nodes = std::move(sorted);
}

}  // namespace ferry::onnx_import
