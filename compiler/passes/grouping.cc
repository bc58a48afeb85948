// Nodes are taken from last to first. Each either joins the groups of all its users, or starts a
// group of its own, by how those users read it.

#include "compiler/passes/grouping.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "compiler/graph/builder.h"
#include "compiler/ops/contraction.h"
#include "compiler/schedule/product.h"

namespace ferry {
namespace {

// This bounds the depth of a kernel's expressions, and the time to compile it.
constexpr size_t kMaxGroupNodes = 48;
// Enough for the query, key and value of attention. More could multiply along a run of views.
constexpr size_t kMaxViewUses = 4;
// A convolution reads this few channels well enough in any layout.
constexpr int64_t kFewChannels = 4;

// How a kernel reads a value, from the easiest to fuse to the hardest.
enum class Access : uint8_t {
  kSameIndex,   // Each element once, for the result's element at the same index.
  kSameOffset,  // The same, but through reshapes.
  kRowsMoved,   // The same, but through one transpose that keeps the last axis.
  kOnce,        // Each element about once.
  kFewTimes,
  kManyTimes,
  kRows,     // By a contraction's inner loop, which needs the last axis contiguous.
  kStrided,  // The same, at any fixed stride.
  kMemory,   // It must be stored.
};

struct Use {
  int group;
  Access access;
  // The last node on the way that changed the index. Uses that agree in this read the same element.
  const Node* frame;
};

bool IsAnchor(const Node& node) { return node.op->pattern >= Fusion::kReduction; }
bool IsElementwise(const Node& node) { return node.op->pattern <= Fusion::kBroadcast; }
bool IsGather(const Node& node) { return node.Is("gather") || node.Is("gather_elements"); }
bool HasAllElements(Value input, const Node& node) {
  return Product(input.shape()) == Product(node.types[0].shape);
}

// Whether its only work is arithmetic on indices.
bool IsView(const Node& node) {
  return node.Is("reshape") || node.Is("transpose") || node.Is("slice") || node.Is("iota") ||
         node.Is("broadcast_to");
}

// Whether each row of a view's result is contiguous in its input.
bool KeepsRows(const Node& view) {
  if (view.Is("iota") || view.inputs[0].rank() == 0 || view.result().rank() == 0) return false;
  const Size& input_row = view.inputs[0].shape().back();
  const Size& row = view.types[0].shape.back();
  if (view.Is("transpose")) return OrderOf(view).back() == view.result().rank() - 1;
  if (view.Is("slice")) return Call(view).Sizes("step", view.result().rank(), 1).back() == 1;
  return view.Is("reshape") ? input_row % row == 0 : input_row == row;
}

// How a node reads one input, to make each element of its result once.
Access AccessTo(const Node& node, int input) {
  const Value value = node.inputs[input];
  if (node.Is("reshape")) return Access::kSameOffset;
  if (node.Is("transpose") && KeepsRows(node)) return Access::kRowsMoved;
  if (node.Is("concat")) return Access::kOnce;
  if (IsGather(node)) return Access::kManyTimes;
  if (node.Is("matmul") && input == 1 && ReadsRightOnce(node)) return Access::kOnce;
  if (node.op->update) return node.op->in_place == input ? Access::kOnce : Access::kManyTimes;
  switch (node.op->pattern) {
    case Fusion::kElementwise:
    case Fusion::kBroadcast:
      if (!HasAllElements(value, node)) return Access::kManyTimes;
      return value.rank() == node.result().rank() ? Access::kSameIndex : Access::kSameOffset;
    case Fusion::kInjective: return input == 0 ? Access::kOnce : Access::kManyTimes;
    case Fusion::kReduction:
      if (input != 0 || !(node.attrs.contains("axes") || node.attrs.contains("axis"))) {
        return Access::kManyTimes;
      }
      return node.attrs.contains("axes") && !HasAllElements(value, node) ? Access::kOnce
                                                                         : Access::kFewTimes;
    case Fusion::kFusableOutput:
      if (input != 0) return Access::kMemory;
      return node.Is("packed_conv") && ProvablyAtMost(value.shape().back(), kFewChannels)
                 ? Access::kStrided
                 : Access::kRows;
    default: return Access::kMemory;
  }
}

// For each node, whether it is an anchor or could be in an anchor's tail. Such a node is kept for
// that tail, where it is nearly free, and not given to a consumer that the anchor cannot join.
std::vector<bool> FindTails(const Graph& graph) {
  const auto users = UsersOf(graph);
  const auto continues = [](const Node* node) {
    return node != nullptr && (IsElementwise(*node) || node->Is("reshape"));
  };
  std::vector<bool> tail(graph.nodes().size());
  std::vector<bool> open(graph.nodes().size());  // In a tail that its users can all continue.
  for (const auto& node : graph.nodes()) {
    const auto extends = [&](Value v) { return open[v.node().id] && HasAllElements(v, *node); };
    tail[node->id] = continues(node.get())
                         ? std::ranges::any_of(node->inputs, extends)
                         : IsAnchor(*node) && node->op->pattern != Fusion::kOpaque;
    open[node->id] = tail[node->id] && std::ranges::all_of(users[node->id], continues);
  }
  return tail;
}

class Grouper {
 public:
  Grouper(const Graph& graph, const Target& target)
      : gpu_(target.gpu), uses_(graph.nodes().size()), tail_(FindTails(graph)) {
    for (const Graph::Port& port : graph.outputs()) {
      uses_[port.value.node().id].push_back({-1, Access::kMemory, nullptr});
    }
    for (const auto& node : std::views::reverse(graph.nodes())) {
      if (!node->Is("input") && !node->Is("constant")) Place(*node);
    }
  }

