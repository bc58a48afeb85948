#include <map>

#include "compiler/graph/builder.h"
#include "compiler/graph/rewrite.h"
#include "compiler/passes/passes.h"

namespace ferry {
namespace {

// Attention's queries, keys and values.
constexpr size_t kMostMerged = 3;

// A product by constant weights, perhaps plus a constant bias, that is then only cut into heads. So
// it has no other tail to lose.
struct Projection {
  const Node* last;
  const Tensor* weights;
  const Tensor* bias;
};

using Users = std::vector<std::vector<const Node*>>;

std::optional<Projection> AsProjection(const Node& matmul, const Users& users) {
  const auto only_user = [&](const Node& node, std::string_view op) {
    const Node* user = users[node.id].size() == 1 ? users[node.id][0] : nullptr;
    return user != nullptr && user->Is(op) ? user : nullptr;
  };
  if (!matmul.Is("matmul") || matmul.inputs[1].rank() != 2) return std::nullopt;
  Projection projection = {&matmul, matmul.inputs[1].constant(), nullptr};
  if (const Node* add = only_user(matmul, "add")) {
    const Value bias = add->inputs[add->inputs[0] == matmul.result() ? 1 : 0];
    if (bias.constant() == nullptr || bias.shape() != Shape{matmul.types[0].shape.back()})
      return std::nullopt;
    projection = {add, projection.weights, bias.constant()};
  }
  const bool suits =
      projection.weights != nullptr && only_user(*projection.last, "reshape") != nullptr;
  return suits ? std::optional(projection) : std::nullopt;
}

// Gives each projection's part of their joint result.
Values Merge(Value x, const std::vector<Projection>& projections) {
  Graph& graph = x.graph();
  Values weights;
  Values biases;
  bool has_bias = false;
  for (const Projection& p : projections) {
    const Value w = weights.emplace_back(graph.AddConstant(*p.weights));
    const Tensor zeros = Tensor::FromDoubles(w.dtype(), {p.weights->dims()[1]},
                                             std::vector<double>(p.weights->dims()[1]));
    biases.push_back(graph.AddConstant(p.bias != nullptr ? *p.bias : zeros));
    has_bias |= p.bias != nullptr;
  }
  Value all = Apply("matmul", {x, Apply("concat", weights, {{"axis", 1}})});
  if (has_bias) all = all + Apply("concat", biases, {{"axis", 0}});
  graph.set_origins({});
  Values parts;
  for (Size begin = 0; const Value& w : weights) {
    parts.push_back(SliceAxis(all, all.rank() - 1, begin, w.shape()[1]));
    begin = begin + w.shape()[1];
  }
  return parts;
}

}  // namespace

Graph MergeProjections(const Graph& graph) {
  const Users users = UsersOf(graph);
  // By their left operand, and with the nodes that they stand for.
  std::map<Value, std::pair<std::vector<Projection>, std::vector<std::string>>> families;
  std::map<const Node*, Value> operand_of;
  for (const auto& node : graph.nodes()) {
    const std::optional<Projection> projection = AsProjection(*node, users);
    if (!projection || families[node->inputs[0]].first.size() == kMostMerged) continue;
    auto& [projections, origins] = families[node->inputs[0]];
    projections.push_back(*projection);
    origins = Join(origins, node->origins);
    if (projection->last != node.get()) origins = Join(origins, projection->last->origins);
    operand_of[node.get()] = node->inputs[0];
  }

  std::map<const Node*, Value> replacements;
  return Rewrite(graph, [&](Graph& merged, const Node& node, const Values& inputs) -> Values {
    if (const auto found = operand_of.find(&node); found != operand_of.end()) {
      const auto [projections, origins] = std::exchange(families[found->second], {});
      if (projections.size() > 1) {
        merged.set_origins(origins);
        const Values parts = Merge(inputs[0], projections);
        for (size_t i = 0; i < parts.size(); ++i) replacements[projections[i].last] = parts[i];
        merged.set_origins({});
      }
    }
    const auto found = replacements.find(&node);
    return found == replacements.end() ? Values{} : Values{found->second};
  });
}

}  // namespace ferry
