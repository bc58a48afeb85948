// Builds statements, so that a kernel generator reads like the loops that it makes:
//
//   const Expr sum = b.Declare("sum", Constant(DType::kFloat32, 0));
//   b.For("k", depth, [&](const Expr& k) { b.Assign(sum, sum + Load(x, k)); });
//   b.Store(y, 0, sum);
//
// Loops and branches whose outcome is known leave no trace.

#pragma once

#include <functional>
#include <string>

#include "compiler/loop/stmt.h"

namespace ferry::loop {

class Builder {
 public:
  using Body = std::function<void()>;
  using LoopBody = std::function<void(const Expr&)>;

  // Loops from 0 up to `end`, or from `begin`.
  void For(std::string name, const Expr& end, const LoopBody& body);
  void For(std::string name, const Expr& begin, const Expr& end, const LoopBody& body);
  void If(const Expr& condition, const Body& then_body, const Body& else_body = [] {});

  // A variable to assign to, with at least `lanes` lanes.
  Expr Declare(std::string name, const Expr& value, int lanes = 1);
  void Assign(const Expr& variable, const Expr& value);
  // Evaluates `value` here and once. The simplifier sees only the bounds of the result.
  Expr Let(std::string name, const Expr& value);

  Buffer Allocate(std::string name, DType dtype, int64_t elements);
  Buffer AllocateShared(std::string name, DType dtype, int64_t elements);
  Buffer AllocateScratch(std::string name, DType dtype, const Expr& place);
  void Barrier();
  Expr Shuffle(const Expr& value, int distance);
  // Casts `value` to the buffer's type.
  void Store(const Buffer& buffer, const Expr& index, const Expr& value,
             const Expr& mask = Bool(true));
  void Prefetch(const Buffer& buffer, const Expr& index);

  Block Finish() && { return std::move(block_); }

 private:
  Block Collect(const Body& body);

  Block block_;
};

}  // namespace ferry::loop