  std::vector<Group> Finish() && {
    std::ranges::reverse(groups_);
    for (Group& group : groups_) std::ranges::reverse(group);
    return std::move(groups_);
  }

 private:
  void Place(const Node& node) {
    std::vector<Use> uses = std::move(uses_[node.id]);
    if (uses.empty() || !std::ranges::all_of(uses, [&](const Use& use) {
          return CanJoin(node, use, uses.front(), uses.size());
        })) {
      uses = {{static_cast<int>(groups_.size()), Access::kSameIndex, nullptr}};
      groups_.emplace_back();
    }
    for (const Use& use : uses) {
      Group& group = groups_[use.group];
      if (!group.empty() && group.back() == &node && !IsView(node) && !node.Is("concat")) continue;
      if (group.empty() || group.back() != &node) group.push_back(&node);
      for (int i = 0; i < std::ssize(node.inputs); ++i) {
        if (!node.inputs[i]) continue;
        Access access = AccessTo(node, i);
        if (access == Access::kRowsMoved && (gpu_ || Worst(uses, use) == access))
          access = Access::kOnce;
        uses_[node.inputs[i].node().id].push_back(
            {use.group, std::max(access, Worst(uses, use)),
             access <= Access::kSameOffset ? use.frame : &node});
      }
    }
  }

  static Access Worst(const std::vector<Use>& uses, const Use& like) {
    Access worst = like.access;
    for (const Use& use : uses) {
      if (use.group == like.group) worst = std::max(worst, use.access);
    }
    return worst;
  }

  bool CanJoin(const Node& node, const Use& use, const Use& first, size_t use_count) const {
    if (use.access == Access::kMemory || groups_[use.group].size() >= kMaxGroupNodes) return false;
    if (gpu_ && !FitsGpu(node, use)) return false;
    if (IsView(node)) return CanView(node, use.access, use_count);
    if (node.Is("concat")) {
      return !gpu_ && use.access == Access::kRows && use_count <= kMaxViewUses &&
             use.frame != nullptr && ReadsInParts(*use.frame, node);
    }
    if (use.group != first.group || use.frame != first.frame) return false;
    const bool has_anchor =
        std::ranges::any_of(groups_[use.group], [](const Node* n) { return IsAnchor(*n); });
    if (IsAnchor(node)) return !has_anchor && CanAnchor(node, use);
    if (tail_[node.id])
      return use.access <= (has_anchor ? Access::kSameOffset : Access::kRowsMoved);
    return use.access <= (node.op->costly ? Access::kOnce : Access::kFewTimes);
  }

  static bool CanAnchor(const Node& node, const Use& use) {
    // A reduction's loops follow the axes of the kernel's result.
    if (node.op->pattern == Fusion::kReduction) return use.access == Access::kSameIndex;
    if (use.access != Access::kRowsMoved)
      return node.op->pattern != Fusion::kOpaque && use.access <= Access::kSameOffset;
    // A contraction can put each of its rows anywhere.
    return node.op->name.starts_with("packed_") && use.frame != nullptr &&
           use.frame->types[0].shape.back() == node.types[0].shape.back();
  }

  bool FitsGpu(const Node& node, const Use& use) const {
    // A table too large to bind is swept window by window, which no loop can wait for.
    const auto too_large = [&](Value v) {
      return v && (Product(v.shape()) * ByteWidth(v.dtype())).constant() > gpu_->binding_bytes;
    };
    if (IsGather(node) && too_large(node.inputs[0]) && use.access > Access::kSameOffset)
      return false;

    // Beside its operands a kernel binds its result, and an error word if it checks indices. Each
    // input of a concat is a kernel of its own, so those inputs count as one.
    Group members = groups_[use.group];
    const bool pieces = members.front()->Is("concat");
    if (pieces) members.erase(members.begin());
    members.push_back(&node);
    std::set<Value> operands;
    for (const Node* member : members) {
      for (const Value& input : member->inputs) {
        if (input && !IsLiteral(input) && std::ranges::count(members, &input.node()) == 0)
          operands.insert(input);
      }
    }
    const bool checks = std::ranges::any_of(members, [](const Node* n) { return n->op->checks; });
    return std::ssize(operands) + (pieces ? 2 : 1) + (checks ? 1 : 0) <= gpu_->bindings;
  }

  static bool CanView(const Node& view, Access access, size_t use_count) {
    if (use_count > kMaxViewUses) return false;
    if (KeepsRows(view)) return true;
    if (access == Access::kRows) return false;
    if (access == Access::kStrided) return view.Is("transpose") || view.Is("slice");
    return !view.Is("transpose") || (access <= Access::kOnce && use_count == 1);
  }

  const std::optional<GpuTarget> gpu_;
  std::vector<std::vector<Use>> uses_;
  const std::vector<bool> tail_;
  std::vector<Group> groups_;
};

}  // namespace

std::vector<Group> FindGroups(const Graph& graph, const Target& target) {
  return Grouper(graph, target).Finish();
}

bool IsLiteral(Value value) {
  return value.constant() != nullptr && value.constant()->elements() == 1;
}

}  // namespace ferry
