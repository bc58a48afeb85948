// Nodes are computed as late as they can be: a segment ends only when a branch, a loop or a routine
// needs a value, and holds just what that value depends on.

#include "compiler/passes/split_at_control.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <set>
#include <string>
#include <utility>

#include "compiler/graph/builder.h"
#include "compiler/graph/expand.h"

namespace ferry {
namespace {

using Registers = std::vector<uint32_t>;
using Symbols = std::set<std::string>;
// For each symbol, an axis of a register that has its value.
using Homes = std::map<std::string, proto::Action::Call::Extent>;

bool IsKernel(const Node& node) { return node.op->runner == OpDef::Runner::kKernel; }

void CollectSymbols(const Shape& sizes, Symbols& symbols) {
  for (const Size& size : sizes) size.CollectSymbols(symbols);
}

// The symbols of a graph that none of its inputs gives a value.
Symbols UnboundSymbols(const Graph& graph) {
  Symbols symbols;
  for (const Check& check : graph.checks()) CollectSymbols({check.left, check.right}, symbols);
  for (const auto& node : graph.nodes()) {
    for (const TensorType& type : node->types) CollectSymbols(type.shape, symbols);
    for (const auto& [name, attr] : node->attrs) {
      if (const auto* size = std::get_if<Size>(&attr)) size->CollectSymbols(symbols);
      if (const auto* sizes = std::get_if<Shape>(&attr)) CollectSymbols(*sizes, symbols);
    }
  }
  for (const Graph::Port& input : graph.inputs()) {
    for (const Size& size : input.value.shape()) symbols.erase(size.symbol().value_or(""));
  }
  return symbols;
}

void CollectReads(const proto::Action& action, std::set<uint32_t>& reads) {
  reads.insert(action.inputs().begin(), action.inputs().end());
  for (const auto& extent : action.call().extents()) reads.insert(extent.holder());
  for (const proto::Block* block :
       {&action.branch().then_block(), &action.branch().else_block(), &action.loop().body()}) {
    reads.insert(block->results().begin(), block->results().end());
    for (const proto::Action& inner : block->actions()) CollectReads(inner, reads);
  }
}

// Frees each register that the block's own actions write, after the last one that needs it.
void NoteFrees(proto::Block& block) {
  std::set<uint32_t> unfreed;
  for (const proto::Action& action : block.actions())
    unfreed.insert(action.outputs().begin(), action.outputs().end());
  for (const uint32_t result : block.results()) unfreed.erase(result);
  for (proto::Action& action : std::views::reverse(*block.mutable_actions())) {
    std::set<uint32_t> used(action.outputs().begin(), action.outputs().end());
    CollectReads(action, used);
    for (const uint32_t index : used) {
      if (unfreed.erase(index) != 0) action.add_frees(index);
    }
  }
}

// Turns one graph or region into a block.
class Splitter {
 public:
  // `captured` hold the graph's last inputs, and the others are the block's parameters.
  Splitter(const Graph& graph, const Registers& captured, Homes homes, Segments& segments)
      : graph_(Legalize(graph)),
        users_(UsersOf(graph_)),
        checks_(graph_.checks()),
        homes_(std::move(homes)),
        segments_(segments),
        needs_no_data_(graph_.nodes().size()) {
    const size_t parameters = graph_.inputs().size() - captured.size();
    for (size_t i = 0; i < graph_.inputs().size(); ++i) {
      const Value input = graph_.inputs()[i].value;
      if (i < parameters) block_.add_parameters(NewRegister(input));
      if (i >= parameters) registers_[input] = captured[i - parameters];
    }
  }

  void SkipChecksThatAreTestedFirst() { std::erase_if(checks_, IsTestedFirst); }

  proto::Block Split() && {
    for (const auto& node : graph_.nodes()) {
      if (!IsKernel(*node)) AddAction(*node);
      const auto is_free = [&](Value input) { return !input || needs_no_data_[input.node().id]; };
      needs_no_data_[node->id] =
          IsKernel(*node) && !node->Is("input") && std::ranges::all_of(node->inputs, is_free);
    }
    Values outputs;
    for (const Graph::Port& port : graph_.outputs()) outputs.push_back(port.value);
    for (const uint32_t index : Compute(outputs)) block_.add_results(index);
    NoteFrees(block_);
    return std::move(block_);
  }

 private:
  uint32_t NewRegister(Value value) {
    const uint32_t index = segments_.control.registers();
    segments_.control.set_registers(index + 1);
    for (int axis = 0; axis < value.rank(); ++axis) {
      const std::optional<std::string> symbol = value.shape()[axis].symbol();
      if (!symbol || homes_.contains(*symbol)) continue;
      homes_[*symbol].set_holder(index);
      homes_[*symbol].set_axis(axis);
    }
    return registers_[value] = index;
  }

