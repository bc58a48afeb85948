#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "compiler/graph/builder.h"
#include "compiler/ops/registry.h"
#include "compiler/passes/grouping.h"
#include "compiler/passes/passes.h"

namespace ferry {
namespace {

using ValueMap = std::map<Value, Value>;

// A contraction's come first, as a kernel is known by the first.
std::vector<std::string> OriginsOf(Group group) {
  std::ranges::stable_partition(
      group, [](const Node* n) { return n->op->pattern == Fusion::kFusableOutput; });
  std::vector<std::string> origins;
  for (const Node* node : group) {
    for (const std::string& origin : node->origins) {
      if (std::ranges::count(origins, origin) == 0) origins.push_back(origin);
    }
  }
  return origins;
}

Value AddFused(Graph& graph, const Values& inputs, Graph body) {
  std::vector<Graph> regions;
  regions.push_back(std::move(body));
  return graph.AddNode(GetOp("fused"), inputs, {}, std::move(regions)).result();
}

class Fuser {
 public:
  Fuser(const Graph& old, const Target& target) {
    for (const Check& check : old.checks()) graph_.Require(check);
    for (const auto& [name, value] : old.inputs()) {
      outer_[value] = graph_.AddInput(name, value.type(), old.DefaultOf(name));
    }
    for (const Group& group : FindGroups(old, target)) {
      graph_.set_origins(OriginsOf(group));
      const bool only_reshapes =
          std::ranges::all_of(group, [](const Node* node) { return node->Is("reshape"); });
      outer_[group.back()->result()] = only_reshapes ? Alias(group) : Kernel(group);
    }
    for (const auto& [name, value] : old.outputs()) {
      graph_.set_origins(value.node().origins);
      graph_.AddOutput(name, WithOwnMemory(Outer(value)));
    }
    graph_.set_origins({});
  }

  Graph Finish() && { return std::move(graph_); }

 private:
  // A value of the old graph that is stored, in the new one.
  Value Outer(Value value) {
    Value& found = outer_[value];
    if (!found) found = graph_.AddConstant(*value.constant());
    return found;
  }

  Value Alias(const Group& group) {
    return graph_.AddCopy(*group.back(), {Outer(group.front()->inputs[0])}).result();
  }

  Value Kernel(const Group& group) {
    Graph body;
    ValueMap inner;
    Values inputs;
    const auto find = [&](Value value) {
      if (!value) return value;
      Value& found = inner[value];
      if (!found && IsLiteral(value)) found = body.AddConstant(*value.constant());
      if (!found) {
        found = body.AddInput("p" + std::to_string(inputs.size()), value.type());
        inputs.push_back(Outer(value));
      }
      return found;
    };
    for (const Node* node : group) {
      Values operands = node->inputs;
      std::ranges::transform(operands, operands.begin(), find);
      inner[node->result()] = body.AddCopy(*node, operands).result();
    }
    body.AddOutput("result", inner[group.back()->result()]);
    return AddFused(graph_, inputs, std::move(body));
  }

  // Copies an output that would share its memory with an input, a constant or another output.
  Value WithOwnMemory(Value value) {
    Value stored = value;
    while (stored.node().Is("reshape")) stored = stored.node().inputs[0];
    if (stored.node().Is("fused") && claimed_.insert(stored).second) return value;
    Graph body;
    body.AddOutput("result", body.Add("copy", {body.AddInput("p0", value.type())}));
    return AddFused(graph_, {value}, std::move(body));
  }

  Graph graph_;
  ValueMap outer_;
  std::set<Value> claimed_;
};

}  // namespace

Graph Fuse(const Graph& graph, const Target& target) { return Fuser(graph, target).Finish(); }

}  // namespace ferry
