#include "compiler/onnx/importer.h"

#include <algorithm>
#include <utility>

#include "common/status.h"
#include "compiler/onnx/functions.h"
#include "compiler/onnx/graph_importer.h"
#include "compiler/onnx/interface.h"
#include "compiler/onnx/node_order.h"
#include "compiler/onnx/support.h"

namespace ferry {
namespace onnx_import {
namespace {

Model ReadModel(const ModelSource& source) {
  Model model = ParseModel(source);
  InlineFunctions(model);
  RequireSupported(model);
  SortNodes(model);
  return model;
}

// A value or a size that was not given may be the cause of a failure.
Values ImportOrExplain(GraphImporter& importer, const Values& inputs,
                       const std::vector<Port>& ports,
                       const std::map<std::string, Tensor>& fixed_inputs) {
  try {
    return importer.Import(inputs);
  } catch (const Error& error) {
    if (error.code() == absl::StatusCode::kUnimplemented) RequireNeededValues(ports, fixed_inputs);
    if (!importer.scope().has_guessed()) throw;
    Unsupported(
        "%s; as the ranks of tensors depend on the inputs' sizes, fix those with --dim NAME=N",
        error.what());
  }
}

Graph Import(const Model& model, ExternalData external, const SymbolValues& dims,
             const std::map<std::string, Tensor>& fixed_inputs) {
  std::vector<Port> ports = InputPorts(model);
  const SymbolValues symbols = BindSymbols(ports, dims, fixed_inputs);
  Scope scope;
  Values inputs;
  for (Port& input : ports) {
    for (Size& size : input.shape) size = size.Substitute(symbols);
    const auto fixed = fixed_inputs.find(input.name);
    inputs.push_back(fixed != fixed_inputs.end()
                         ? scope.graph().AddConstant(fixed->second)
                         : scope.graph().AddInput(input.name, {input.dtype, input.shape}));
  }
  GraphImporter importer(model, external, scope);
  const Values values = ImportOrExplain(importer, inputs, ports, fixed_inputs);
  for (size_t i = 0; i < values.size(); ++i) {
    const ModelPort& output = model.outputs[i];
    if (scope.SequenceOf(values[i]) != nullptr)
      Unsupported("output \"%s\" is a sequence, but must be a tensor", output.name);
    if (ToDType(output.element_type).value_or(values[i].dtype()) != values[i].dtype()) {
      Fail("output \"%s\" is declared as %s, but the graph computes %s", output.name,
           ElementTypeName(output.element_type), ToString(values[i].type()));
    }
    scope.graph().AddOutput(output.name, values[i]);
  }
  return std::move(scope).Finish();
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
