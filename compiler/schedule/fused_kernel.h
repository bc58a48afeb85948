// A `fused` node, as kernel generators see it: its values as expressions over its buffers.

#pragma once

#include <string>
#include <utility>
#include <vector>

#include "compiler/graph/op.h"
#include "compiler/loop/stmt.h"

namespace ferry {

class FusedKernel {
 public:
  // `in_place` is the input whose memory the result takes, or -1.
  FusedKernel(const Node& fused, int in_place);

  // One for each input, and then one for the result unless it is in place.
  const std::vector<loop::Buffer>& buffers() const { return buffers_; }
  const loop::Buffer& output() const { return output_; }
  Value result() const { return body_.outputs()[0].value; }
  // The node that decides the kernel's loops, or null if it is only elementwise and moves.
  const Node* anchor() const { return anchor_; }

  // The buffer behind a value that is one of the body's inputs.
  const loop::Buffer& BufferOf(Value input) const;
  // An element of any value of the body, in its compute type.
  Expr Element(Value value, const Index& index) const;
  // The result's element at a row-major `offset`, given the anchor's element at that offset.
  Expr Tail(const Expr& offset, const Expr& anchor_element) const;

  // The operators that do arithmetic: "packed_conv_add_relu".
  std::string Name() const;
  Size Flops() const;
  // Read and written, counting each buffer once.
  Size Bytes() const;

 private:
  const Graph& body_;
  const Node* anchor_ = nullptr;
  std::vector<loop::Buffer> buffers_;
  loop::Buffer output_;
};

}  // namespace ferry
