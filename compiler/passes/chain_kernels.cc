// Each value that one kernel makes and one other reads could be a link of a chain. The largest are
// tried first, and each is taken if the chain that it would make still pays.

#include <algorithm>
#include <map>
#include <numeric>

#include "compiler/graph/builder.h"
#include "compiler/graph/rewrite.h"
#include "compiler/ops/registry.h"
#include "compiler/passes/passes.h"
#include "compiler/schedule/config.h"
#include "compiler/schedule/cpu/lines.h"
#include "compiler/schedule/estimate.h"
#include "compiler/schedule/fused_kernel.h"

namespace ferry {
namespace {

using Kernels = std::vector<const Node*>;

// This bounds the size of a kernel's code.
constexpr size_t kMaxKernels = 4;
// The rows of a strip. With fewer its tiles would be short, and more gain nothing.
constexpr int64_t kFewestRows = 12;
constexpr int64_t kMostRows = 96;
// For threads to share.
constexpr int64_t kFewestStrips = 4;
constexpr int64_t kEnoughStrips = 14;

// The least lines of a result for each that two strips share.
constexpr int64_t kLinesPerShared = 7;

// In the compute type, so that the precision does not change which kernels there are.
Size BytesOf(Value value) { return Product(value.shape()) * ByteWidth(ComputeType(value.dtype())); }

const Node* ContractionIn(const Node& kernel) {
  const Node* anchor = FusedKernel(kernel).anchor();
  return anchor != nullptr && anchor->op->name.starts_with("packed_") ? anchor : nullptr;
}

class Costs {
 public:
  Costs(const Kernels& kernels, const cpu::ChainShape& shape, const Target& target)
      : kernels_(kernels), shape_(shape), last_(shape.lines.back()), cache_(target.l2_bytes) {
    for (size_t i = 0; i < kernels.size(); ++i) {
      if (i + 1 < kernels.size()) passed_.push_back(Guess(BytesOf(kernels[i]->result())));
      const Node* contraction = ContractionIn(*kernels[i]);
      if (contraction == nullptr) continue;
      const bool is_shared = contraction->Is("packed_conv") || contraction->inputs[1].rank() == 3;
      weights_ += Guess(BytesOf(contraction->inputs[1])) / (is_shared ? 1 : Guess(last_.batches));
      tuned_lines_ = std::max(tuned_lines_, ConfigOf(*contraction).strip_lines);
      // One row of a layer may be all that there is, and then its columns are the tasks.
      may_be_one_row_ |= is_shared && contraction->Is("packed_matmul") && !last_.count.constant();
    }
  }

  // 0 if the chain does not pay.
  int64_t StripLines() const {
    if (may_be_one_row_ || !HasCheapOverlaps()) return 0;
    const int64_t count = Guess(last_.count);
    if (tuned_lines_ > 0) return tuned_lines_ < count ? tuned_lines_ : 0;
    const int64_t step = CeilDiv(kFewestRows, Guess(last_.rows)).offset();
    const auto strips = [&](int64_t lines) {
      return Guess(last_.batches) * CeilDiv(count, lines).offset();
    };
    // Any number of rows fills tiles, if it is not small.
    int64_t lines =
        last_.rows.constant() ? step : CeilDiv(2 * kFewestRows, Guess(last_.rows)).offset();
    while ((lines + step) * Guess(last_.rows) <= kMostRows && lines < count &&
           ScratchBytes(lines + step) <= cache_ / 4 && strips(lines + step) >= kEnoughStrips) {
      lines += step;
    }
    if (strips(lines) < kFewestStrips || ScratchBytes(lines) > cache_) return 0;
    // What is not stored is neither written nor read; weights that do not stay in cache are read
    // for each strip, but fetched ahead.
    const int64_t saved = 2 * std::reduce(passed_.begin(), passed_.end());
    const bool weights_stay = weights_ + ScratchBytes(lines) <= cache_ * 7 / 8 &&
                              weights_ <= std::max(cache_ / 2, saved / 4);
    const bool pays = weights_stay || weights_ <= saved / strips(lines);
    return pays && std::ranges::min(passed_) >= cache_ / 8 ? lines : 0;
  }

 private:
  int64_t Guess(const Size& size) const { return Typical(size, last_.batches); }

  int64_t ScratchBytes(int64_t strip_lines) const {
    const std::vector<int64_t> held = shape_.LinesHeld(strip_lines);
    int64_t bytes = 0;
    for (size_t i = 0; i < passed_.size(); ++i) {
      const cpu::Lines& lines = shape_.lines[i];
      bytes += passed_[i] / Guess(lines.batches * lines.count) * held[i];
    }
    return bytes;
  }

  // A thread that starts in the middle makes the overlaps again, and those of two windows add up.
  bool HasCheapOverlaps() const {
    int overlaps = 0;
    bool has_work = false;
    for (size_t i = 0; i < shape_.reaches.size(); ++i) {
      has_work |= FusedKernel(*kernels_[i]).anchor() != nullptr;
      const cpu::Reach& reach = shape_.reaches[i];
      if (!has_work || !reach.overlaps()) continue;
      const int64_t shared = reach.last - reach.first + 1 - reach.stride;
      if (++overlaps > 1 || shared * kLinesPerShared > Guess(shape_.lines[i].count)) return false;
    }
    return true;
  }

