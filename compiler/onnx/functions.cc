#include "compiler/onnx/functions.h"

#include <utility>

#include "common/status.h"
#include "compiler/graph/graph.h"
#include "compiler/onnx/operators.h"

namespace ferry::onnx_import {
namespace {

// Of names and attributes, which each call copies.
constexpr int64_t kMaxInlinedBytes = 128 << 20;

// What inlining has made so far.
struct Made {
  void Add(int64_t more_nodes, size_t more_bytes) {
    nodes += more_nodes;
    bytes += static_cast<int64_t>(more_bytes);
    if (nodes > kMaxModelNodes)
      Fail("the model's functions come to more than %d nodes", kMaxModelNodes);
    if (bytes > kMaxInlinedBytes)
      Fail("the model's functions come to more than %d MiB of names and attributes",
           kMaxInlinedBytes >> 20);
  }

  int64_t nodes = 0;
  int64_t bytes = 0;
};

template <typename Held>
size_t BytesOf(const Held& held) {
  size_t bytes = sizeof(held);
  if constexpr (std::is_same_v<Held, std::vector<std::string>>) {
    for (const std::string& each : held) bytes += BytesOf(each);
  } else if constexpr (requires { held.data(); }) {
    bytes += held.size() * sizeof(held[0]);
  }
  return bytes;
}

const ModelFunction* FunctionFor(const ModelNode& node, const Model& model) {
  const auto found = model.functions.find({node.domain, node.op, node.overload});
  return found != model.functions.end() && FormsOf(node.domain, node.op).empty() ? &found->second
                                                                                 : nullptr;
}

// A few functions that each call the next twice would fill the memory, so their nodes are counted
// before any is made. What lies too deep counts as none, and is refused later.
int64_t CountInlined(const ModelGraph& graph, const Model& model, int depth,
                     std::map<const ModelGraph*, int64_t>& counts) {
  if (depth > kMaxNesting) return 0;
  if (!counts.emplace(&graph, 0).second) return counts.at(&graph);
  Made made;
  for (const ModelNode& node : graph.nodes) {
    const ModelFunction* function = FunctionFor(node, model);
    made.Add(1 + (function != nullptr ? CountInlined(*function, model, depth + 1, counts) : 0), 0);
    for (const ModelGraph* inner : node.subgraphs())
      made.Add(CountInlined(*inner, model, depth + 1, counts), 0);
  }
  return counts[&graph] = made.nodes;
}

// Makes the nodes of one call.
class Instance {
 public:
  Instance(const ModelNode& call, const ModelFunction& function, Made& made)
      : call_(call),
        function_(function),
        prefix_(absl::StrFormat("%s@%d/", call.name, made.nodes++)),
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
    std::string renamed = arguments_.contains(name) ? arguments_.at(name) : prefix_ + name;
    made_.Add(0, BytesOf(renamed));
    return renamed;
  }

  void Adapt(ModelNode& node) const {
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
    made_.Add(1, node.name.size() + node.op.size() + node.domain.size() + node.overload.size());
    for (const auto& [name, value] : node.attributes)
      made_.Add(0,
                BytesOf(name) + std::visit([](const auto& held) { return BytesOf(held); }, value));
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
  Made& made_;
  std::map<std::string, std::string> arguments_;
};

std::vector<ModelNode> Inlined(std::vector<ModelNode> nodes, const Model& model, int depth,
                               Made& made) {
  std::vector<ModelNode> result;
  for (ModelNode& node : nodes) {
    if (depth > kMaxNesting) {
      Fail("%s lies within more than %d functions and subgraphs; a function may not call itself",
           Describe(node), kMaxNesting);
    }
    const ModelFunction* function = FunctionFor(node, model);
    if (function == nullptr) {
      for (ModelGraph* graph : node.subgraphs())
        graph->nodes = Inlined(std::move(graph->nodes), model, depth + 1, made);
      result.push_back(std::move(node));
      continue;
    }
    for (ModelNode& inner :
         Inlined(Instance(node, *function, made).Nodes(), model, depth + 1, made)) {
      result.push_back(std::move(inner));
    }
  }
  return result;
}

}  // namespace

void InlineFunctions(Model& model) {
  std::map<const ModelGraph*, int64_t> counts;
  CountInlined(model, model, 0, counts);
  Made made;
  model.nodes = Inlined(std::move(model.nodes), model, 0, made);
}

}  // namespace ferry::onnx_import
