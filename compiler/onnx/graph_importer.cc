#include "compiler/onnx/graph_importer.h"

#include <algorithm>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "common/status.h"
#include "compiler/onnx/node_reader.h"
#include "compiler/onnx/support.h"

namespace ferry::onnx_import {

Values GraphImporter::Import(const Values& inputs) {
  for (size_t i = 0; i < inputs.size(); ++i) values_[graph_.inputs[i].name] = inputs[i];
  const absl::Cleanup restore = [&, origins = scope_.graph().origins()] {
    scope_.graph().set_origins(origins);
  };
  std::vector<std::string> refusals;
  for (const ModelNode& node : graph_.nodes) {
    // A node that follows a refused one cannot be judged.
    const auto is_defined = [&](const std::string& name) { return IsDefined(name); };
    if (!std::ranges::all_of(node.inputs, is_defined) ||
        !std::ranges::all_of(node.captures, is_defined))
      continue;
    try {
      ImportNode(node);
    } catch (const Error& error) {
      if (error.code() != absl::StatusCode::kUnimplemented) {
        throw Error(error.code(), Describe(node) + ": " + error.what());
      }
      refusals.push_back(Refusal(model_, node, error.what()));
    }
  }
  RequireNoRefusals(refusals);
  Values outputs;
  for (const ModelPort& output : graph_.outputs) outputs.push_back(ValueOf(output.name));
  return outputs;
}

Values GraphImporter::ImportSubgraph(const ModelGraph& graph, Scope& scope, const Values& inputs) {
  if (graph.inputs.size() != inputs.size()) {
    Fail("its subgraph has %d inputs, but must have %d", graph.inputs.size(), inputs.size());
  }
  return GraphImporter(*this, graph, scope).Import(inputs);
}

bool GraphImporter::IsDefined(const std::string& name) const {
  return name.empty() || values_.contains(name) || graph_.initializers.contains(name) ||
         (outer_ != nullptr && outer_->IsDefined(name));
}

const StoredTensor* GraphImporter::NarrowInitializer(const std::string& name) const {
  const auto stored = graph_.initializers.find(name);
  if (stored != graph_.initializers.end())
    return stored->second.is_narrow() ? &stored->second : nullptr;
  return outer_ == nullptr || values_.contains(name) ? nullptr : outer_->NarrowInitializer(name);
}

// An initializer is loaded when it is first asked for.
Value GraphImporter::ValueOf(const std::string& name) {
  if (name.empty()) return {};
  if (!values_.contains(name)) {
    const auto stored = graph_.initializers.find(name);
    values_[name] = stored != graph_.initializers.end()
                        ? scope_.graph().AddConstant(stored->second.Load(external_), name)
                        : scope_.Capture(outer_->ValueOf(name));
  }
  return values_.at(name);
}

Value GraphImporter::Argument(const std::string& name, const Parameter& parameter) {
  if (const StoredTensor* stored = parameter.may_be_narrow ? NarrowInitializer(name) : nullptr) {
    return scope_.graph().AddConstant(stored->LoadAsBytes(external_));
  }
  const Value value = ValueOf(name);
  if (scope_.SequenceOf(value) != nullptr && !parameter.may_be_sequence)
    Fail("its input \"%s\" must be a tensor, but \"%s\" is a sequence", parameter.name, name);
  return value;
}

void GraphImporter::ImportNode(const ModelNode& node) {
  scope_.graph().set_origins({node.name});
  const Operator& op = OperatorOf(model_, node);
  Values inputs;
  for (const std::string& name : node.inputs)
    inputs.push_back(Argument(name, *op.InputAt(inputs.size())));
  NodeReader reader(node, op, std::move(inputs), *this);
  const Results results = op.row.import(reader);
  reader.RequireAllRead();
  for (int i = 0; i < reader.output_count(); ++i) {
    if (!reader.Wants(i)) continue;
    if (i >= std::ssize(results) || !results[i])
      Fail("it has no output %d, \"%s\"", i, node.outputs[i]);
    values_[node.outputs[i]] = scope_.known().Settle(results[i]);
  }
}

}  // namespace ferry::onnx_import
