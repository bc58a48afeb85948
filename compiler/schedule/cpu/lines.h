// Whether kernels can form a chain, in which each makes a few lines of its result for the next to
// read while they are still in cache.

#pragma once

#include <optional>
#include <span>
#include <vector>

#include "compiler/graph/graph.h"
#include "compiler/target/target.h"

namespace ferry::cpu {

// A tensor seen as [batches, count, rows, columns]. A line is a row of an image, or of a matrix.
struct Lines {
  // The axes that number the lines.
  int first_axis, end_axis;
  Size batches, count;
  // In one line.
  Size rows, elements;
};

// Line y reads the lines from y*stride + first to y*stride + last of the kernel before.
struct Reach {
  int64_t stride, first, last;

  bool overlaps() const { return last - first >= stride; }
};

struct ChainShape {
  // One for each kernel, and for each but the first.
  std::vector<Lines> lines;
  std::vector<Reach> reaches;

  // For each kernel, the most lines that it holds for a strip of so many lines of the last.
  std::vector<int64_t> LinesHeld(int64_t strip_lines) const;
};

// Takes `fused` nodes, of which each reads the one before. What it reads is proved from its
// compute.
std::optional<ChainShape> ShapeOfChain(std::span<const Node* const> kernels, const Target& target);

}  // namespace ferry::cpu
