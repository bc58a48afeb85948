#include "compiler/graph/graph.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "common/status.h"
#include "compiler/graph/expand.h"
#include "compiler/graph/op.h"
#include "compiler/ops/registry.h"

namespace ferry {
namespace {

void RequireValid(const TensorType& type) {
  if (type.shape.size() > kMaxRank) {
    Fail("a tensor has %d axes, and the limit is %d", type.shape.size(), kMaxRank);
  }
  Dims known;
  for (const Size& size : type.shape) known.push_back(size.constant().value_or(1));
  ByteCount(type.dtype, known);
}

}  // namespace

std::string ToString(const TensorType& type) { return Name(type.dtype) + ToString(type.shape); }

TensorType TypeOf(const Tensor& tensor) { return {tensor.dtype(), ToShape(tensor.dims())}; }

Graph& Value::graph() const { return *node_->graph; }

const TensorType& Value::type() const { return node_->types[index_]; }

const Tensor* Value::constant() const {
  return From("constant") != nullptr ? &std::get<Tensor>(node_->attrs.at("value")) : nullptr;
}

const Node* Value::From(std::string_view op) const {
  return node_ != nullptr && node_->Is(op) ? node_ : nullptr;
}

bool Node::Is(std::string_view op_name) const { return op->name == op_name; }

Values Node::results() const {
  Values values;
  for (int i = 0; i < std::ssize(types); ++i) values.push_back(result(i));
  return values;
}

Graph& Graph::operator=(Graph&& other) noexcept {
  nodes_ = std::move(other.nodes_);
  inputs_ = std::move(other.inputs_);
  outputs_ = std::move(other.outputs_);
  defaults_ = std::move(other.defaults_);
  checks_ = std::move(other.checks_);
  checked_ = std::move(other.checked_);
  origins_ = std::move(other.origins_);
  for (const auto& node : nodes_) node->graph = this;
  return *this;
}

Value Graph::AddInput(std::string name, TensorType type, std::optional<Tensor> default_value) {
  RequireValid(type);
  if (std::ranges::count(inputs_, name, &Port::name) != 0) {
    Fail("two inputs are named \"%s\"", name);
  }
  if (default_value && TypeOf(*default_value) != type) {
    Fail("input \"%s\" is %s, but its default is %s", name, ToString(type),
         ToString(TypeOf(*default_value)));
  }
  if (default_value) defaults_[name] = *std::move(default_value);
  const Value value = Append({.op = &GetOp("input"), .types = {std::move(type)}}).result();
  inputs_.push_back({std::move(name), value});
  return value;
}

void Graph::AddOutput(std::string name, Value value) {
  if (!value || &value.graph() != this) Fail("output \"%s\" is not a value of this graph", name);
  outputs_.push_back({std::move(name), value});
}

std::optional<Tensor> Graph::DefaultOf(const std::string& input) const {
  const auto found = defaults_.find(input);
  return found == defaults_.end() ? std::nullopt : std::optional(found->second);
}

Value Graph::AddConstant(Tensor tensor, std::string name) {
  return Add("constant", {}, {{"value", std::move(tensor)}, {"name", std::move(name)}});
}

Value Graph::Add(std::string_view op, Values inputs, Attrs attrs) {
  return AddNode(GetOp(op), std::move(inputs), std::move(attrs)).result();
}

const Node& Graph::AddNode(const OpDef& op, Values inputs, Attrs attrs,
                           std::vector<Graph> regions) {
  for (const Value& input : inputs) {
    if (input && &input.graph() != this) Fail("an input of %s belongs to another graph", op.name);
  }
  Node node{&op, std::move(inputs), std::move(attrs), std::move(regions), {}, origins_, this};
  CompleteArguments(node);
  node.types = Expands(node) ? TypesOfExpansion(node) : op.type(Call(node));
  for (const TensorType& type : node.types) RequireValid(type);
  return Append(std::move(node));
}

const Node& Graph::AddCopy(const Node& node, Values inputs) {
  std::vector<Graph> regions;
  regions.reserve(node.regions.size());
  for (const Graph& region : node.regions) regions.push_back(region.Clone());
  const auto same_type = [](Value a, Value b) { return a && b ? a.type() == b.type() : a == b; };
  if (!std::ranges::equal(inputs, node.inputs, same_type)) {
    return AddNode(*node.op, std::move(inputs), node.attrs, std::move(regions));
  }
  return Append({node.op, std::move(inputs), node.attrs, std::move(regions), node.types, origins_});
}

void Graph::Require(Check check) {
  const bool equal = check.relation == Check::Relation::kEqual;
  if (equal ? check.left == check.right : ProvablyAtMost(check.left, check.right)) return;
  if (ProvablyAtMost(check.right + 1, check.left) ||
      (equal && ProvablyAtMost(check.left + 1, check.right))) {
    Fail("%s", check.reason);
  }
  const auto [known, added] =
      checked_.emplace(ToString(check.left - check.right) + (equal ? "=" : "<"), checks_.size());
  if (!added) {
    checks_[known->second].provisional &= check.provisional;
    return;
  }
  if (!origins_.empty()) {
    check.reason = absl::StrFormat("node \"%s\": %s", origins_.front(), check.reason);
  }
  checks_.push_back(std::move(check));
}

void Graph::CommitChecks() {
  for (Check& check : checks_) check.provisional = false;
}

void Graph::RemoveDeadNodes() {
  const std::vector<bool> live = LiveNodes(*this);
  std::erase_if(nodes_, [&](const auto& node) { return !live[node->id]; });
  for (int id = 0; id < std::ssize(nodes_); ++id) nodes_[id]->id = id;
}

Graph Graph::Clone() const {
  Graph copy;
  const auto find = [&](Value value) {
    return value ? copy.nodes_[value.node().id]->result(value.index()) : value;
  };
  for (const auto& node : nodes_) {
    Values inputs = node->inputs;
    std::ranges::transform(inputs, inputs.begin(), find);
    copy.set_origins(node->origins);
    copy.AddCopy(*node, std::move(inputs));
  }
  for (const Port& port : inputs_) copy.inputs_.push_back({port.name, find(port.value)});
  for (const Port& port : outputs_) copy.outputs_.push_back({port.name, find(port.value)});
  copy.defaults_ = defaults_;
  copy.checks_ = checks_;
  copy.checked_ = checked_;
  copy.origins_ = origins_;
  return copy;
}

const Node& Graph::Append(Node node) {
  node.graph = this;
  node.id = static_cast<int>(nodes_.size());
  return *nodes_.emplace_back(std::make_unique<Node>(std::move(node)));
}

std::string Describe(const Node& node) {
  const std::string name =
      node.origins.empty() ? std::to_string(node.id) : '"' + node.origins[0] + '"';
  return absl::StrFormat("node %s (%s)", name, node.op->name);
}

std::vector<bool> LiveNodes(const Graph& graph) {
  std::vector<bool> live(graph.nodes().size());
  for (const Graph::Port& port : graph.inputs()) live[port.value.node().id] = true;
  for (const Graph::Port& port : graph.outputs()) live[port.value.node().id] = true;
  for (const auto& node : std::views::reverse(graph.nodes())) {
    if (node->op->runner != OpDef::Runner::kKernel) {
      for (const TensorType& type : node->types)
        live[node->id] = live[node->id] || std::ranges::any_of(type.shape, DependsOnData);
    }
    for (const Value& input : node->inputs) {
      if (input && live[node->id]) live[input.node().id] = true;
    }
  }
  return live;
}

std::vector<std::vector<const Node*>> UsersOf(const Graph& graph) {
  std::vector<std::vector<const Node*>> users(graph.nodes().size());
  for (const auto& node : graph.nodes()) {
    for (const Value& input : node->inputs) {
      if (input) users[input.node().id].push_back(node.get());
    }
  }
  for (const Graph::Port& port : graph.outputs()) users[port.value.node().id].push_back(nullptr);
  return users;
}

}  // namespace ferry
