#include "compiler/loop/expr.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <cmath>
#include <limits>
#include <utility>

#include "common/status.h"
#include "compiler/loop/index.h"
#include "compiler/loop/rewrite.h"
#include "compiler/loop/words.h"

namespace ferry::loop {
namespace {

int WidestOf(const std::vector<Expr>& args) {
  int lanes = 1;
  for (const Expr& arg : args) {
    if (arg.lanes() != 1 && lanes != 1 && arg.lanes() != lanes) {
      Bug("operands have %d and %d lanes", lanes, arg.lanes());
    }
    lanes = std::max(lanes, arg.lanes());
  }
  return lanes;
}

// Completes a node whose type has the lanes of its widest operand.
Expr Lanewise(ExprNode node) {
  node.type.lanes = WidestOf(node.args);
  return Expr::FromNode(std::move(node));
}

// Gives plain numbers the type of the other operands, and returns the type that all then have.
Type Unify(std::vector<Expr>& args) {
  const auto typed = std::ranges::find_if(args, [](const Expr& a) { return !a.type().is_index; });
  if (typed == args.end()) return kIndexType;
  const Type type = typed->type().Scalar();
  for (Expr& arg : args) {
    if (arg.size()) arg = Cast(type.dtype, arg);
    if (arg.type().Scalar() != type) {
      Bug("operands have the types %s and %s", ToString(type), ToString(arg.type()));
    }
  }
  return type;
}

// On bools, every arithmetic operation that can apply is a logical one.
std::optional<Expr> SimplifyLogic(Opcode opcode, const std::vector<Expr>& args) {
  const Expr& a = args.front();
  const Expr& b = args.back();
  switch (opcode) {
    case Opcode::kMin: return a & b;
    case Opcode::kMax: return a | b;
    case Opcode::kNot:
      if (a.opcode() == Opcode::kConstant) return Bool(a.Is(false));
      if (a.opcode() == Opcode::kNot) return a.arg(0);
      return std::nullopt;
    case Opcode::kAnd:
    case Opcode::kOr: {
      const bool neutral = opcode == Opcode::kAnd;
      if (a.Is(neutral) || b.Is(!neutral) || Same(a, b)) return b;
      if (b.Is(neutral) || a.Is(!neutral)) return a;
      return std::nullopt;
    }
    default: return std::nullopt;
  }
}

}  // namespace

std::string ToString(Type type) {
  const std::string name = type.is_index ? "index" : Name(type.dtype);
  return type.lanes == 1 ? name : name + "x" + std::to_string(type.lanes);
}

Buffer NewBuffer(std::string name, DType dtype) {
  return std::make_shared<const BufferNode>(BufferNode{std::move(name), dtype});
}

Expr::Expr(const Size& size)
    : Expr(FromNode({.opcode = Opcode::kLinear,
                     .type = kIndexType,
                     .sizes = {size},
                     .range = {size, size}})) {}

Expr Expr::FromNode(ExprNode node) {
  const auto mix = [&](uint64_t part) { node.hash = (node.hash ^ part) * 0x9e3779b97f4a7c15 + 1; };
  node.hash = static_cast<size_t>(node.opcode);
  node.newest_variable = node.opcode == Opcode::kVariable ? node.integer : 0;
  mix(node.integer);
  mix(std::bit_cast<uint64_t>(node.real) >> 20);
  for (const Size& size : node.sizes) mix(size.offset());
  for (const Expr& arg : node.args) {
    mix(arg->hash);
    node.newest_variable = std::max(node.newest_variable, arg->newest_variable);
  }
  Expr expr;
  expr.node_ = std::make_shared<const ExprNode>(std::move(node));
  return expr;
}

std::optional<Size> Expr::size() const {
  if (opcode() != Opcode::kLinear || !node_->args.empty()) return std::nullopt;
  return node_->sizes.back();
}

bool Expr::Is(bool value) const {
  return opcode() == Opcode::kConstant && dtype() == DType::kBool && (node_->integer != 0) == value;
}

bool Same(const Expr& a, const Expr& b) {
  if (a.get() == b.get()) return true;
  return a->hash == b->hash && a->opcode == b->opcode && a->type == b->type &&
         a->integer == b->integer &&
         std::bit_cast<uint64_t>(a->real) == std::bit_cast<uint64_t>(b->real) &&
         a->combine == b->combine && a->buffer == b->buffer && a->sizes == b->sizes &&
         std::ranges::equal(a->args, b->args, Same);
}

Expr Constant(DType dtype, double value) {
  if (!IsFloat(dtype)) return IntConstant(dtype, static_cast<int64_t>(value));
  if (dtype == DType::kFloat32) value = static_cast<float>(value);
  if (dtype == DType::kFloat16) value = HalfToFloat(DoubleToHalf(value));
  return Expr::FromNode({.opcode = Opcode::kConstant, .type = {dtype}, .real = value});
}

Expr IntConstant(DType dtype, int64_t value) {
  if (IsFloat(dtype)) return Constant(dtype, static_cast<double>(value));
  const int spare_bits = 64 - (8 * ByteWidth(dtype));
  const uint64_t high = static_cast<uint64_t>(value) << spare_bits;
  if (dtype == DType::kBool) {
    value = value != 0 ? 1 : 0;
  } else if (IsSigned(dtype)) {
    value = static_cast<int64_t>(high) >> spare_bits;
  } else {
    value = static_cast<int64_t>(high >> spare_bits);
  }
  return Expr::FromNode({.opcode = Opcode::kConstant, .type = {dtype}, .integer = value});
}

Expr Bool(bool value) { return IntConstant(DType::kBool, value ? 1 : 0); }

Expr Identity(Opcode combine, DType dtype) {
  if (combine == Opcode::kAdd || combine == Opcode::kOr) return IntConstant(dtype, 0);
  if (combine == Opcode::kMul) return IntConstant(dtype, 1);
  const bool highest = combine != Opcode::kMax;
  if (IsFloat(dtype)) return Constant(dtype, highest ? INFINITY : -INFINITY);
  if (!IsSigned(dtype) || combine == Opcode::kAnd) return IntConstant(dtype, highest ? -1 : 0);
  const int64_t largest = std::numeric_limits<int64_t>::max() >> (64 - (8 * ByteWidth(dtype)));
  return IntConstant(dtype, highest ? largest : -largest - 1);
}

Expr Variable(std::string name, Type type) {
  // Only the order of identities matters, so compilations that share this cannot affect each other.
  static std::atomic<int64_t> last_identity = 0;
  return Expr::FromNode({.opcode = Opcode::kVariable,
                         .type = type,
                         .integer = ++last_identity,
                         .text = std::move(name)});
}

Expr IndexVariable(std::string name, const Size& extent) {
  ExprNode node = *Variable(std::move(name), kIndexType).get();
  node.range = {0, extent - 1};
  return Expr::FromNode(std::move(node));
}

Size ExtentOf(const Expr& index_variable) { return index_variable->range.high.value() + 1; }

Expr Lane(int lanes) {
  if (lanes == 1) return 0;
  // LLVM 19 miscompiles masked loads of other widths.
  if (!std::has_single_bit<unsigned>(lanes)) Bug("a vector has %d lanes", lanes);
  return Expr::FromNode(
      {.opcode = Opcode::kLane, .type = kIndexType.WithLanes(lanes), .range = {0, lanes - 1}});
}

Expr Apply(Opcode opcode, std::vector<Expr> args) {
  const Type type = Unify(args);
  std::optional<Expr> simpler;
  if (type.is_index) simpler = SimplifyIndex(opcode, args);
  if (type.dtype == DType::kBool) simpler = SimplifyLogic(opcode, args);
  if (simpler) return *simpler;
  const Type result = opcode >= Opcode::kEqual ? Type{DType::kBool} : type;
  const Range range = result.is_index ? RangeOf(opcode, args) : Range{};
  return Lanewise({.opcode = opcode, .type = result, .args = std::move(args), .range = range});
}

Expr Cast(DType dtype, const Expr& value) {
  if (value.type().Scalar() == Type{dtype}) return value;
  if (const auto size = value.size(); size && size->constant()) {
    return IntConstant(dtype, size->offset());
  }
  if (value.opcode() == Opcode::kConstant && IsFloat(value.dtype()) && IsFloat(dtype)) {
    return Constant(dtype, value->real);
  }
  // Widening a float and narrowing it again changes nothing.
  if (value.opcode() == Opcode::kCast && IsFloat(dtype) && value.arg(0).dtype() == dtype &&
      value.dtype() > dtype) {
    return value.arg(0);
  }
  return Lanewise({.opcode = Opcode::kCast, .type = {dtype}, .args = {value}});
}

Expr Bitcast(DType dtype, const Expr& value) {
  if (value.type().is_index || ByteWidth(dtype) != ByteWidth(value.dtype())) {
    Bug("cannot read the bits of %s as %s", ToString(value.type()), Name(dtype));
  }
  return Lanewise({.opcode = Opcode::kBitcast, .type = {dtype}, .args = {value}});
}

Expr Select(const Expr& condition, const Expr& if_true, const Expr& if_false) {
  if (condition.dtype() != DType::kBool) Bug("a condition is %s", ToString(condition.type()));
  std::vector<Expr> sides = {if_true, if_false};
  const Type type = Unify(sides);
  if (condition.Is(true)) return sides[0];
  if (condition.Is(false)) return sides[1];
  // A masked load gives 0 by itself.
  if (sides[0].opcode() == Opcode::kLoad && Same(sides[0].arg(1), condition) &&
      Same(sides[1], IntConstant(type.dtype, 0))) {
    return sides[0];
  }
  return Lanewise(
      {.opcode = Opcode::kSelect, .type = type, .args = {condition, sides[0], sides[1]}});
}

Expr Load(const Buffer& buffer, const Expr& index, const Expr& mask) {
  if (!index.type().is_index) Bug("a load's index is %s", ToString(index.type()));
  if (mask.Is(false)) return IntConstant(buffer->dtype, 0);
  if (index.lanes() < mask.lanes()) {
    return Select(mask, Load(buffer, index, ReduceLanes(Opcode::kOr, mask)), 0);
  }
  return Lanewise(
      {.opcode = Opcode::kLoad, .type = {buffer->dtype}, .args = {index, mask}, .buffer = buffer});
}

Expr CheckedIndex(const Expr& value, const Size& extent, std::string message, const Expr& mask) {
  return Lanewise({.opcode = Opcode::kCheckedIndex,
                   .type = kIndexType,
                   .args = {Cast(DType::kInt64, value), mask},
                   .sizes = {extent},
                   .text = std::move(message),
                   .range = {0, extent - 1}});
}

Expr BoundedIndex(const Expr& value, const Size& extent) {
  return CheckedIndex(value, extent, "", Bool(false));
}

Expr Reduce(Opcode combine, const Size& extent, const std::function<Expr(const Expr&)>& body) {
  if (extent == 1) return body(0);
  const Expr variable = IndexVariable("k", extent);
  const Expr term = body(variable);
  if (term.type().is_index) Bug("a reduction over indices");
  if (extent == 0) return Identity(combine, term.dtype());
  return Lanewise({.opcode = Opcode::kReduce,
                   .type = term.type(),
                   .args = {variable, term},
                   .combine = combine});
}

Expr ReduceFirst(Opcode combine, const Expr& count, const std::function<Expr(const Expr&)>& body) {
  const Expr variable = IndexVariable("k", count->range.high.value());
  const Expr term = body(variable);
  return Lanewise(
      {.opcode = Opcode::kReduce,
       .type = term.type(),
       .args = {variable, IfThenElse(variable < count, term, Identity(combine, term.dtype())),
                count},
       .combine = combine});
}

Expr TermCount(const Expr& reduce) {
  const bool stops_early = reduce->args.size() == 3 && reduce.arg(2).lanes() == 1;
  return stops_early ? reduce.arg(2) : ExtentOf(reduce.arg(0));
}

Expr ReduceLanes(Opcode combine, const Expr& vector) {
  if (vector.lanes() == 1) return vector;
  return Expr::FromNode({.opcode = Opcode::kReduceLanes,
                         .type = vector.type().Scalar(),
                         .args = {vector},
                         .combine = combine});
}

Expr LaneOf(const Expr& vector, int lane) {
  if (vector.lanes() == 1) return vector;
  return Expr::FromNode({.opcode = Opcode::kLaneOf,
                         .type = vector.type().Scalar(),
                         .args = {vector},
                         .integer = lane});
}

Expr WithArgs(const Expr& expr, std::vector<Expr> args) {
  if (std::ranges::equal(expr->args, args, {}, &Expr::get, &Expr::get)) return expr;
  switch (expr.opcode()) {
    case Opcode::kLinear: return LinearCombination(args, expr->sizes);
    case Opcode::kCast: return Cast(expr.dtype(), args[0]);
    case Opcode::kBitcast: return Bitcast(expr.dtype(), args[0]);
    case Opcode::kSelect: return Select(args[0], args[1], args[2]);
    case Opcode::kLoad: return Load(expr->buffer, args[0], args[1]);
    case Opcode::kLaneOf: return LaneOf(args[0], static_cast<int>(expr->integer));
    case Opcode::kReduceLanes: return ReduceLanes(expr->combine, args[0]);
    case Opcode::kJoinLanes: return JoinLanes(args[0], expr.lanes());
    case Opcode::kZip:
    case Opcode::kCheckedIndex:
    case Opcode::kReduce: {
      ExprNode node = *expr.get();
      node.args = std::move(args);
      return Lanewise(std::move(node));
    }
    default: return Apply(expr.opcode(), std::move(args));
  }
}

}  // namespace ferry::loop
