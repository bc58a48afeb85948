#include "device_agents/runtime/arena.h"

#include <algorithm>
#include <bit>
#include <iterator>
#include <limits>
#include <numeric>

#include "common/bytes.h"
#include "common/status.h"

namespace ferry {
namespace {

struct Range {
  int64_t begin;
  int64_t end;
};

// Sorted, with a gap between each range and the next.
using Ranges = std::vector<Range>;

void Unite(std::span<const Range> more, Ranges& ranges, Ranges& spare) {
  if (more.empty()) return;
  spare.clear();
  std::ranges::merge(ranges, more, std::back_inserter(spare), {}, &Range::begin, &Range::begin);
  ranges.clear();
  for (const Range& range : spare) {
    if (!ranges.empty() && range.begin <= ranges.back().end) {
      ranges.back().end = std::max(ranges.back().end, range.end);
    } else {
      ranges.push_back(range);
    }
  }
}

// Which bytes are taken at which steps: a segment tree over the steps.
class Occupancy {
 public:
  explicit Occupancy(size_t steps) : leaves_(std::bit_ceil(steps)), nodes_(2 * leaves_) {}

  // Covers every byte that is taken at some step of `lifetime`. Valid until the next call.
  const Ranges& Taken(Lifetime lifetime) {
    taken_.clear();
    Visit(lifetime, 1, 0, leaves_ - 1, [&](const Node& node, bool inside) {
      Unite(inside ? node.sometime : node.throughout, taken_, spare_);
    });
    return taken_;
  }

  void Take(Lifetime lifetime, Range range) {
    Visit(lifetime, 1, 0, leaves_ - 1, [&](Node& node, bool inside) {
      Add(range, node.sometime);
      if (inside) Add(range, node.throughout);
    });
  }

 private:
  // A node counts its narrowest gaps as taken rather than hold more ranges than this. That is safe,
  // and bounds the time when thousands of buffers are alive at once.
  static constexpr size_t kMaxRanges = 32;

  // A buffer is filed in the few nodes whose steps together make up its lifetime.
  struct Node {
    Ranges throughout;  // Of the buffers filed here.
    Ranges sometime;    // Of the buffers filed here or below.
  };

  // Calls `visit` on the nodes that make up `lifetime`, as inside it, and on their ancestors.
  template <typename Visitor>
  void Visit(Lifetime lifetime, size_t node, size_t first, size_t last, const Visitor& visit) {
    if (std::cmp_less(lifetime.last, first) || std::cmp_less(last, lifetime.first)) return;
    const bool inside =
        std::cmp_less_equal(lifetime.first, first) && std::cmp_less_equal(last, lifetime.last);
    visit(nodes_[node], inside);
    if (inside) return;
    const size_t middle = std::midpoint(first, last);
    Visit(lifetime, 2 * node, first, middle, visit);
    Visit(lifetime, (2 * node) + 1, middle + 1, last, visit);
  }

  void Add(Range range, Ranges& ranges) {
    Unite({&range, 1}, ranges, spare_);
    if (ranges.size() <= kMaxRanges) return;
    auto narrowest = ranges.begin();
    for (auto at = ranges.begin(); at + 1 != ranges.end(); ++at) {
      if (at[1].begin - at->end < narrowest[1].begin - narrowest->end) narrowest = at;
    }
    narrowest->end = narrowest[1].end;
    ranges.erase(narrowest + 1);
  }

  size_t leaves_;
  std::vector<Node> nodes_;
  Ranges taken_;
  Ranges spare_;
};

// The start of the tightest gap that holds `bytes`, or else the end of all that is taken.
int64_t BestFit(const Ranges& taken, int64_t bytes) {
  int64_t best = taken.empty() ? 0 : taken.back().end;
  int64_t best_gap = std::numeric_limits<int64_t>::max();
  int64_t free_from = 0;
  for (const Range& range : taken) {
    if (const int64_t gap = range.begin - free_from; gap >= bytes && gap < best_gap) {
      best = free_from;
      best_gap = gap;
    }
    free_from = range.end;
  }
  return best;
}

}  // namespace

ArenaLayout LayOutArena(std::span<const ArenaBuffer> buffers) {
  int last_step = 0;
  for (const ArenaBuffer& buffer : buffers) last_step = std::max(last_step, buffer.lifetime.last);
  std::vector<size_t> order(buffers.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](size_t i) { return buffers[i].bytes; });

  ArenaLayout layout{.offsets = std::vector<int64_t>(buffers.size())};
  Occupancy occupancy(static_cast<size_t>(last_step) + 1);
  for (const size_t i : order) {
    const int64_t bytes = AlignBytes(buffers[i].bytes, Bytes::kAlignment);
    if (bytes == 0) continue;
    const int64_t offset = BestFit(occupancy.Taken(buffers[i].lifetime), bytes);
    const Range range{offset, AddBytes(offset, bytes)};
    occupancy.Take(buffers[i].lifetime, range);
    layout.offsets[i] = offset;
    layout.bytes = std::max(layout.bytes, range.end);
  }
  return layout;
}

int64_t AddBytes(int64_t a, int64_t b) {
  int64_t sum = 0;
  if (__builtin_add_overflow(a, b, &sum)) {
    throw Error(absl::StatusCode::kResourceExhausted,
                "out of memory: a run needs more than 2^63 bytes; use smaller inputs");
  }
  return sum;
}

int64_t AlignBytes(int64_t bytes, int64_t alignment) {
  return AddBytes(bytes, alignment - 1) / alignment * alignment;
}

}  // namespace ferry
