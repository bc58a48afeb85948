// Imports the nodes of one of a model's graphs, and keeps the value of each of its tensors.

#pragma once

#include <string>
#include <unordered_map>

#include "compiler/onnx/model.h"
#include "compiler/onnx/operators.h"
#include "compiler/onnx/scope.h"

namespace ferry::onnx_import {

class GraphImporter {
 public:
  // For the main graph. The model must be supported and sorted.
  GraphImporter(const Model& model, ExternalData& external, Scope& scope)
      : model_(model), graph_(model), external_(external), scope_(scope) {}

  Scope& scope() const { return scope_; }
  ExternalData& external() const { return external_; }
  // The initializer of this name if it holds integers of 2 or 4 bits, or else null.
  const StoredTensor* NarrowInitializer(const std::string& name) const;

  // Returns the graph's outputs. Throws Error, which lists all the nodes that are unsupported.
  Values Import(const Values& inputs);
  // The same for a subgraph of the node in hand. `scope` is this graph's, or one within it.
  Values ImportSubgraph(const ModelGraph& graph, Scope& scope, const Values& inputs);

 private:
  GraphImporter(GraphImporter& outer, const ModelGraph& graph, Scope& scope)
      : model_(outer.model_),
        graph_(graph),
        external_(outer.external_),
        scope_(scope),
        outer_(&outer) {}

  bool IsDefined(const std::string& name) const;
  Value ValueOf(const std::string& name);
  Value Argument(const std::string& name, const Parameter& parameter);
  void ImportNode(const ModelNode& node);

  const Model& model_;
  const ModelGraph& graph_;
  ExternalData& external_;
  Scope& scope_;
  GraphImporter* outer_ = nullptr;
  std::unordered_map<std::string, Value> values_;
};

}  // namespace ferry::onnx_import
