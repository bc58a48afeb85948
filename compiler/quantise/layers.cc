#include "compiler/quantise/layers.h"

#include <fnmatch.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "common/status.h"
#include "compiler/graph/builder.h"
#include "compiler/ops/quantised.h"

namespace ferry::quantise {
namespace {

// Those of its regions too.
std::vector<const Node*> AllNodes(const Graph& graph) {
  std::vector<const Node*> nodes;
  for (const auto& node : graph.nodes()) {
    nodes.push_back(node.get());
    for (const Graph& region : node->regions) nodes = Join(std::move(nodes), AllNodes(region));
  }
  return nodes;
}

bool Matches(const std::string& pattern, const Node& node) {
  return std::ranges::any_of(node.origins, [&](const std::string& name) {
    return name == pattern || fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
  });
}

bool IsLayer(const Node& node) { return node.Is("conv") || node.Is("matmul"); }

// Empty if nothing does.
std::string WhatRulesOut(const Node& node) {
  const DType dtype = node.types[0].dtype;
  if (dtype != DType::kFloat32) {
    return absl::StrFormat("it computes in %s, and only float32 is quantised", Name(dtype));
  }
  if (node.inputs[1].From("dequantize_blocks") != nullptr)
    return "its weights are quantised already";
  const Tensor* weights = node.inputs[1].constant();
  if (weights == nullptr) return "its second operand is not a constant";
  if (weights->elements() == 0) return "it has no weights";
  if (!std::ranges::all_of(weights->As<float>(), [](float w) { return std::isfinite(w); })) {
    return "its weights hold a NaN or an infinity";
  }
  const Dims& dims = weights->dims();
  const int64_t terms = node.Is("conv") ? weights->elements() / dims[0] : dims.end()[-2];
  if (terms > kDeepestProduct) return absl::StrFormat("a sum of its %d terms may overflow", terms);
  return "";
}

}  // namespace

const std::string* Patterns::Matching(const Node& node) const {
  const auto found = std::ranges::find_if(
      patterns_, [&](const std::string& pattern) { return Matches(pattern, node); });
  return found == patterns_.end() ? nullptr : &*found;
}

void Patterns::RequireMatches(const Graph& graph) const {
  std::vector<const Node*> named = AllNodes(graph);
  std::erase_if(named, [](const Node* node) { return node->origins.empty(); });
  for (const std::string& pattern : patterns_) {
    if (std::ranges::any_of(named, [&](const Node* node) { return Matches(pattern, *node); }))
      continue;
    const auto layer = std::ranges::find_if(named, [](const Node* node) { return IsLayer(*node); });
    Fail(
        "the pattern \"%s\", to keep in float, matches no node; it must match a whole name%s, and "
        "* stands for any text",
        pattern, layer == named.end() ? "" : ", such as \"" + (*layer)->origins.back() + "\"");
  }
}

std::vector<Layer> FindLayers(const Graph& graph, const Patterns& keep_float) {
  std::vector<Layer> layers;
  for (const Node* node : AllNodes(graph)) {
    if (!IsLayer(*node)) continue;
    if (const std::string* pattern = keep_float.Matching(*node)) {
      layers.push_back({node, absl::StrFormat("it matches \"%s\"", *pattern)});
    } else {
      layers.push_back(
          {node, node->graph == &graph ? WhatRulesOut(*node) : "it is inside a branch or a loop"});
    }
  }
  return layers;
}

bool CommutesWithRounding(const Node& node) {
  return node.Is("max_pool") || node.Is("reshape") || node.Is("transpose") || node.Is("concat");
}

Values ConcatParts(Value value) {
  Values parts;
  std::set<Value> seen;
  for (Values pending = {value}; !pending.empty();) {
    const Value next = pending.back();
    pending.pop_back();
    if (!seen.insert(next).second) continue;
    if (CommutesWithRounding(next.node())) {
      pending = Join(std::move(pending), next.node().inputs);
    } else if (next.constant() == nullptr) {
      parts.push_back(next);
    }
  }
  return parts.size() > 1 ? parts : Values();
}

bool Rounds(const Node& node) {
  return (node.Is("quantize") || node.Is("round_steps")) && node.inputs[0].constant() == nullptr;
}

bool IsQuantised(const Graph& graph) {
  return std::ranges::any_of(AllNodes(graph), [](const Node* node) { return Rounds(*node); });
}

}  // namespace ferry::quantise
