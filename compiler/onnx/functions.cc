#include "compiler/onnx/functions.h"

#include <utility>

#include "common/status.h"
#include "compiler/graph/graph.h"
#include "compiler/onnx/operators.h"

namespace ferry::onnx_import {
namespace {

// Makes the nodes of one call.
class Instance {
 public:
  Instance(const ModelNode& call, const ModelFunction& function, int64_t& made)
      : call_(call),
        function_(function),
        prefix_(absl::StrFormat("%s@%d/", call.name, made++)),
        made_(made) {
    if (call.inputs.size() > function.inputs.size() ||
        call.outputs.size() > function.outputs.size()) {
      Fail("%s has more inputs or outputs than its function", Describe(call));
    }
    for (size_t i = 0; i < function.inputs.size(); ++i) {
      arguments_[function.inputs[i].name] = i < call.inputs.size() ? call.inputs[i] : "";
    }
  }

  std::vector<ModelNode> Nodes() const {
    std::vector<ModelNode> nodes = function_.nodes;
    for (ModelNode& node : nodes) Adapt(node);
    for (size_t i = 0; i < call_.outputs.size(); ++i) {
      if (call_.outputs[i].empty()) continue;
      nodes.push_back(
          {call_.name, "Identity", "", {Renamed(function_.outputs[i].name)}, {call_.outputs[i]}});
    }
    return nodes;
  }

 private:
  std::string Renamed(const std::string& name) const {
    if (name.empty()) return name;
    return arguments_.contains(name) ? arguments_.at(name) : prefix_ + name;
  }

  void Adapt(ModelNode& node) const {
    // A few functions that each call the next twice would otherwise fill the memory.
    if (++made_ > kMaxModelNodes)
      Fail("the model's functions come to more than %d nodes", kMaxModelNodes);
    node.name = call_.name + "/" + node.name;
    for (std::string& name : node.inputs) name = Renamed(name);
    for (std::string& name : node.outputs) name = Renamed(name);
    while (!node.inputs.empty() && node.inputs.back().empty()) node.inputs.pop_back();
    for (auto& [name, value] : std::exchange(node.attributes, {})) {
      if (const auto* reference = std::get_if<AttributeReference>(&value)) {
        const Attributes& source =
            call_.attributes.contains(reference->name) ? call_.attributes : function_.defaults;
        if (source.contains(reference->name)) node.attributes[name] = source.at(reference->name);
      } else if (const auto* graph = std::get_if<Subgraph>(&value)) {
        node.attributes[name] = Adapted(**graph);
      } else {
        node.attributes[name] = std::move(value);
      }
    }
  }

  Subgraph Adapted(const ModelGraph& original) const {
    auto graph = std::make_shared<ModelGraph>(original);
    for (ModelPort& port : graph->inputs) port.name = Renamed(port.name);
    for (ModelPort& port : graph->outputs) port.name = Renamed(port.name);
    graph->initializers.clear();
    for (const auto& [name, tensor] : original.initializers)
      graph->initializers.emplace(Renamed(name), tensor);
    for (ModelNode& node : graph->nodes) Adapt(node);
    return graph;
  }

  const ModelNode& call_;
  const ModelFunction& function_;
  std::string prefix_;
  int64_t& made_;
  std::map<std::string, std::string> arguments_;
};

std::vector<ModelNode> Inlined(std::vector<ModelNode> nodes, const Model& model, int depth,
                               int64_t& made) {
  std::vector<ModelNode> result;
  for (ModelNode& node : nodes) {
    if (depth > kMaxNesting) {
      Fail("%s lies within more than %d functions and subgraphs; a function may not call itself",
           Describe(node), kMaxNesting);
    }
    const auto function = model.functions.find({node.domain, node.op, node.overload});
    if (function == model.functions.end() || !FormsOf(node.domain, node.op).empty()) {
      for (ModelGraph* graph : node.subgraphs())
        graph->nodes = Inlined(std::move(graph->nodes), model, depth + 1, made);
      result.push_back(std::move(node));
      continue;
    }
    for (ModelNode& inner :
         Inlined(Instance(node, function->second, made).Nodes(), model, depth + 1, made)) {
      result.push_back(std::move(inner));
    }
  }
  return result;
}

}  // namespace

void InlineFunctions(Model& model) {
  int64_t made = 0;
  model.nodes = Inlined(std::move(model.nodes), model, 0, made);
}

}  // namespace ferry::onnx_import
