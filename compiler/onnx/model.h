// An ONNX file as plain data, which keeps protobuf out of the rest of the importer. Tensors stay
// in the file until they are loaded.

#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <variant>
#include <vector>

#include "common/arrays/stored_tensor.h"
#include "compiler/compile.h"

namespace ferry::onnx_import {

struct ModelGraph;

// How deep subgraphs and calls of functions may lie within each other.
inline constexpr int kMaxNesting = 32;

using Subgraph = std::shared_ptr<ModelGraph>;

// In a function, it stands for an attribute of the call.
struct AttributeReference {
  std::string name;
};

// The first alternative stands for the kinds that no supported operator takes, such as types.
using Attribute = std::variant<std::monostate, int64_t, double, std::string, std::vector<int64_t>,
                               std::vector<double>, std::vector<std::string>, StoredTensor,
                               Subgraph, AttributeReference>;
using Attributes = std::map<std::string, Attribute, std::less<>>;

struct ModelNode {
  std::string name;  // Made up if the file gives none.
  std::string op;
  std::string domain;  // Empty for ONNX's own operators.
  // An empty name stands for one that is left out. The last input is never empty.
  std::vector<std::string> inputs, outputs;
  Attributes attributes;
  // Tells apart functions of one name.
  std::string overload;
  // The tensors from outside that its subgraphs read. SortNodes() sets it.
  std::vector<std::string> captures;

  std::vector<ModelGraph*> subgraphs() const;
};

// An input or output of the graph, as the file declares it.
struct ModelPort {
  // A number, a name, or neither.
  using Dimension = std::variant<std::monostate, int64_t, std::string>;

  std::string name;
  bool is_tensor = true;
  int64_t element_type = 0;  // 0 if it is not declared.
  std::optional<std::vector<Dimension>> shape;
};

struct ModelGraph {
  // The inputs leave out those that have an initializer.
  std::vector<ModelPort> inputs, outputs;
  std::map<std::string, StoredTensor> initializers;
  // In the file's order, which need not be one in which they can run.
  std::vector<ModelNode> nodes;
};

struct ModelFunction : ModelGraph {
  Attributes defaults;
};

struct Model : ModelGraph {
  // The version of each domain.
  std::map<std::string, int64_t> opsets;
  // By domain, name and overload.
  std::map<std::array<std::string, 3>, ModelFunction> functions;
  // The files that tensors lie in, as the model spells them.
  std::set<std::string> external_locations;
  // With those of subgraphs and functions.
  int64_t node_count = 0;
};

// Throws Error, which says what the file is instead where it can tell.
Model ParseModel(const ModelSource& source);

// `node "/layer1/conv2" (Conv)`.
std::string Describe(const ModelNode& node);

}  // namespace ferry::onnx_import
