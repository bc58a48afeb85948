// A `fused` node, as kernel generators see it: its values as expressions over its buffers.

#pragma once

#include <string>
#include <utility>
#include <vector>

#include "compiler/graph/op.h"
#include "compiler/loop/stmt.h"

namespace ferry {

// For every `index`, the result's element at `offset` is `value`.
struct Assignment {
  Index index;
  Expr offset, value;
};

class FusedKernel {
 public:
  // `storages` identifies the memory of each input, and then that of the result.
  FusedKernel(const Node& fused, std::vector<int> storages);
  // As a link of a chain, which has the buffers.
  FusedKernel(const Node& fused, std::vector<loop::Buffer> operands);
  // To look at it, with a buffer for each operand.
  explicit FusedKernel(const Node& fused);

  // One for each distinct storage.
  const std::vector<loop::Buffer>& buffers() const { return buffers_; }
  const loop::Buffer& output() const { return operands_.back(); }
  int StorageOf(const loop::Buffer& buffer) const { return storages_[PlaceOf(buffer)]; }
  Size BytesOf(const loop::Buffer& buffer) const;
  Value result() const { return body_.outputs()[0].value; }
  // The node that decides the kernel's loops, or null if it is only elementwise and moves.
  const Node* anchor() const { return anchor_; }

  // For a chain, the lines of its result that one task makes, and its kernels; else 0 and none.
  int64_t strip_lines() const { return strip_lines_; }
  std::vector<const Node*> links() const;

  // The buffer behind a value that is one of the body's inputs, or a cast of one.
  const loop::Buffer& BufferOf(Value input) const;
  // An element of any value of the body, in its compute type.
  Expr Element(Value value, const Index& index) const;
  // The places where one of the body's inputs is read, for the result's element at `index`.
  std::vector<Index> ReadsOf(Value input, const Index& index) const;

  // Given the anchor's element at a row-major `offset`: the result's element, and its offset. That
  // is the same unless the tail transposes.
  Expr Tail(const Expr& offset, const Expr& anchor_element) const;
  Expr ResultOffset(Expr offset) const;
  bool Transposes() const { return !transposes_.empty(); }

  // Together these make the whole result, or its first contents if the anchor has an update. There
  // is one, or one for each input of a concat.
  std::vector<Assignment> Assignments() const;

  // The operators that do arithmetic: "packed_conv_add_relu".
  std::string Name() const;
  Size Flops() const;
  // Read and written, counting each operand once.
  Size Bytes() const;

 private:
  void FindAnchor();
  size_t PlaceOf(const loop::Buffer& buffer) const;

  const Graph& body_;
  const int64_t strip_lines_;
  const Node* anchor_ = nullptr;
  // Those between the anchor and the result.
  std::vector<const Node*> transposes_;
  // For each input, and then the result.
  std::vector<int> storages_;
  std::vector<loop::Buffer> operands_;
  std::vector<loop::Buffer> buffers_;
};

}  // namespace ferry
