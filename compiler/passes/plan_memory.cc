#include "compiler/passes/plan_memory.h"

#include <algorithm>
#include <ranges>

#include "compiler/graph/op.h"

namespace ferry {
namespace {

// For each node of a kernel's body, whether it is read only at the offset that is being written.
std::vector<bool> ReadInStep(const Graph& body) {
  std::vector<bool> in_step(body.nodes().size(), true);
  for (const auto& node : std::views::reverse(body.nodes())) {
    const bool keeps_order = node->op->pattern <= Fusion::kBroadcast || node->Is("reshape");
    for (int i = 0; i < std::ssize(node->inputs); ++i) {
      const Value input = node->inputs[i];
      if (input && !(in_step[node->id] && (keeps_order || node->op->in_place == i) &&
                     Product(input.shape()) == Product(node->types[0].shape))) {
        in_step[input.node().id] = false;
      }
    }
  }
  return in_step;
}

// For each node, the last one to read its result, even through reshapes. Outputs are never done.
std::vector<int> LastReaders(const Graph& graph) {
  std::vector<int> last(graph.nodes().size());
  for (const Graph::Port& port : graph.outputs()) last[port.value.node().id] = std::ssize(last);
  for (const auto& node : std::views::reverse(graph.nodes())) {
    for (const Value& input : node->inputs) {
      int& reader = last[input.node().id];
      reader = std::max(reader, node->Is("reshape") ? last[node->id] : node->id);
    }
  }
  return last;
}

std::optional<int> StorageToReuse(const Node& kernel, const MemoryPlan& plan,
                                  const std::vector<int>& busy_until) {
  const Graph& body = kernel.regions[0];
  const std::vector<bool> in_step = ReadInStep(body);
  const auto storage_of = [&](Value value) { return plan.storage_of[value.node().id]; };
  for (int i = 0; i < std::ssize(kernel.inputs); ++i) {
    const int storage = storage_of(kernel.inputs[i]);
    if (plan.storages[storage].first.node().Is("fused") && busy_until[storage] == kernel.id &&
        in_step[body.inputs()[i].value.node().id] &&
        kernel.inputs[i].dtype() == kernel.types[0].dtype &&
        std::ranges::count(kernel.inputs, storage, storage_of) == 1) {
      return storage;
    }
  }
  return std::nullopt;
}

}  // namespace

MemoryPlan PlanMemory(const Graph& fused) {
  const std::vector<int> last_reader = LastReaders(fused);
  MemoryPlan plan;
  std::vector<int> busy_until;
  for (const auto& node : fused.nodes()) {
    if (node->Is("reshape")) {
      plan.storage_of.push_back(plan.storage_of[node->inputs[0].node().id]);
      continue;
    }
    std::optional<int> storage;
    if (node->Is("fused")) storage = StorageToReuse(*node, plan, busy_until);
    if (!storage) {
      storage = std::ssize(plan.storages);
      plan.storages.push_back({node->result()});
      busy_until.emplace_back();
    }
    plan.storage_of.push_back(*storage);
    busy_until[*storage] = last_reader[node->id];
  }
  for (int i = 0; i < std::ssize(fused.outputs()); ++i) {
    plan.storages[plan.storage_of[fused.outputs()[i].value.node().id]].output = i;
  }
  return plan;
}

}  // namespace ferry