  void AddAction(const Node& node) {
    const Registers inputs = Compute(node.inputs);
    auto captures = inputs.end();
    // Takes the captures from the end.
    const auto split_region = [&](int index, size_t parameters) {
      const Graph& region = node.regions[index];
      const auto end =
          std::exchange(captures, captures - static_cast<int>(region.inputs().size() - parameters));
      return Splitter(region, {captures, end}, homes_, segments_).Split();
    };
    proto::Action& action = *block_.add_actions();
    if (node.Is("if")) {
      *action.mutable_branch()->mutable_else_block() = split_region(1, 0);
      *action.mutable_branch()->mutable_then_block() = split_region(0, 0);
    } else if (node.Is("loop")) {
      *action.mutable_loop()->mutable_body() = split_region(0, 1 + Call(node).Int("carried"));
    } else {
      action.mutable_routine()->set_name(node.op->name);
      for (const int64_t parameter : RoutineParameters(node))
        action.mutable_routine()->add_parameters(parameter);
    }
    action.mutable_inputs()->Add(inputs.begin(), captures);
    for (const Value& result : node.results()) action.add_outputs(NewRegister(result));
    for (const std::string& origin : node.origins) action.add_nodes(origin);
  }

  // The nodes that must still run to give `wanted`, by id. What needs no data, such as a weight, is
  // made again by each segment that uses it.
  std::set<int> Missing(const Values& wanted) const {
    std::set<int> ids;
    Values stack = wanted;
    std::erase_if(stack, [&](Value value) { return registers_.contains(value); });
    while (!stack.empty()) {
      const Node& node = stack.back().node();
      stack.pop_back();
      if (!ids.insert(node.id).second) continue;
      for (const Value& input : node.inputs) {
        if (input && (needs_no_data_[input.node().id] || !registers_.contains(input)))
          stack.push_back(input);
      }
    }
    return ids;
  }

  // Moves to `segment` the checks whose symbols all have values by now.
  void TakeChecks(Graph& segment) {
    std::erase_if(checks_, [&](const Check& check) {
      Symbols symbols;
      CollectSymbols({check.left, check.right}, symbols);
      const bool ready = std::ranges::all_of(
          symbols, [&](const std::string& name) { return homes_.contains(name); });
      if (ready) segment.Require(check);
      return ready;
    });
  }

  // What an error about a segment's input calls it.
  std::string NameOf(Value value) const {
    const auto port = std::ranges::find(graph_.inputs(), value, &Graph::Port::value);
    if (port != graph_.inputs().end()) return port->name;
    const std::vector<std::string>& origins = value.node().origins;
    return absl::StrFormat("%s:%d", origins.empty() ? "value" : origins.back(),
                           registers_.at(value));
  }

  // Puts each value in a register, by a new segment if need be.
  Registers Compute(const Values& wanted) {
    const std::set<int> ids = Missing(wanted);
    Graph segment;
    TakeChecks(segment);
    proto::Action call;
    std::map<Value, Value> inner;
    const auto find = [&](Value value) {
      if (value && !inner.contains(value)) {
        inner[value] = segment.AddInput(NameOf(value), value.type());
        call.add_inputs(registers_.at(value));
      }
      return value ? inner[value] : value;
    };
    const auto is_outside = [&](const Node* user) {
      return user == nullptr || !ids.contains(user->id);
    };
    for (const int id : ids) {
      const Node& node = *graph_.nodes()[id];
      Values inputs = node.inputs;
      std::ranges::transform(inputs, inputs.begin(), find);
      segment.set_origins(node.origins);
      const Value result = node.result();
      inner[result] = segment.AddCopy(node, inputs).result();
      const bool is_kept = needs_no_data_[id] ? !registers_.contains(result) &&
                                                    std::ranges::count(wanted, result) != 0
                                              : std::ranges::any_of(users_[id], is_outside);
      if (!is_kept) continue;
      segment.AddOutput(std::to_string(id), inner[result]);
      call.add_outputs(NewRegister(result));
    }
    segment.set_origins({});
    if (!ids.empty() || !segment.checks().empty()) AddSegment(std::move(segment), std::move(call));
    Registers result;
    for (const Value& value : wanted) result.push_back(registers_.at(value));
    return result;
  }

  void AddSegment(Graph segment, proto::Action call) {
    for (const std::string& symbol : UnboundSymbols(segment)) {
      segment.AddInput("the size " + symbol, {DType::kUInt8, {Size::Symbol(symbol), 0}});
      *call.mutable_call()->add_extents() = homes_.at(symbol);
    }
    call.mutable_call()->set_segment(segments_.graphs.size());
    segments_.graphs.push_back(std::move(segment));
    *block_.add_actions() = std::move(call);
  }

  const Graph graph_;
  const std::vector<std::vector<const Node*>> users_;
  std::vector<Check> checks_;  // Those that no segment has yet.
  Homes homes_;
  Segments& segments_;
  std::vector<bool> needs_no_data_;
  std::map<Value, uint32_t> registers_;
  proto::Block block_;
};

}  // namespace

bool NeedsControl(const Graph& graph) {
  return !std::ranges::all_of(graph.nodes(), [](const auto& node) { return IsKernel(*node); });
}

bool IsTestedFirst(const Check& check) {
  return !DependsOnData(check.left) && !DependsOnData(check.right);
}

Segments SplitAtControl(const Graph& graph) {
  Segments segments;
  Splitter splitter(graph, {}, {}, segments);
  splitter.SkipChecksThatAreTestedFirst();
  *segments.control.mutable_main() = std::move(splitter).Split();
  return segments;
}

}  // namespace ferry
