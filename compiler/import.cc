#include "compiler/import.h"

#include <algorithm>
#include <ranges>
#include <set>
#include <string>

#include "absl/strings/str_join.h"
#include "common/status.h"
#include "compiler/graph/specialize.h"
#include "compiler/graph/text.h"
#include "compiler/onnx/importer.h"
#include "compiler/onnx/model.h"

namespace ferry {
namespace {

// The taps that add an output: each once, and none that is an output already.
template <typename Ports>
std::vector<std::string> NewTaps(const std::vector<std::string>& taps, const Ports& outputs) {
  std::set<std::string> seen;
  for (const auto& output : outputs) seen.insert(output.name);
  std::vector<std::string> fresh;
  for (const std::string& tap : taps) {
    if (seen.insert(tap).second) fresh.push_back(tap);
  }
  return fresh;
}

[[noreturn]] void UnknownTap(const std::string& tap) {
  Fail("the model has no tensor \"%s\" to tap, outside its branches and loops", tap);
}

// A tap names a value or, since graphs from Python number their values, the node that makes it.
Graph ParseWithTaps(std::string_view text, const std::vector<std::string>& taps) {
  std::map<std::string, Value> values;
  Graph graph = ParseGraph(
      text, {.keeps_names = true,
             .on_value = [&](const std::string& name, Value value) { values[name] = value; }});
  for (const auto& node : std::views::reverse(graph.nodes())) {
    for (const std::string& origin : node->origins) values.try_emplace(origin, node->result());
  }
  for (const std::string& tap : NewTaps(taps, graph.outputs())) {
    if (!values.contains(tap)) UnknownTap(tap);
    graph.AddOutput(tap, values.at(tap));
  }
  return graph;
}

void RequireTensor(const onnx_import::Model& model, const std::string& tap) {
  using onnx_import::ModelNode;
  if (tap.empty()) UnknownTap(tap);
  const auto makes_it = [&](const ModelNode& node) {
    return std::ranges::count(node.outputs, tap) != 0;
  };
  if (std::ranges::any_of(model.nodes, makes_it) || model.initializers.contains(tap) ||
      std::ranges::count(model.inputs, tap, &onnx_import::ModelPort::name) != 0) {
    return;
  }
  const auto node = std::ranges::find(model.nodes, tap, &ModelNode::name);
  if (node == model.nodes.end()) UnknownTap(tap);
  Fail("\"%s\" is a node, not a tensor; tap its output \"%s\"", tap,
       absl::StrJoin(node->outputs, "\" or \""));
}

std::vector<std::string> OnnxTaps(const ModelSource& source, const std::vector<std::string>& taps) {
  if (taps.empty()) return {};
  const onnx_import::Model model = onnx_import::ParseModel(source);
  for (const std::string& tap : taps) RequireTensor(model, tap);
  return NewTaps(taps, model.outputs);
}

Graph ImportText(const ModelSource& source, const CompileOptions& options) {
  const Graph graph = ParseWithTaps(source.contents.view(), options.taps);
  std::set<std::string> symbols;
  for (const Graph::Port& port : graph.inputs()) {
    for (const Size& size : port.value.shape()) size.CollectSymbols(symbols);
  }
  for (const auto& [name, value] : options.dims) {
    // Quantising tests the names, and may have fixed some.
    if (!symbols.contains(name) && source.derivation.empty()) {
      Fail("the model has no dimension \"%s\"; it has: %s", name,
           symbols.empty() ? "none" : absl::StrJoin(symbols, ", "));
    }
  }
  return Specialize(graph, options.dims, options.fixed_inputs);
}

}  // namespace

Graph Import(const ModelSource& source, const CompileOptions& options) {
  if (LooksLikeGraphText(source.contents.view())) return ImportText(source, options);
  return ImportOnnx(source, options.dims, options.fixed_inputs, OnnxTaps(source, options.taps));
}

}  // namespace ferry
