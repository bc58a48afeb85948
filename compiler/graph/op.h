// What the compiler knows of an operator, and the view of a node that those rules are written on.
// The operators themselves are in compiler/ops/.

#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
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
  // Not yet known to a type relation or an expansion.
  const TensorType& Out() const { return node_.types.front(); }

  // For rules that add nodes. An input that is absent is nothing.
  Value Arg(int input) const { return Has(input) ? node_.inputs[input] : Value(); }
  Value Result() const { return node_.result(); }
  Graph& graph() const { return *node_.graph; }

  // Attributes. Those that give plain integers refuse symbols.
  const Size& SizeOf(std::string_view name) const;
  int64_t Int(std::string_view name) const;
  int64_t IntFrom(std::string_view name, int64_t least, int64_t most = INT32_MAX) const;
  bool Flag(std::string_view name) const { return Int(name) != 0; }
  double Float(std::string_view name) const;
  // The same, for use as an element of this type. It refuses an integer that a float may have
  // rounded.
  double FloatFor(std::string_view name, DType dtype) const;
  const std::string& String(std::string_view name) const;
  const std::string& Choice(std::string_view name,
                            std::initializer_list<std::string_view> choices) const;
  DType Type(std::string_view name) const;
  const std::vector<Size>& Sizes(std::string_view name) const;
  // A list of `count` sizes; an empty one stands for `count` times `fill`.
  std::vector<Size> Sizes(std::string_view name, int count, int64_t fill) const;
  std::vector<int64_t> Ints(std::string_view name) const;
  // Axes of the first input, counted from the end if negative. Axes() sorts them.
  int Axis(std::string_view name) const;
  std::vector<int> Axes(std::string_view name) const;

  // For type relations and expansions. If only a run can tell, the requirement becomes one of the
  // graph's checks.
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
  void RequireRank(int input, int rank) const;
  void RequireLeastRank(int input, int least) const;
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

// Changes to a result in place, for what no index expression gives in good time, such as a scatter.
// Each task takes its steps in order, and no two tasks touch the same element.
struct Update {
  struct Write {
    Index index;
    Expr value;
  };
  // An element of the result as it is before the step.
  using Current = std::function<Expr(const Index&)>;

  Shape tasks;
  Size steps;
  std::function<std::vector<Write>(const Index& task, const Expr& step, const Current& result)>
      step;
};

// An operator is *primitive*, with a type relation and a compute, or *composite*, with an expansion
// into others, from which all its other rules follow. One that has both is legalized: it is
// expanded where its arguments have a form that its compute does not take.
struct OpDef {
  enum class Arity : uint8_t { kRequired, kOptional, kOneOrMore, kZeroOrMore };
  struct InputDef {
    std::string name;
    Arity arity;
    // Its axes are those of the result, so a change of layout reorders them.
    bool follows = true;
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
  std::vector<std::string> results = {"y"};
  int regions = 0;
  // The compiler's own, and no part of the public interface.
  bool internal = false;
  // What computes it: a kernel, the routine of the same name in common/routines.h, or the runtime's
  // control. Only the last two may find symbols, each as a whole dimension of a result.
  enum class Runner : uint8_t { kKernel, kRoutine, kControl };
  Runner runner = Runner::kKernel;
  Fusion pattern = Fusion::kOpaque;
  // The types of the results. Throws Error if the arguments do not suit.
  std::function<std::vector<TensorType>(const Call&)> type;
  // The result's element at an index, in its compute type. Null for the structural operators.
  std::function<Expr(const Call&, const Index&)> compute;
  // If set, the compute only gives the result's first contents.
  std::function<Update(const Call&)> update;
  // Tests the arguments, and adds nodes that give the same results.
  std::function<Values(const Call&)> expand;
  // Null if there is an expansion for all arguments, or for none.
  std::function<bool(const Call&)> expands_if;
  // The attributes that change when the inputs that follow have their axes reordered, so that the
  // result comes out reordered in the same way. Null, or nothing, if the operator cannot follow.
  using LayoutRule = std::function<std::optional<Attrs>(const Call&, const Permutation&)>;
  LayoutRule layout;
  // Given the gradient of the result, adds nodes for that of each input, and may leave out those
  // that are 0. One may have the shape that its input is broadcast to.
  std::function<Values(const Call&, Value dy)> gradient;
  // The gradient is 0 wherever there is one.
  bool flat = false;
  // An input whose buffer the result may take. The elementwise and broadcast patterns allow any.
  std::optional<int> in_place;
  // An element costs far more than loading one, so it should not be computed twice.
  bool costly = false;
  // It has a CheckedIndex, so its kernel needs an error word.
  bool checks = false;
};

// Builds an OpDef.
class Op {
 public:
  Op(std::string name, std::string description);

  Op& Input(std::string name);
  Op& OptionalInput(std::string name);
  // One that a change of layout leaves alone.
  Op& SideInput(std::string name);
  // It must come last.
  Op& VariadicInput(std::string name, OpDef::Arity arity = OpDef::Arity::kOneOrMore);
  Op& Attr(std::string name, ferry::Attr default_value);
  Op& RequiredAttr(std::string name, AttrKind kind);
  // Orders the attributes, for callers that give them by position.
  Op& AttrsFirst(std::initializer_list<std::string_view> names);
  Op& Regions(int count);
  // The elementwise and broadcast patterns follow any layout.
  Op& Pattern(Fusion pattern);
  Op& Internal();
  Op& RunBy(OpDef::Runner runner);
  Op& Costly();
  Op& Checks();
  Op& InPlace(int input);
  Op& Type(std::function<TensorType(const Call&)> relation);
  Op& Types(std::function<std::vector<TensorType>(const Call&)> relation);
  Op& Compute(std::function<Expr(const Call&, const Index&)> compute);
  Op& Updates(std::function<Update(const Call&)> update);
  Op& Expand(std::function<Value(const Call&)> expansion);
  // For an operator with several results.
  Op& ExpandAll(std::vector<std::string> results, std::function<Values(const Call&)> expansion);
  Op& Legalize(std::function<bool(const Call&)> needed,
               std::function<Value(const Call&)> expansion);
  Op& Layout(OpDef::LayoutRule rule);
  Op& Gradient(std::function<Values(const Call&, Value dy)> rule);
  Op& Flat();

  operator OpDef() const { return def_; }  // NOLINT(google-explicit-constructor)

 private:
  OpDef def_;
};

// For a routine: its integer attributes in order, but for the symbol "count" that it finds.
std::vector<int64_t> RoutineParameters(const Node& node);

// The definition that a node's input at this position falls under.
const OpDef::InputDef& GetInputDef(const OpDef& op, size_t position);

// Throws Error if the operator has no such attribute.
const OpDef::AttrDef& GetAttrDef(const OpDef& op, std::string_view name);

// Tests a node's inputs, attributes and regions against its operator, and fills in the defaults.
void CompleteArguments(Node& node);

}  // namespace ferry
