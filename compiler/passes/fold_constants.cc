#include <algorithm>

#include "compiler/graph/interpreter.h"
#include "compiler/graph/op.h"
#include "compiler/graph/rewrite.h"
#include "compiler/passes/passes.h"

namespace ferry {
namespace {

// A result this small is folded however small its inputs are.
constexpr int64_t kSmallResult = 4096;

bool HasSymbols(const Attrs& attrs) {
  return std::ranges::any_of(attrs, [](const auto& entry) {
    const auto* size = std::get_if<Size>(&entry.second);
    const auto* sizes = std::get_if<Shape>(&entry.second);
    return (size != nullptr && !size->constant()) || (sizes != nullptr && !ConstantDims(*sizes));
  });
}

// For a node whose inputs are constant.
bool WorthFolding(const Node& node) {
  if (node.Is("input") || node.op->name.starts_with("dequantize") || HasSymbols(node.attrs))
    return false;
  if (node.Is("constant") || node.Is("pack_panels")) return true;
  Size read = 0;
  for (const Value& input : node.inputs) read = read + (input ? Product(input.shape()) : 0);
  return std::ranges::all_of(node.types, [&](const TensorType& type) {
    return ConstantDims(type.shape) &&
           ProvablyAtMost(Product(type.shape), Max(2 * read, kSmallResult));
  });
}

std::vector<bool> FindFoldable(const Graph& graph) {
  std::vector<bool> foldable(graph.nodes().size());
  for (const auto& node : graph.nodes()) {
    const auto known = [&](Value input) { return !input || foldable[input.node().id]; };
    foldable[node->id] = std::ranges::all_of(node->inputs, known) && WorthFolding(*node);
  }
  return foldable;
}

}  // namespace

Graph FoldConstants(const Graph& graph) {
  const std::vector<bool> foldable = FindFoldable(graph);
  const auto users = UsersOf(graph);
  // A step on the way to a packed weight is as large as the weight, so each is dropped as soon as
  // it has been read, and never enters the new graph.
  std::vector<std::vector<Tensor>> results(graph.nodes().size());
  std::vector<size_t> reads(graph.nodes().size());
  const auto needed_later = [&](const Node* user) {
    return user == nullptr || !foldable[user->id];
  };

  return Rewrite(graph, [&](Graph& folded, const Node& node, const Values&) -> Values {
    if (!foldable[node.id]) return {};
    std::vector<Tensor> inputs;
    for (const Value& input : node.inputs) {
      inputs.push_back(input ? results[input.node().id][input.index()] : Tensor());
      if (input && ++reads[input.node().id] == users[input.node().id].size()) {
        results[input.node().id].clear();
      }
    }
    results[node.id] =
        node.Is("constant") ? std::vector{*node.result().constant()} : EvaluateNode(node, inputs);
    if (std::ranges::none_of(users[node.id], needed_later)) return {};
    Values constants;
    for (const Tensor& tensor : results[node.id]) constants.push_back(folded.AddConstant(tensor));
    return constants;
  });
}

}  // namespace ferry
