#include "compiler/quantise/streams.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "compiler/graph/op.h"

namespace ferry::quantise {
namespace {

using Nodes = std::set<const Node*>;
using Users = std::vector<std::vector<const Node*>>;

Nodes InIntegers(const std::vector<Layer>& layers) {
  Nodes nodes;
  for (const Layer& layer : layers) {
    if (layer.in_integers()) nodes.insert(layer.node);
  }
  return nodes;
}

// A clip is a maximum and a minimum.
bool FitsInTail(const Node& node) {
  return node.Is("add") || node.Is("relu") || node.Is("maximum") || node.Is("minimum");
}

// For each node, by id, whether it is one of `integers` or follows from one in bytes.
std::vector<bool> FromIntegers(const Graph& graph, const Nodes& integers,
                               const Patterns& keep_float) {
  std::vector<bool> follows(graph.nodes().size());
  const auto does = [&](Value input) -> bool { return input && follows[input.node().id]; };
  for (const auto& node : graph.nodes()) {
    const bool passes =
        (FitsInTail(*node) || CommutesWithRounding(*node)) && keep_float.Matching(*node) == nullptr;
    follows[node->id] =
        integers.contains(node.get()) || (passes && std::ranges::any_of(node->inputs, does));
  }
  return follows;
}

// For each node, by id, whether a user must have its result unrounded.
std::vector<bool> WantedInFloat(const Graph& graph, const Users& users, const Nodes& integers,
                                const Patterns& keep_float) {
  std::vector<bool> wanted(graph.nodes().size());
  const auto wants = [&](const Node* user) -> bool {
    if (user == nullptr || keep_float.Matching(*user) != nullptr) return true;
    if (user->Is("conv") || user->Is("matmul")) return !integers.contains(user);
    if (CommutesWithRounding(*user) || user->op->pattern == Fusion::kInjective)
      return wanted[user->id];
    return user->Is("softmax") || user->Is("log_softmax") || user->Is("layer_norm") ||
           user->Is("rms_norm") || user->op->runner != OpDef::Runner::kKernel;
  };
  for (const auto& node : std::views::reverse(graph.nodes())) {
    wanted[node->id] = std::ranges::any_of(users[node->id], wants);
  }
  return wanted;
}

// The result of the tail that `value` is in.
Value EndOfTail(Value value, const Users& users) {
  while (users[value.node().id].size() == 1) {
    const Node* user = users[value.node().id][0];
    if (user == nullptr || !FitsInTail(*user)) break;
    value = user->result();
  }
  return value;
}

}  // namespace

Values Shortcuts(const Graph& graph, const std::vector<Layer>& layers) {
  const Nodes integers = InIntegers(layers);
  const Users users = UsersOf(graph);
  const auto is_product = [&](Value value) {
    if (users[value.node().id].size() != 1) return false;
    const Node* bias = value.From("add");
    for (int side = 0; bias != nullptr && side < 2; ++side) {
      if (bias->inputs[side].constant() != nullptr) value = bias->inputs[1 - side];
    }
    return integers.contains(&value.node());
  };
  Values shortcuts;
  for (const auto& node : graph.nodes()) {
    if (!node->Is("add") || !std::ranges::all_of(node->inputs, is_product)) continue;
    shortcuts.push_back(std::ranges::min(node->inputs, {}, [](Value v) { return v.node().id; }));
  }
  return shortcuts;
}

std::map<Value, const Grid*> FindStreams(const Graph& graph, const std::vector<Layer>& layers,
                                         const std::map<Value, Grid>& grids,
                                         const Patterns& keep_float) {
  const Nodes integers = InIntegers(layers);
  const Users users = UsersOf(graph);
  const std::vector<bool> from_integers = FromIntegers(graph, integers, keep_float);
  const std::vector<bool> wanted_in_float = WantedInFloat(graph, users, integers, keep_float);
  std::map<Value, const Grid*> streams;
  const auto round = [&](Value value, const Grid& grid) {
    const int id = value.node().id;
    if (from_integers[id] && !wanted_in_float[id] && grid.factors.empty())
      streams.emplace(value, &grid);
  };

  for (const Node* layer : integers) round(layer->inputs[0], grids.at(layer->inputs[0]));
  // Rounding before a pool or a concat gives the same bytes as rounding after it.
  for (const auto& node : std::views::reverse(graph.nodes())) {
    const auto stream = streams.find(node->result());
    if (stream == streams.end() || !CommutesWithRounding(*node)) continue;
    for (const Value& input : node->inputs) {
      if (users[input.node().id].size() == 1) round(input, *stream->second);
    }
  }
  for (const Value& shortcut : Shortcuts(graph, layers)) {
    if (streams.contains(EndOfTail(shortcut, users)) && grids.contains(shortcut))
      round(shortcut, grids.at(shortcut));
  }
  return streams;
}

}  // namespace ferry::quantise
