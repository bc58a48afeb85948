// What the compiler knows of an operator, and the view of a node that those rules are written on.
// The operators themselves are in compiler/ops/.

#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/status.h"
#include "compiler/graph/graph.h"
#include "compiler/loop/index.h"

namespace ferry {

using loop::Expr;
using loop::Index;

// The type in which arithmetic on elements is done: float16 is only for storage.
constexpr DType ComputeType(DType dtype) {
  return dtype == DType::kFloat16 ? DType::kFloat32 : dtype;
}

// Gives one element of a node's input, in its compute type.
using Reader = std::function<Expr(int input, const Index& index)>;

// One input of a node, as its operator's rules see it.
struct Operand {
  DType dtype;
  const Shape& shape;
  int position;
  const Reader& reader;

  int rank() const { return static_cast<int>(shape.size()); }
  Expr operator()(const Index& index) const { return reader(position, index); }
  // The element that NumPy's broadcasting pairs with this index of the result.
  Expr Broadcast(const Index& index) const;
};

// One application of an operator.
class Call {
 public:
  // Only a compute needs a reader.
  explicit Call(const Node& node, Reader reader = nullptr)
      : node_(node), reader_(std::move(reader)) {}

  const Node& node() const { return node_; }
  int input_count() const { return static_cast<int>(node_.inputs.size()); }
  bool Has(int input) const { return input < input_count() && node_.inputs[input]; }
  Operand In(int input) const;
  // Not yet known to a type relation.
  const TensorType& Out() const { return node_.types.front(); }

  // Attributes. Those that give plain integers refuse symbols.
  const Size& SizeOf(std::string_view name) const;
  int64_t Int(std::string_view name) const;
  double Float(std::string_view name) const;
  const std::string& String(std::string_view name) const;
  DType Type(std::string_view name) const;
  const std::vector<Size>& Sizes(std::string_view name) const;
  // A list of `count` sizes; an empty one stands for `count` times `fill`.
  std::vector<Size> Sizes(std::string_view name, int count, int64_t fill) const;
  std::vector<int64_t> Ints(std::string_view name) const;
  // Axes of the first input, counted from the end if negative. Axes() sorts them.
  int Axis(std::string_view name) const;
  std::vector<int> Axes(std::string_view name) const;

  // For type relations. If only a run can tell, the requirement becomes one of the graph's checks.
  template <typename... Args>
  void RequireEqual(const Size& a, const Size& b, const absl::FormatSpec<Args...>& otherwise,
                    const Args&... args) const {
    if (a != b) Require(a, Check::Relation::kEqual, b, absl::StrFormat(otherwise, args...));
  }
  template <typename... Args>
  void RequireAtMost(const Size& a, const Size& b, const absl::FormatSpec<Args...>& otherwise,
                     const Args&... args) const {
    if (!ProvablyAtMost(a, b)) {
      Require(a, Check::Relation::kAtMost, b, absl::StrFormat(otherwise, args...));
    }
  }
  // An input for a message: `"x" float32[1,64]`.
  std::string Describe(int input) const;

 private:
  void Require(const Size& a, Check::Relation relation, const Size& b, std::string reason) const;

  const Node& node_;
  Reader reader_;
};

// How an operator may share a kernel with its neighbours.
enum class Fusion : uint8_t {
  kElementwise,    // Reads its inputs at the result's index.
  kBroadcast,      // The same, with NumPy's broadcasting.
  kInjective,      // Moves elements about.
  kReduction,      // Takes any of the above before it, and an elementwise tail.
  kFusableOutput,  // Has a generator of its own, which takes an elementwise tail.
  kOpaque,
};

// A reordering of axes: new axis j is old axis order[j].
using Permutation = std::vector<int>;

struct OpDef {
  enum class Arity : uint8_t { kRequired, kOptional, kOneOrMore, kZeroOrMore };
  struct InputDef {
    std::string name;
    Arity arity;
  };
  struct AttrDef {
    std::string name;
    AttrKind kind;
    std::optional<Attr> default_value;
  };

  std::string name;
  std::string description;
  std::vector<InputDef> inputs;
  std::vector<AttrDef> attrs;
  int regions = 0;
  Fusion pattern = Fusion::kOpaque;
  // The types of the results. Throws Error if the arguments do not suit.
  std::function<std::vector<TensorType>(const Call&)> type;
  // The result's element at an index, in its compute type. Null for the structural operators.
  std::function<Expr(const Call&, const Index&)> compute;
  // The attributes that change when every input of the result's rank has its axes reordered, so
  // that the result comes out reordered in the same way. Null if the operator cannot follow.
  std::function<Attrs(const Call&, const Permutation&)> layout;
  // An element costs far more than loading one, so it should not be computed twice.
  bool costly = false;
};

// Builds an OpDef.
class Op {
 public:
  Op(std::string name, std::string description);

  Op& Input(std::string name);
  Op& OptionalInput(std::string name);
  // It must come last.
  Op& VariadicInput(std::string name, OpDef::Arity arity = OpDef::Arity::kOneOrMore);
  Op& Attr(std::string name, ferry::Attr default_value);
  Op& RequiredAttr(std::string name, AttrKind kind);
  Op& Regions(int count);
  // The elementwise and broadcast patterns follow any layout.
  Op& Pattern(Fusion pattern);
  Op& Costly();
  Op& Type(std::function<TensorType(const Call&)> relation);
  Op& Types(std::function<std::vector<TensorType>(const Call&)> relation);
  Op& Compute(std::function<Expr(const Call&, const Index&)> compute);
  Op& Layout(std::function<Attrs(const Call&, const Permutation&)> rule);

  operator OpDef() const { return def_; }  // NOLINT(google-explicit-constructor)

 private:
  OpDef def_;
};

// Throws Error if the operator has no such attribute.
const OpDef::AttrDef& GetAttrDef(const OpDef& op, std::string_view name);

// Tests a node's inputs, attributes and regions against its operator, and fills in the defaults.
void CompleteArguments(Node& node);

}  // namespace ferry
