// Expressions of the loop IR. Operators define their results with them, and kernel generators
// build loops from them. docs/arithmetic.md gives the meaning of each operation at its edges.
//
// Expressions are immutable and share their parts. The functions here simplify as they build, so
// an index is always in the form that index.h describes. A scalar operand beside a vector one
// stands for that value in every lane.

#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "common/dtype.h"
#include "common/size.h"

namespace ferry::loop {

struct Type {
  DType dtype;
  // An index is a signed integer as wide as the target likes. It never overflows, and its
  // division rounds down.
  bool is_index = false;
  int lanes = 1;

  Type WithLanes(int count) const { return {dtype, is_index, count}; }
  Type Scalar() const { return WithLanes(1); }
  bool operator==(const Type&) const = default;
};

inline constexpr Type kIndexType{DType::kInt64, /*is_index=*/true};

// "float32", "index", "float32x8".
std::string ToString(Type type);

// A flat array that kernels load from and store to. Buffers are told apart by address.
struct BufferNode {
  std::string name;
  DType dtype;
};
using Buffer = std::shared_ptr<const BufferNode>;

Buffer NewBuffer(std::string name, DType dtype);

enum class Opcode : uint8_t {
  // Leaves.
  kConstant,  // `real` if its type is a float, else `integer`. Never an index.
  kVariable,  // `integer` is its identity, and later variables have larger ones.
  kLane,      // The index vector 0, 1, 2...
  // The index sum(args[i] * sizes[i]) + sizes.back(). With no args, it is a plain size.
  kLinear,
  // Operands and result have one type. An index uses only kMul, kDiv, kMin and kMax of these, and
  // its divisor is a plain size.
  kAdd,
  kSub,
  kMul,
  kDiv,
  kMin,
  kMax,
  kAnd,
  kOr,
  kXor,
  kShiftLeft,
  kShiftRight,
  kMulAdd,  // a*b + c, rounded once or twice.
  // For generators alone, on words; words.h describes them, kJoinLanes and kZip.
  kDotUnsigned,
  kDotSigned,
  kDotPairs,
  kDotMatrix,
  kPopcount,
  kNot,
  kNegate,
  kAbs,
  kFloor,
  kCeil,
  kRound,
  kSqrt,
  // The same, for floats. Emitters never see these: math.h expands them.
  kExp,
  kLog,
  kSigmoid,
  kTanh,
  kErf,
  kSin,
  kCos,
  kPow,
  // These give bool.
  kEqual,
  kLess,
  kLessEqual,

  kCast,
  kBitcast,
  kSelect,  // (condition, if true, if false); both sides are evaluated.
  kLoad,    // (index, mask) in `buffer`. A lane whose mask is false reads nothing and gives 0.
  kCheckedIndex,  // (int64 value, mask); see CheckedIndex(). `sizes[0]` is the extent.
  // (variable, body), joined by `combine`. A third operand is the count of ReduceFirst(). Schedules
  // turn these into loops.
  kReduce,
  kReduceLanes,  // The lanes of a vector, joined by `combine`.
  kLaneOf,       // Lane `integer` of a vector.
  kJoinLanes,
  kZip,
};

struct ExprNode;

class Expr {
 public:
  Expr() = default;
  // These make indices.
  Expr(const Size& size);  // NOLINT(google-explicit-constructor)
  template <std::integral Int>
  Expr(Int value)
      : Expr(Size(static_cast<int64_t>(value))) {}  // NOLINT(google-explicit-constructor)

  // Takes the node as it is, with no simplification.
  static Expr FromNode(ExprNode node);

  bool defined() const { return node_ != nullptr; }
  const ExprNode* get() const { return node_.get(); }
  const ExprNode* operator->() const { return node_.get(); }

  Opcode opcode() const;
  Type type() const;
  DType dtype() const { return type().dtype; }
  int lanes() const { return type().lanes; }
  const Expr& arg(int i) const;

  // The value of an index that depends on no variable.
  std::optional<Size> size() const;
  // Whether this is the bool constant `value`.
  bool Is(bool value) const;

 private:
  std::shared_ptr<const ExprNode> node_;
};

// Inclusive bounds of an index, where they are known.
struct Range {
  std::optional<Size> low, high;
};

struct ExprNode {
  Opcode opcode;
  Type type;
  std::vector<Expr> args;

  // Each opcode says which of these it uses.
  std::vector<Size> sizes;
  int64_t integer = 0;
  double real = 0;
  Opcode combine = Opcode::kAdd;
  Buffer buffer;
  std::string text;  // A variable's name, or a check's message.
  Range range;

