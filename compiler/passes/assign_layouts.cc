// A change of layout is a transpose, perhaps with a reshape that splits or joins blocks. A
// transpose of a value that lies as the fast kernels want it is moved past each operator that can
// follow, until it meets the one that undoes it.

#include <algorithm>
#include <optional>
#include <set>

#include "compiler/graph/builder.h"
#include "compiler/graph/rewrite.h"
#include "compiler/passes/passes.h"

namespace ferry {
namespace {

// Axes of a reshape's input, and the axes of its result that hold the same elements.
struct Run {
  // None of these has size 1.
  std::vector<int> from;
  std::vector<int> to;
};

// The shortest runs, if the sizes show them. An axis of size 1 in the result joins the run before
// it.
std::optional<std::vector<Run>> RunsOf(const Shape& from, const Shape& to) {
  std::vector<Run> runs(1);
  Size taken = 1;
  Size given = 1;
  for (int i = 0, j = 0; i < std::ssize(from) || j < std::ssize(to);) {
    if (i < std::ssize(from) && from[i] == 1) {
      ++i;
    } else if (j < std::ssize(to) && to[j] == 1) {
      runs.back().to.push_back(j++);
    } else if (i < std::ssize(from) && (given % taken == 0 || ProvablyAtMost(taken, given))) {
      if (taken == given) runs.emplace_back();
      taken = taken * from[i];
      runs.back().from.push_back(i++);
    } else if (j < std::ssize(to)) {
      given = given * to[j];
      runs.back().to.push_back(j++);
    } else {
      return std::nullopt;
    }
  }
  return taken == given && taken != 0 ? std::optional(runs) : std::nullopt;
}

// The order in which the axes of a reshape's result lie in `source`, if the reshape of its
// transpose only splits and joins axes that are neighbours there.
std::optional<Permutation> OrderThroughReshape(const Shape& source, const Permutation& order,
                                               const Shape& shape) {
  std::optional<std::vector<Run>> runs = RunsOf(Permute(source, order), shape);
  if (!runs) return std::nullopt;
  std::ranges::stable_sort(
      *runs, {}, [&](const Run& run) { return run.from.empty() ? -1 : order[run.from[0]]; });
  Permutation visited;
  Permutation stored;
  for (const Run& run : *runs) {
    visited = Join(visited, Permute(order, run.from));
    stored = Join(stored, run.to);
  }
  return std::ranges::is_sorted(visited) ? std::optional(stored) : std::nullopt;
}

class Assigner {
 public:
  Value Assign(Graph& graph, const Node& node, const Values& inputs) {
    if (node.Is("transpose")) return Transpose(inputs[0], OrderOf(node));
    if (const Value moved =
            node.Is("reshape") ? FollowReshape(node, inputs[0]) : Follow(node, inputs))
      return moved;
    const bool keeps = (node.op->layout || node.Is("reshape")) &&
                       std::ranges::any_of(inputs, [&](Value v) { return settled_.contains(v); });
    const bool convolves =
        node.Is("packed_conv") || node.Is("depthwise_conv") || node.Is("winograd_output");
    if (!keeps && !convolves) return {};
    return Settle(graph.AddCopy(node, inputs).result());
  }

 private:
  Value Settle(Value value) { return *settled_.insert(value).first; }

  static bool UndoesChannelsLast(const Node& transpose) {
    return Inverse(OrderOf(transpose)) == ChannelsLast(transpose.result().rank());
  }

  // Images with their channels last count wherever they come from. With fewer axes, such a
  // transpose is as likely to be attention's.
  bool IsSettled(const Node& transpose) const {
    return settled_.contains(transpose.inputs[0]) ||
           (transpose.result().rank() > 3 && UndoesChannelsLast(transpose));
  }

  Value FollowReshape(const Node& node, Value input) {
    const Node* transpose = input.From("transpose");
    if (transpose == nullptr || !IsSettled(*transpose)) return {};
    const Value source = transpose->inputs[0];
    const Shape& shape = node.types[0].shape;
    const std::optional<Permutation> order =
        OrderThroughReshape(source.shape(), OrderOf(*transpose), shape);
    if (!order) return {};
    return Transpose(Settle(Reshape(source, Permute(shape, *order))), Inverse(*order));
  }

  // The transpose among the inputs that the node should follow, if any.
  const Node* Leader(const Node& node, const Values& inputs) const {
    const Shape& result = node.types[0].shape;
    // A small operand does not decide for a large one that it is broadcast to.
    const auto is_large = [&](Value input) {
      return input && (node.op->pattern != Fusion::kBroadcast || input.shape() == result);
    };
    const bool any_large = std::ranges::any_of(inputs, is_large);
    // Nor is a value that lies well already moved for one that does not.
    if (std::ranges::any_of(inputs, [&](Value v) { return is_large(v) && settled_.contains(v); }))
      return nullptr;
    for (size_t i = 0; i < inputs.size(); ++i) {
      const Node* transpose = inputs[i].From("transpose");
      if (transpose != nullptr && (IsSettled(*transpose) || UndoesChannelsLast(*transpose)) &&
          GetInputDef(*node.op, i).follows && inputs[i].rank() == std::ssize(result) &&
          (is_large(inputs[i]) || !any_large)) {
        return transpose;
      }
    }
    return nullptr;
  }

  Value Follow(const Node& node, Values inputs) {
    const Node* leader = node.op->layout ? Leader(node, inputs) : nullptr;
    if (leader == nullptr) return {};
    const Permutation order = Inverse(OrderOf(*leader));
    std::optional<Attrs> attrs = node.op->layout(Call(node), order);
    if (!attrs) return {};
    attrs->insert(node.attrs.begin(), node.attrs.end());
    const int rank = node.result().rank();
    for (size_t i = 0; i < inputs.size(); ++i) {
      Value& input = inputs[i];
      if (input && GetInputDef(*node.op, i).follows && input.rank() > 0 && input.rank() <= rank) {
        input = Transpose(ExpandRank(input, rank), order);
      }
    }
    const Value result = leader->graph->AddNode(*node.op, inputs, *attrs).result();
    return Transpose(IsSettled(*leader) ? Settle(result) : result, Inverse(order));
  }

  // The values of the new graph that lie as a convolution left them, or as one would want them.
  std::set<Value> settled_;
};

}  // namespace

Graph AssignLayouts(const Graph& graph) {
  Assigner assigner;
  return Rewrite(graph, [&](Graph& result, const Node& node, const Values& inputs) {
    const Value assigned = assigner.Assign(result, node, inputs);
    return assigned ? Values{assigned} : Values{};
  });
}

}  // namespace ferry
