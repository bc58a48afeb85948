#include "compiler/onnx/support.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "common/status.h"

namespace ferry::onnx_import {
namespace {

using Reasons = std::vector<std::string>;

void CheckElementType(const std::string& what, int64_t element_type, Reasons& reasons) {
  if (ToDType(element_type)) return;
  reasons.push_back(absl::StrFormat("%s has element type %s, which is not supported", what,
                                    ElementTypeName(element_type)));
}

void CheckPort(const std::string& side, const ModelPort& port, Reasons& reasons) {
  const std::string what = absl::StrFormat("%s \"%s\"", side, port.name);
  if (!port.is_tensor) {
    reasons.push_back(what +
                      " is not a tensor; sequences, maps and optionals are not supported there");
  } else if (port.element_type != 0 || side == "input") {
    CheckElementType(what, port.element_type, reasons);
  }
}

void CheckAttributes(const ModelNode& node, const Operator& op, Reasons& reasons) {
  for (const auto& [name, value] : node.attributes) {
    const std::string what = absl::StrFormat("attribute \"%s\"", name);
    const auto parameter = std::ranges::find(op.attributes, name, &Parameter::name);
    if (parameter == op.attributes.end()) {
      reasons.push_back(what + " is not supported");
    } else if (const auto* tensor = std::get_if<StoredTensor>(&value)) {
      CheckElementType(what, tensor->element_type(), reasons);
    } else if (parameter->is_element_type && std::holds_alternative<int64_t>(value) &&
               std::get<int64_t>(value) != 0) {
      CheckElementType(what, std::get<int64_t>(value), reasons);
    }
  }
}

void CheckInputsAndOutputs(const ModelGraph& graph, const ModelNode& node, const Operator& op,
                           Reasons& reasons) {
  if (!node.inputs.empty() && op.InputAt(node.inputs.size() - 1) == nullptr) {
    reasons.push_back(absl::StrFormat("it has %d inputs, but takes at most %d", node.inputs.size(),
                                      op.inputs.size()));
  }
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    const std::string& input = node.inputs[i];
    const auto found = graph.initializers.find(input);
    if (found == graph.initializers.end()) continue;
    if (found->second.is_narrow() && op.InputAt(i) != nullptr && op.InputAt(i)->may_be_narrow)
      continue;
    CheckElementType(absl::StrFormat("input \"%s\"", input), found->second.element_type(), reasons);
  }
  for (size_t i = op.row.max_outputs; i < node.outputs.size(); ++i) {
    if (node.outputs[i].empty()) continue;
    reasons.push_back(absl::StrFormat("output %d, \"%s\", is not supported", i, node.outputs[i]));
  }
}

Reasons ReasonsAgainst(const Model& model, const ModelGraph& graph, const ModelNode& node) {
  const std::optional<OpsetRange> supported = OpsetsOf(node.domain);
  if (node.domain == "com.microsoft.nchwc") {
    return {
        "ONNX Runtime wrote this for one kind of CPU; give the model from before that, or optimise "
        "it with ORT_ENABLE_EXTENDED"};
  }
  if (!supported) return {"operators of this domain are not supported"};
  const std::vector<Operator>& forms = FormsOf(node.domain, node.op);
  const bool standard = node.domain.empty();
  if (!model.opsets.contains(node.domain)) {
    return {standard ? "the model imports no opset of ONNX's own operators"
                     : "the model imports no opset of this domain; add one to its opset_import"};
  }
  if (forms.empty()) {
    return {node.domain == kFerryDomain ? "there is no such operator; see `ferry ops`"
                                        : "the operator is not supported"};
  }
  const int64_t opset = model.opsets.at(node.domain);
  const Operator* op = FindOperator(node.domain, node.op, opset);
  if (op == nullptr || opset > supported->newest) {
    return {absl::StrFormat(
        "the operator is supported at opsets %d to %d; %s",
        std::max(forms.front().row.since, supported->oldest), supported->newest,
        standard ? "convert the model with onnx.version_converter" : "upgrade TensorFerry")};
  }
  Reasons reasons;
  CheckAttributes(node, *op, reasons);
  CheckInputsAndOutputs(graph, node, *op, reasons);
  return reasons;
}

void CheckNodes(const Model& model, const ModelGraph& graph, Reasons& refusals) {
  for (const ModelNode& node : graph.nodes) {
    const Reasons reasons = ReasonsAgainst(model, graph, node);
    if (!reasons.empty()) refusals.push_back(Refusal(model, node, absl::StrJoin(reasons, "; ")));
    for (const ModelGraph* subgraph : node.subgraphs()) CheckNodes(model, *subgraph, refusals);
  }
}

}  // namespace

void RequireSupported(const Model& model) {
  std::vector<std::string> refusals;
  for (const ModelPort& input : model.inputs) CheckPort("input", input, refusals);
  CheckNodes(model, model, refusals);
  for (const ModelPort& output : model.outputs) CheckPort("output", output, refusals);
  RequireNoRefusals(refusals);
}

const Operator& OperatorOf(const Model& model, const ModelNode& node) {
  return *FindOperator(node.domain, node.op, model.opsets.at(node.domain));
}

std::string Refusal(const Model& model, const ModelNode& node, const std::string& reason) {
  const auto opset = model.opsets.find(node.domain);
  return absl::StrFormat("node \"%s\" (%s, opset %s): %s", node.name,
                         node.domain.empty() ? node.op : node.domain + "." + node.op,
                         opset == model.opsets.end() ? "not given" : std::to_string(opset->second),
                         reason);
}

void RequireNoRefusals(const std::vector<std::string>& refusals) {
  if (refusals.empty()) return;
  Unsupported("the model has %d unsupported %s:\n  %s", refusals.size(),
              refusals.size() == 1 ? "part" : "parts", absl::StrJoin(refusals, "\n  "));
}

}  // namespace ferry::onnx_import
