#include "compiler/loop/builder.h"

#include <algorithm>
#include <utility>

#include "common/status.h"

namespace ferry::loop {
namespace {

Expr VariableWithin(std::string name, Type type, Range range) {
  ExprNode node = *Variable(std::move(name), type).get();
  node.range = std::move(range);
  return Expr::FromNode(std::move(node));
}

}  // namespace

void Builder::For(std::string name, const Expr& end, const LoopBody& body) {
  For(std::move(name), 0, end, body);
}

void Builder::For(std::string name, const Expr& begin, const Expr& end, const LoopBody& body) {
  if ((begin < end).Is(false)) return;
  if ((end - begin).size() == Size(1)) {
    body(begin);
    return;
  }
  const Expr variable =
      VariableWithin(std::move(name), kIndexType, {begin->range.low, (end - 1)->range.high});
  Block block = Collect([&] { body(variable); });
  block_.emplace_back(loop::For{variable, begin, end, std::move(block)});
}

void Builder::If(const Expr& condition, const Body& then_body, const Body& else_body) {
  if (condition.opcode() == Opcode::kConstant) {
    (condition.Is(true) ? then_body : else_body)();
    return;
  }
  loop::If branch{condition, Collect(then_body), Collect(else_body)};
  block_.emplace_back(std::move(branch));
}

Expr Builder::Declare(std::string name, const Expr& value, int lanes) {
  Expr variable = Variable(std::move(name), value.type().WithLanes(std::max(lanes, value.lanes())));
  block_.emplace_back(loop::Declare{variable, value});
  return variable;
}

void Builder::Assign(const Expr& variable, const Expr& value) {
  if (value.type() != variable.type() && value.type() != variable.type().Scalar()) {
    Bug("assigning %s to %s", ToString(value.type()), ToString(variable.type()));
  }
  block_.emplace_back(loop::Assign{variable, value});
}

Expr Builder::Let(std::string name, const Expr& value) {
  if (value.size() || value.opcode() == Opcode::kConstant) return value;
  Expr variable = VariableWithin(std::move(name), value.type(), value->range);
  block_.emplace_back(loop::Declare{variable, value});
  return variable;
}

Buffer Builder::Allocate(std::string name, DType dtype, int64_t elements) {
  Buffer buffer = NewBuffer(std::move(name), dtype);
  block_.emplace_back(loop::Allocate{buffer, elements});
  return buffer;
}

Buffer Builder::AllocateShared(std::string name, DType dtype, int64_t elements) {
  Buffer buffer = NewBuffer(std::move(name), dtype);
  block_.emplace_back(loop::Allocate{buffer, elements, /*shared=*/true});
  return buffer;
}

Buffer Builder::AllocateScratch(std::string name, DType dtype, const Expr& place) {
  Buffer buffer = NewBuffer(std::move(name), dtype);
  block_.emplace_back(loop::Allocate{.buffer = buffer, .elements = 0, .scratch_place = place});
  return buffer;
}

void Builder::Barrier() { block_.emplace_back(loop::Barrier{}); }

Expr Builder::Shuffle(const Expr& value, int distance) {
  if (value.lanes() > 1) Bug("a shuffle of %s", ToString(value.type()));
  Expr variable = Variable("other", value.type());
  block_.emplace_back(loop::Shuffle{variable, value, distance});
  return variable;
}

void Builder::Store(const Buffer& buffer, const Expr& index, const Expr& value, const Expr& mask) {
  if (mask.Is(false)) return;
  if (std::max(value.lanes(), mask.lanes()) > index.lanes()) Bug("a store has too few indices");
  block_.emplace_back(loop::Store{buffer, index, Cast(buffer->dtype, value), mask});
}

void Builder::Prefetch(const Buffer& buffer, const Expr& index) {
  block_.emplace_back(loop::Prefetch{buffer, index});
}

Block Builder::Collect(const Body& body) {
  Block outer = std::exchange(block_, {});
  body();
  return std::exchange(block_, std::move(outer));
}

}  // namespace ferry::loop