  // Set by Expr::FromNode().
  size_t hash = 0;
  int64_t newest_variable = 0;  // The largest identity that appears; 0 if none does.
};

inline Opcode Expr::opcode() const { return node_->opcode; }
inline Type Expr::type() const { return node_->type; }
inline const Expr& Expr::arg(int i) const { return node_->args[i]; }

// Sameness of structure.
bool Same(const Expr& a, const Expr& b);

// Leaves. A constant is rounded or wrapped to its type.
Expr Constant(DType dtype, double value);
Expr IntConstant(DType dtype, int64_t value);
Expr Bool(bool value);
// The value that `combine` (kAdd, kMul, kMin, kMax, kAnd or kOr) starts from.
Expr Identity(Opcode combine, DType dtype);
// A new variable.
Expr Variable(std::string name, Type type);
// A new index variable that stays from 0 up to `extent`.
Expr IndexVariable(std::string name, const Size& extent);
Size ExtentOf(const Expr& index_variable);
// 0, 1, 2... in `lanes` lanes, a power of two; plain 0 in one.
Expr Lane(int lanes);

// The operation of any opcode from kAdd to kLessEqual. Where one operand is a plain number (an
// integer converted to Expr) and another is not an index, the number takes that one's type.
Expr Apply(Opcode opcode, std::vector<Expr> args);

inline Expr operator+(const Expr& a, const Expr& b) { return Apply(Opcode::kAdd, {a, b}); }
inline Expr operator-(const Expr& a, const Expr& b) { return Apply(Opcode::kSub, {a, b}); }
inline Expr operator*(const Expr& a, const Expr& b) { return Apply(Opcode::kMul, {a, b}); }
inline Expr operator/(const Expr& a, const Expr& b) { return Apply(Opcode::kDiv, {a, b}); }
inline Expr operator%(const Expr& a, const Expr& b) { return a - a / b * b; }
inline Expr operator-(const Expr& a) { return Apply(Opcode::kNegate, {a}); }
// Logical on bools, and bitwise on integers.
inline Expr operator&(const Expr& a, const Expr& b) { return Apply(Opcode::kAnd, {a, b}); }
inline Expr operator|(const Expr& a, const Expr& b) { return Apply(Opcode::kOr, {a, b}); }
inline Expr operator^(const Expr& a, const Expr& b) { return Apply(Opcode::kXor, {a, b}); }
inline Expr operator!(const Expr& a) { return Apply(Opcode::kNot, {a}); }
inline Expr operator<<(const Expr& a, const Expr& b) { return Apply(Opcode::kShiftLeft, {a, b}); }
inline Expr operator>>(const Expr& a, const Expr& b) { return Apply(Opcode::kShiftRight, {a, b}); }
inline Expr operator<(const Expr& a, const Expr& b) { return Apply(Opcode::kLess, {a, b}); }
inline Expr operator<=(const Expr& a, const Expr& b) { return Apply(Opcode::kLessEqual, {a, b}); }
inline Expr operator>(const Expr& a, const Expr& b) { return b < a; }
inline Expr operator>=(const Expr& a, const Expr& b) { return b <= a; }
inline Expr Equal(const Expr& a, const Expr& b) { return Apply(Opcode::kEqual, {a, b}); }
inline Expr IsNan(const Expr& a) { return !Equal(a, a); }
inline Expr Min(const Expr& a, const Expr& b) { return Apply(Opcode::kMin, {a, b}); }
inline Expr Max(const Expr& a, const Expr& b) { return Apply(Opcode::kMax, {a, b}); }
inline Expr Clamp(const Expr& x, const Expr& low, const Expr& high) {
  return Min(Max(x, low), high);
}
inline Expr MulAdd(const Expr& a, const Expr& b, const Expr& c) {
  return Apply(Opcode::kMulAdd, {a, b, c});
}
inline Expr Abs(const Expr& a) { return Apply(Opcode::kAbs, {a}); }
inline Expr Sqrt(const Expr& a) { return Apply(Opcode::kSqrt, {a}); }
inline Expr Exp(const Expr& a) { return Apply(Opcode::kExp, {a}); }
inline Expr Log(const Expr& a) { return Apply(Opcode::kLog, {a}); }

Expr Cast(DType dtype, const Expr& value);
Expr Bitcast(DType dtype, const Expr& value);
Expr Select(const Expr& condition, const Expr& if_true, const Expr& if_false);
Expr Load(const Buffer& buffer, const Expr& index, const Expr& mask = Bool(true));

// An index that came from data. Outside 0 up to `extent` it is replaced by one inside, and the run
// fails with `message`, unless the mask is false. The extent must not be 0.
Expr CheckedIndex(const Expr& value, const Size& extent, std::string message,
                  const Expr& mask = Bool(true));
// The same with no message, for data that an earlier kernel has checked.
Expr BoundedIndex(const Expr& value, const Size& extent);

// Joins body(0), body(1)... up to `extent`, in any order.
Expr Reduce(Opcode combine, const Size& extent, const std::function<Expr(const Expr&)>& body);
// The same up to `count`, an index that may come from data but has an upper bound. Later terms are
// the identity and touch no memory, so a schedule may stop at the count or run on to its bound.
Expr ReduceFirst(Opcode combine, const Expr& count, const std::function<Expr(const Expr&)>& body);
// Where a loop over the terms of a kReduce can stop.
Expr TermCount(const Expr& reduce);
Expr ReduceLanes(Opcode combine, const Expr& vector);
// One lane of a vector that is not an index, or a scalar itself.
Expr LaneOf(const Expr& vector, int lane);

// The same operation on other operands, simplified afresh.
Expr WithArgs(const Expr& expr, std::vector<Expr> args);

}  // namespace ferry::loop
