#include "compiler/graph/rewrite.h"

#include <algorithm>
#include <ranges>
#include <set>
#include <utility>

#include "common/status.h"
#include "compiler/graph/op.h"

namespace ferry {
namespace {

// Sizes that differ in form may be equal by one of the graph's checks.
bool MayBeEqual(const TensorType& a, const TensorType& b) {
  return a.dtype == b.dtype &&
         std::ranges::equal(a.shape, b.shape, [](const Size& x, const Size& y) {
           return x == y || !x.constant() || !y.constant();
         });
}

// Enough to find a kernel by any of its nodes, without long chains making the lists quadratic.
constexpr size_t kMaxOrigins = 64;

// Hands the origins of each computation that a rule absorbed to a node that took its place.
// `successors` lists, for each node of `graph`, the replacements of the old nodes that read it.
void InheritOrigins(const Graph& graph, const std::vector<std::vector<Node*>>& successors) {
  const std::vector<bool> live = LiveNodes(graph);
  std::vector<Node*> heirs(live.size());
  // A node of the model that is still computed somewhere needs no heir.
  std::set<std::string_view> held;
  for (const auto& node : graph.nodes()) {
    if (live[node->id] && !node->inputs.empty())
      held.insert(node->origins.begin(), node->origins.end());
  }
  std::vector<std::pair<Node*, std::string>> bequests;
  for (const auto& node : std::views::reverse(graph.nodes())) {
    if (live[node->id] || node->inputs.empty()) continue;
    Node*& to = heirs[node->id];
    for (Node* successor : successors[node->id]) {
      Node* heir = live[successor->id] ? successor : heirs[successor->id];
      if (heir != nullptr && !heir->inputs.empty()) to = heir;
    }
    if (to == nullptr) continue;
    for (const std::string& origin : std::views::reverse(node->origins)) {
      if (!held.contains(origin)) bequests.emplace_back(to, origin);
    }
  }
  for (const auto& [to, origin] : bequests) {
    if (to->origins.size() < kMaxOrigins && std::ranges::count(to->origins, origin) == 0) {
      to->origins.insert(to->origins.begin(), origin);
    }
  }
}

}  // namespace

Graph Rewrite(const Graph& old, const RewriteRule& rule) {
  Graph graph;
  std::vector<Values> replacements(old.nodes().size());
  std::vector<std::vector<Node*>> successors;
  const auto find = [&](Value value) {
    return value ? replacements[value.node().id][value.index()] : value;
  };
  // A rule may replace the node that a provisional check is for.
  for (const Check& check : old.checks())
    graph.Require({check.left, check.relation, check.right, check.reason});
  for (const auto& [name, value] : old.inputs()) {
    replacements[value.node().id] = {graph.AddInput(name, value.type(), old.DefaultOf(name))};
  }
  for (const auto& node : old.nodes()) {
    if (node->Is("input")) continue;
    Values inputs = node->inputs;
    std::ranges::transform(inputs, inputs.begin(), find);
    graph.set_origins(node->origins);
    Values results = rule(graph, *node, inputs);
    if (results.empty()) results = graph.AddCopy(*node, inputs).results();
    if (!std::ranges::equal(results, node->types, MayBeEqual, &Value::type)) {
      Bug("a rewrite of %s changed its type from %s to %s", node->op->name,
          ToString(node->types[0]), ToString(results[0].type()));
    }
    successors.resize(graph.nodes().size());
    for (const Value& input : inputs) {
      if (input) successors[input.node().id].push_back(graph.nodes()[results[0].node().id].get());
    }
    replacements[node->id] = std::move(results);
  }
  for (const auto& [name, value] : old.outputs()) graph.AddOutput(name, find(value));
  graph.set_origins({});
  InheritOrigins(graph, successors);
  graph.RemoveDeadNodes();
  return graph;
}

}  // namespace ferry