  const Kernels& kernels_;
  const cpu::ChainShape& shape_;
  const cpu::Lines& last_;
  const int64_t cache_;
  // The bytes of each value between kernels, and of the weights that one strip reads.
  std::vector<int64_t> passed_;
  int64_t weights_ = 0;
  int tuned_lines_ = 0;
  bool may_be_one_row_ = false;
};

struct Chain {
  Kernels kernels;
  int64_t strip_lines = 0;
};

// By their last kernels.
std::map<const Node*, Chain> FindChains(const Graph& graph, const Target& target) {
  const auto users = UsersOf(graph);
  std::vector<std::pair<int64_t, const Node*>> links;
  std::map<const Node*, Chain> chains;
  std::map<const Node*, const Node*> last_by_first;
  for (const auto& node : graph.nodes()) {
    if (!node->Is("fused")) continue;
    chains[node.get()] = {{node.get()}};
    last_by_first[node.get()] = node.get();
    const Node* user = users[node->id].size() == 1 ? users[node->id][0] : nullptr;
    const int64_t bytes = Typical(BytesOf(node->result()));
    if (user != nullptr && user->Is("fused") && bytes >= target.l2_bytes / 64)
      links.emplace_back(-bytes, node.get());
  }
  std::ranges::stable_sort(links, {}, [](const auto& link) { return link.first; });

  for (const auto& [bytes, maker] : links) {
    const auto reader = last_by_first.find(users[maker->id][0]);
    if (reader == last_by_first.end()) continue;
    const Kernels joined = Join(chains.at(maker).kernels, chains.at(reader->second).kernels);
    if (joined.size() > kMaxKernels) continue;
    const std::optional<cpu::ChainShape> shape = cpu::ShapeOfChain(joined, target);
    const int64_t strip_lines = shape ? Costs(joined, *shape, target).StripLines() : 0;
    if (strip_lines == 0) continue;
    chains.erase(maker);
    last_by_first.erase(reader);
    last_by_first[joined.front()] = joined.back();
    chains[joined.back()] = {joined, strip_lines};
  }
  std::erase_if(chains, [](const auto& entry) { return entry.second.strip_lines == 0; });
  return chains;
}

// `copies` has the counterpart of each earlier node in `graph`.
Value AddChain(Graph& graph, const Chain& chain, const Values& copies) {
  std::vector<Graph> regions(1);
  Graph& body = regions[0];
  std::map<Value, Value> inner;
  Values inputs;
  std::vector<std::string> origins;
  for (const Node* kernel : chain.kernels) {
    Values operands = kernel->inputs;
    for (Value& operand : operands) {
      Value& found = inner[operand];
      if (!found) {
        found = body.AddInput("p" + std::to_string(inputs.size()), operand.type());
        inputs.push_back(copies[operand.node().id]);
      }
      operand = found;
    }
    body.set_origins(kernel->origins);
    inner[kernel->result()] = body.AddCopy(*kernel, operands).result();
    for (const std::string& origin : kernel->origins) {
      if (std::ranges::count(origins, origin) == 0) origins.push_back(origin);
    }
  }
  body.AddOutput("result", inner[chain.kernels.back()->result()]);
  graph.set_origins(origins);
  return graph
      .AddNode(GetOp("fused"), inputs, {{"strip_lines", chain.strip_lines}}, std::move(regions))
      .result();
}

}  // namespace

Graph ChainKernels(const Graph& fused, const Target& target) {
  const std::map<const Node*, Chain> chains = FindChains(fused, target);
  Values copies(fused.nodes().size());
  return Rewrite(fused, [&](Graph& graph, const Node& node, const Values& inputs) {
    for (size_t i = 0; i < inputs.size(); ++i) copies[node.inputs[i].node().id] = inputs[i];
    const auto chain = chains.find(&node);
    return chain == chains.end() ? Values{} : Values{AddChain(graph, chain->second, copies)};
  });
}

Graph Unchain(const Graph& fused) {
  return Rewrite(fused, [](Graph& graph, const Node& node, const Values& inputs) -> Values {
    if (!node.Is("fused") || FusedKernel(node).strip_lines() == 0) return {};
    const Graph& body = node.regions[0];
    std::map<Value, Value> outer;
    for (size_t i = 0; i < inputs.size(); ++i) outer[body.inputs()[i].value] = inputs[i];
    for (const Node* kernel : FusedKernel(node).links()) {
      Values operands = kernel->inputs;
      for (Value& operand : operands) operand = outer.at(operand);
      outer[kernel->result()] = graph.AddCopy(*kernel, operands).result();
    }
    return {outer.at(body.outputs()[0].value)};
  });
}

}  // namespace ferry
