// The graph IR: nodes in an order in which they can run, each applying an operator of the registry
// to earlier values. A graph only grows; a pass makes a new one (rewrite.h).

#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/size.h"
#include "common/tensor.h"
#include "compiler/graph/attrs.h"

namespace ferry {

class Graph;
struct Node;
struct OpDef;

inline constexpr int kMaxRank = 16;
// In a model as it is read, with those of its subgraphs and functions.
inline constexpr int64_t kMaxModelNodes = 1'000'000;

struct TensorType {
  DType dtype;
  Shape shape;

  bool operator==(const TensorType&) const = default;
};

// "float32[batch,64]".
std::string ToString(const TensorType& type);
TensorType TypeOf(const Tensor& tensor);

// One result of a node, or nothing in the place of an optional input. Valid while its graph lives.
class Value {
 public:
  Value() = default;
  Value(const Node* node, int index) : node_(node), index_(index) {}

  explicit operator bool() const { return node_ != nullptr; }
  const Node& node() const { return *node_; }
  int index() const { return index_; }
  Graph& graph() const;

  const TensorType& type() const;
  DType dtype() const { return type().dtype; }
  const Shape& shape() const { return type().shape; }
  int rank() const { return static_cast<int>(shape().size()); }
  // Its contents if it is a constant, else null.
  const Tensor* constant() const;
  // The node that makes it if that applies `op`, else null.
  const Node* From(std::string_view op) const;

  auto operator<=>(const Value&) const = default;

 private:
  const Node* node_ = nullptr;
  int index_ = 0;
};

using Values = std::vector<Value>;

struct Node {
  const OpDef* op;
  Values inputs;
  // Every attribute of the operator, with defaults filled in.
  Attrs attrs;
  // Subgraphs. They see the symbols of this graph, but none of its values.
  std::vector<Graph> regions;
  std::vector<TensorType> types;
  // The nodes of the user's model that this one computes.
  std::vector<std::string> origins;
  Graph* graph;
  // Its place in graph->nodes().
  int id;

  bool Is(std::string_view op_name) const;
  Value result(int index = 0) const { return {this, index}; }
  Values results() const;
};

// Something that the graph assumes of its symbols, to be tested before each run.
struct Check {
  enum class Relation : uint8_t { kEqual, kAtMost };
  Size left;
  Relation relation;
  Size right;
  std::string reason;
  // Only a node's symbolic form needs it, so it goes when that node is added afresh: by the parser,
  // or with other sizes.
  bool provisional = false;
};

// The functions that add to a graph throw Error on bad arguments, and then add no node.
class Graph {
 public:
  struct Port {
    std::string name;
    Value value;
  };

  Graph() = default;
  Graph(Graph&& other) noexcept { *this = std::move(other); }
  Graph& operator=(Graph&& other) noexcept;

  // A caller may leave out an input that has a default, which must be of exactly its type.
  Value AddInput(std::string name, TensorType type, std::optional<Tensor> default_value = {});
  void AddOutput(std::string name, Value value);
  // A constant with a name is a *weight*: a gradient can be asked for by that name.
  Value AddConstant(Tensor tensor, std::string name = "");

  // Applies the operator with this name, which has one result.
  Value Add(std::string_view op, Values inputs, Attrs attrs = {});
  const Node& AddNode(const OpDef& op, Values inputs, Attrs attrs, std::vector<Graph> regions = {});
  // Repeats a node of another graph on `inputs`. Where their types are as before, its type
  // relation is not run again, and so adds no check.
  const Node& AddCopy(const Node& node, Values inputs);

  // Throws the reason if the check is known to fail, and records it if only a run can tell.
  void Require(Check check);
  // Makes every check final, as sizes that rest on them have been built into other nodes.
  void CommitChecks();

  // Nodes that are added from now on get these origins.
  void set_origins(std::vector<std::string> origins) { origins_ = std::move(origins); }
  const std::vector<std::string>& origins() const { return origins_; }

  const std::vector<std::unique_ptr<Node>>& nodes() const { return nodes_; }
  const std::vector<Port>& inputs() const { return inputs_; }
  const std::vector<Port>& outputs() const { return outputs_; }
  const std::vector<Check>& checks() const { return checks_; }
  std::optional<Tensor> DefaultOf(const std::string& input) const;

  // Removes the nodes, other than inputs, that no output depends on. This renumbers the rest.
  void RemoveDeadNodes();
  Graph Clone() const;

 private:
  const Node& Append(Node node);

  std::vector<std::unique_ptr<Node>> nodes_;
  std::vector<Port> inputs_;
  std::vector<Port> outputs_;
  std::map<std::string, Tensor> defaults_;
  std::vector<Check> checks_;
  std::map<std::string, size_t> checked_;  // The place in checks_ of each relation, by its text.
  std::vector<std::string> origins_;
};

// `node "/layer1/conv2" (conv)`, or by its number if it has no origin.
std::string Describe(const Node& node);

// For each node, by id, whether it is an input, may find a symbol, or an output depends on it.
std::vector<bool> LiveNodes(const Graph& graph);

// For each node, by id, the nodes that read it: once for each operand, and null for each output.
std::vector<std::vector<const Node*>> UsersOf(const Graph& graph);

}  // namespace ferry
