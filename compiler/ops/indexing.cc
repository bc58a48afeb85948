// Gathers, and the scatters that are their gradients.

#include "compiler/ops/indexing.h"

#include <utility>

#include "compiler/graph/builder.h"
#include "compiler/ops/registry.h"
#include "compiler/ops/relations.h"

namespace ferry {
namespace {

// Tests the indices of a gather or a scatter that moves elements of this shape.
TensorType MovedType(const Call& c, const Shape& shape) {
  TypeOfInput(c, 1, Takes::kIntegers);
  c.RequireAtMost(Min(Product(shape), 1), c.In(0).shape[c.Axis("axis")],
                  "%s has nothing to gather on axis %d", c.Describe(0), c.Axis("axis"));
  return {c.In(0).dtype, shape};
}

TensorType SlicesType(const Call& c) {
  return MovedType(c, Replace(c.In(0).shape, c.Axis("axis"), c.In(1).shape));
}

TensorType ElementsType(const Call& c) {
  const std::string problem = c.Describe(1) + " does not fit within " + c.Describe(0);
  if (c.In(0).rank() != c.In(1).rank()) Fail("%s", problem);
  for (int axis = 0; axis < c.In(0).rank(); ++axis) {
    if (axis == c.Axis("axis")) continue;
    c.RequireAtMost(c.In(1).shape[axis], c.In(0).shape[axis], "%s", problem);
  }
  return MovedType(c, c.In(1).shape);
}

// A position on the axis from a value of the indices, which may count from the end.
Expr Position(const Call& c, const Expr& value) {
  const Size& extent = c.In(0).shape[c.Axis("axis")];
  const Expr wide = Cast(DType::kInt64, value);
  return CheckedIndex(IsSigned(value.dtype()) ? Select(wide < 0, wide + extent, wide) : wide,
                      extent,
                      absl::StrFormat("an index is out of range for axis %d of %s", c.Axis("axis"),
                                      ToString(c.Arg(0).type())));
}

Op GatherOp(std::string name, std::string description, const std::string& scatter) {
  return Op(std::move(name), std::move(description))
      .Input("x")
      .Attr("axis", 0)
      .Pattern(Fusion::kInjective)
      .Checks()
      .Gradient([=](const Call& c, Value dy) {
        return Values{
            Apply(scatter, {Zeros(c.graph(), c.Arg(0).type()), c.Arg(1), dy}, c.node().attrs)};
      });
}

OpDef GatherSlices() {
  return GatherOp("gather",
                  "Takes slices along one axis, which the axes of the indices replace. A negative "
                  "index counts from the end.",
                  "scatter")
      .SideInput("indices")
      .Type(SlicesType)
      .Compute([](const Call& c, Index i) {
        const auto first = i.begin() + c.Axis("axis");
        const auto last = first + c.In(1).rank();
        const Expr position = Position(c, c.In(1)({first, last}));
        i.insert(i.erase(first, last), position);
        return c.In(0)(i);
      })
      .Layout([](const Call& c, const Permutation& order) {
        return c.In(1).rank() == 1 ? std::optional(FollowAxis(c, order)) : std::nullopt;
      });
}

OpDef GatherElements() {
  return GatherOp("gather_elements",
                  "Takes, for each index, the element at that place on one axis.",
                  "scatter_elements")
      .Input("indices")
      .Type(ElementsType)
      .Compute([](const Call& c, Index i) {
        i[c.Axis("axis")] = Position(c, c.In(1)(i));
        return c.In(0)(i);
      })
      .Layout(FollowAxis);
}

// An operator whose result starts as its first input.
Op Updating(std::string name, std::string description) {
  return Op(std::move(name), std::move(description))
      .Input("x")
      .Internal()
      .InPlace(0)
      .Compute([](const Call& c, const Index& i) { return c.In(0)(i); });
}

// The operator's "reduction" of an element and its update.
Expr Combined(const Call& c, const Expr& old, const Expr& update) {
  const std::string& reduction = c.String("reduction");
  if (reduction == "none") return update;
  if (reduction == "add") return old + update;
  if (reduction == "mul") return old * update;
  return reduction == "min" ? Min(old, update) : Max(old, update);
}

void RequireSum(const Call& c) {
  if (c.String("reduction") != "add")
    Unsupported("the reduction \"%s\" has no gradient", c.String("reduction"));
}

// A GPU's threads share the words of narrow types, and float16 would be rounded at each step.
Op Combining(std::string name, std::string description) {
  return Updating(std::move(name), std::move(description))
      .Attr("axis", 0)
      .Attr("reduction", "add")
      .Legalize([](const Call& c) { return ByteWidth(c.In(0).dtype) < 4; },
                [](const Call& c) {
                  const DType wide = IsFloat(c.In(0).dtype) ? DType::kFloat32 : DType::kInt32;
                  Values inputs = c.node().inputs;
                  inputs.front() = Cast(inputs.front(), wide);
                  inputs.back() = Cast(inputs.back(), wide);
                  return Cast(Apply(c.node().op->name, inputs, c.node().attrs), c.In(0).dtype);
                });
}

Op ScatterOp(std::string name, const std::string& gather, TensorType (*gathered)(const Call&)) {
  return Combining(std::move(name),
                   "x, with each update in turn joined to the element that " + gather +
                       " would take. The reduction is add, mul, min, max, or none to replace it.")
      .Input("indices")
      .Input("updates")
      .Checks()
      .Type([=](const Call& c) {
        c.Choice("reduction", {"add", "mul", "min", "max", "none"});
        RequireShape(c, 2, gathered(c).shape, "to suit " + c.Describe(1));
        if (c.In(2).dtype != c.In(0).dtype)
          Fail("%s and %s differ in type", c.Describe(0), c.Describe(2));
        return c.Arg(0).type();
      })
      .Gradient([=](const Call& c, Value dy) {
        const Value updates = Apply(gather, {dy, c.Arg(1)}, AttrsOf(c, {"axis"}));
        if (c.String("reduction") == "none") {
          dy = Apply(c.node().op->name, {dy, c.Arg(1), Zeros(c.graph(), updates.type())},
                     c.node().attrs);
        } else {
          RequireSum(c);
        }
        return Values{dy, {}, updates};
      });
}

OpDef ScatterSlices() {
  return ScatterOp("scatter", "gather", SlicesType).Updates([](const Call& c) -> Update {
    const int axis = c.Axis("axis");
    return {Replace(c.In(0).shape, axis, {1}), Product(c.In(1).shape),
            [&c, axis](const Index& task, const Expr& step, const Update::Current& result) {
              const Index which = Unflatten(step, c.In(1).shape);
              const Index place = Replace(task, axis, {Position(c, c.In(1)(which))});
              return std::vector<Update::Write>{
                  {place, Combined(c, result(place), c.In(2)(Replace(task, axis, which)))}};
            }};
  });
}

OpDef ScatterElements() {
  return ScatterOp("scatter_elements", "gather_elements", ElementsType)
      .Updates([](const Call& c) -> Update {
        const int axis = c.Axis("axis");
        return {Replace(c.In(1).shape, axis, {1}), c.In(1).shape[axis],
                [&c, axis](const Index& task, const Expr& step, const Update::Current& result) {
                  const Index which = Replace(task, axis, {step});
                  const Index place = Replace(task, axis, {Position(c, c.In(1)(which))});
                  return std::vector<Update::Write>{
                      {place, Combined(c, result(place), c.In(2)(which))}};
                }};
      });
}

TensorType Int32Vector(const Call& c) {
  c.RequireRank(0, 1);
  if (c.In(0).dtype != DType::kInt32) Fail("%s must be int32", c.Describe(0));
  return c.Arg(0).type();
}

OpDef Accumulate() {
  return Combining(
             "accumulate",
             "The sums, or with `mul` the products, of the first 1, 2, 3... elements on an axis.")
      .Type([](const Call& c) {
        c.Choice("reduction", {"add", "mul"});
        c.Axis("axis");
        return c.Arg(0).type();
      })
      .Updates([](const Call& c) -> Update {
        const int axis = c.Axis("axis");
        return {Replace(c.In(0).shape, axis, {1}), Max(c.In(0).shape[axis] - 1, 0),
                [&c, axis](const Index& task, const Expr& step, const Update::Current& result) {
                  const Index next = Replace(task, axis, {step + 1});
                  return std::vector<Update::Write>{
                      {next, Combined(c, result(Replace(task, axis, {step})), result(next))}};
                }};
      })
      .Gradient([](const Call& c, Value dy) {
        RequireSum(c);
        const int axis = c.Axis("axis");
        return Values{Flip(Apply("accumulate", {Flip(dy, axis)}, c.node().attrs), axis)};
      });
}

OpDef Distribute() {
  return Updating(
             "distribute",
             "The last step of a counting sort. x begins with a place in x for each key. The "
             "position of each of `keys` is written to its key's place, which then moves on by 1.")
      .Input("keys")
      .Flat()
      .Type([](const Call& c) {
        c.RequireRank(1, 1);
        TypeOfInput(c, 1, Takes::kIntegers);
        return Int32Vector(c);
      })
      .Updates([](const Call& c) -> Update {
        return {{},
                c.In(1).shape[0],
                [&c](const Index&, const Expr& step, const Update::Current& result) {
                  const Size& length = c.In(0).shape[0];
                  const Expr key = BoundedIndex(c.In(1)({step}), length);
                  const Expr place = result({key});
                  return std::vector<Update::Write>{
                      {{key}, place + 1},
                      {{BoundedIndex(place, length)}, Cast(DType::kInt32, step)}};
                }};
      });
}

OpDef CheckIndicesOp() {
  return Op("check_indices", "x as int64. The run fails unless each lies from 0 up to `extent`.")
      .Input("x")
      .RequiredAttr("extent", AttrKind::kSize)
      .RequiredAttr("message", AttrKind::kString)
      .Internal()
      .Pattern(Fusion::kElementwise)
      .Checks()
      .Flat()
      .Type([](const Call& c) {
        TypeOfInput(c, 0, Takes::kIntegers);
        if (c.String("message").empty()) Fail("\"message\" is empty");
        c.RequireAtMost(Min(Product(c.In(0).shape), 1), c.SizeOf("extent"), "%s",
                        c.String("message"));
        return TensorType{DType::kInt64, c.In(0).shape};
      })
      .Compute([](const Call& c, const Index& i) {
        return Cast(DType::kInt64,
                    CheckedIndex(c.In(0)(i), c.SizeOf("extent"), c.String("message")));
      });
}

}  // namespace

Value CheckIndices(Value indices, const Size& extent, const std::string& message) {
  return Apply("check_indices", {indices}, {{"extent", extent}, {"message", message}});
}

Value Tally(Value positions, const Size& length) {
  Graph& graph = positions.graph();
  const Value ones = BroadcastTo(Number(graph, 1, DType::kInt32), positions.shape());
  return Apply("scatter", {Zeros(graph, {DType::kInt32, {length}}), positions, ones});
}

Value RunningSum(Value vector) { return Apply("accumulate", {vector}); }

std::vector<OpDef> IndexingOps() {
  return {GatherSlices(), GatherElements(), ScatterSlices(), ScatterElements(),
          Accumulate(),   Distribute(),     CheckIndicesOp()};
}

}  // namespace ferry
