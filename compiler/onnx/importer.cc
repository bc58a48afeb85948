#include "compiler/onnx/importer.h"

#include <algorithm>
#include <string_view>
#include <unordered_map>
#include <utility>

#include "common/status.h"
#include "compiler/onnx/interface.h"
#include "compiler/onnx/node_order.h"
#include "compiler/onnx/node_reader.h"
#include "compiler/onnx/support.h"

namespace ferry {
namespace onnx_import {
namespace {

Model ReadModel(const ModelSource& source) {
  Model model = ParseModel(source);
  RequireSupported(model);
  SortNodes(model);
  return model;
}

// Adds a model's nodes to a graph, and keeps the value of each of its tensors.
class GraphImporter {
 public:
  GraphImporter(const Model& model, ExternalData& external, Graph& graph)
      : model_(model), known_(graph), context_{graph, known_, external} {}

  void Define(const std::string& name, Value value) { values_[name] = value; }

  void ImportNodes() {
    std::vector<std::string> refusals;
    for (const ModelNode& node : model_.nodes) {
      // A node that follows a refused one cannot be judged.
      const auto is_defined = [&](const std::string& name) { return IsDefined(name); };
      if (!std::ranges::all_of(node.inputs, is_defined)) continue;
      try {
        ImportNode(node);
      } catch (const Error& error) {
        if (error.code() != absl::StatusCode::kUnimplemented) {
          throw Error(error.code(), Describe(node) + ": " + error.what());
        }
        refusals.push_back(Refusal(model_, node, error.what()));
      }
    }
    context_.graph.set_origins({});
    RequireNoRefusals(refusals);
  }

  // An initializer is loaded when it is first asked for.
  Value ValueOf(const std::string& name) {
    if (name.empty()) return {};
    if (!values_.contains(name)) {
      Define(name, context_.graph.AddConstant(model_.initializers.at(name).Load(context_.external),
                                              name));
    }
    return values_.at(name);
  }

 private:
  bool IsDefined(const std::string& name) const {
    return name.empty() || values_.contains(name) || model_.initializers.contains(name);
  }

  void ImportNode(const ModelNode& node) {
    context_.graph.set_origins({node.name});
    Values inputs;
    for (const std::string& name : node.inputs) inputs.push_back(ValueOf(name));
    const Operator& op = OperatorOf(model_, node);
    NodeReader reader(node, op, std::move(inputs), context_);
    const Results results = op.row.import(reader);
    reader.RequireAllRead();
    for (int i = 0; i < reader.output_count(); ++i) {
      if (!reader.Wants(i)) continue;
      if (i >= std::ssize(results)) Fail("it has no output %d, \"%s\"", i, node.outputs[i]);
      Define(node.outputs[i], known_.Settle(results[i]));
    }
  }

  const Model& model_;
  KnownValues known_;
  ImportContext context_;
  std::unordered_map<std::string, Value> values_;
};

Graph Import(const Model& model, ExternalData external, const SymbolValues& dims,
             const std::map<std::string, Tensor>& fixed_inputs) {
  std::vector<Port> inputs = InputPorts(model);
  const SymbolValues symbols = BindSymbols(inputs, dims, fixed_inputs);
  Graph graph;
  GraphImporter importer(model, external, graph);
  for (Port& input : inputs) {
    for (Size& size : input.shape) size = size.Substitute(symbols);
    const auto fixed = fixed_inputs.find(input.name);
    importer.Define(input.name, fixed != fixed_inputs.end()
                                    ? graph.AddConstant(fixed->second)
                                    : graph.AddInput(input.name, {input.dtype, input.shape}));
  }
  importer.ImportNodes();
  for (const ModelPort& output : model.outputs) {
    const Value value = importer.ValueOf(output.name);
    if (ToDType(output.element_type).value_or(value.dtype()) != value.dtype()) {
      Fail("output \"%s\" is declared as %s, but the graph computes %s", output.name,
           ElementTypeName(output.element_type), ToString(value.type()));
    }
    graph.AddOutput(output.name, value);
  }
  graph.CommitChecks();
  graph.RemoveDeadNodes();
  return graph;
}

ModelInterface InterfaceOf(const Model& model, const ExternalData& external) {
  ModelInterface ports{InputPorts(model)};
  for (const std::string& location : model.external_locations) {
    ports.external_files.push_back(external.Locate(location));
  }
  if (std::ranges::count(model.outputs, 0, &ModelPort::element_type) == 0) {
    for (const ModelPort& output : model.outputs) {
      ports.outputs.push_back(
          {output.name, ToDType(output.element_type).value(), DeclaredShape(model, output)});
    }
  } else {
    // Only importing can tell a type that the model leaves out.
    const Graph graph = Import(model, external, {}, {});
    for (const auto& [name, value] : graph.outputs()) {
      ports.outputs.push_back({name, value.dtype(), value.shape()});
    }
  }
  return ports;
}

}  // namespace
}  // namespace onnx_import

ModelInterface ReadOnnxInterface(const ModelSource& source) {
  return onnx_import::InterfaceOf(onnx_import::ReadModel(source),
                                  onnx_import::ExternalData(source.path));
}

Graph ImportOnnx(const ModelSource& source, const SymbolValues& dims,
                 const std::map<std::string, Tensor>& fixed_inputs,
                 const std::vector<std::string>& taps) {
  onnx_import::Model model = onnx_import::ReadModel(source);
  for (const std::string& tap : taps) model.outputs.push_back({tap});
  onnx_import::SortNodes(model);
  return onnx_import::Import(model, onnx_import::ExternalData(source.path), dims, fixed_inputs);
}

}  // namespace ferry
