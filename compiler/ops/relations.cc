#include "compiler/ops/relations.h"

#include <algorithm>
#include <array>

#include "compiler/graph/builder.h"

namespace ferry {
namespace {

bool Accepts(Takes takes, DType dtype) {
  switch (takes) {
    case Takes::kNumbers: return dtype != DType::kBool;
    case Takes::kFloats: return IsFloat(dtype);
    case Takes::kIntegers: return IsInteger(dtype);
    case Takes::kBools: return dtype == DType::kBool;
    default: return true;
  }
}

}  // namespace

DType TypeOfInput(const Call& c, int input, Takes takes) {
  constexpr std::array kNames = {"anything", "numbers", "floats", "integers", "bools"};
  const DType dtype = c.In(input).dtype;
  if (!Accepts(takes, dtype)) {
    Fail("%s must hold %s", c.Describe(input), kNames[static_cast<int>(takes)]);
  }
  return dtype;
}

DType CommonType(const Call& c, Takes takes, int first) {
  const DType dtype = TypeOfInput(c, first, takes);
  for (int i = first + 1; i < c.input_count(); ++i) {
    if (c.Has(i) && c.In(i).dtype != dtype) {
      Fail("%s and %s differ in type; cast one of them", c.Describe(first), c.Describe(i));
    }
  }
  return dtype;
}

const Size& Simpler(const Size& a, const Size& b) {
  return !a.constant() && (b.constant() || (b.symbol() && !a.symbol())) ? b : a;
}

Shape BroadcastShapes(const Call& c, const Shape& a, const Shape& b, int from_a, int from_b) {
  Shape result = a;
  if (b.size() > a.size()) result.insert(result.begin(), b.size() - a.size(), 1);
  for (size_t back = 1; back <= b.size(); ++back) {
    Size& size = result[result.size() - back];
    const Size& other = b[b.size() - back];
    if (other == 1 || other == size) continue;
    if (size != 1) {
      // Either may yet turn out to be 1.
      c.graph().Require(
          {size, Check::Relation::kEqual, other,
           absl::StrFormat("the shapes %s and %s do not broadcast, in \"%s\" and \"%s\"",
                           ToString(a), ToString(b), GetInputDef(*c.node().op, from_a).name,
                           GetInputDef(*c.node().op, from_b).name),
           /*provisional=*/true});
    }
    size = size == 1 ? other : Simpler(size, other);
  }
  return result;
}

Shape BroadcastInputs(const Call& c) {
  Shape shape = c.In(0).shape;
  for (int k = 1; k < c.input_count(); ++k)
    shape = BroadcastShapes(c, shape, c.In(k).shape, k - 1, k);
  return shape;
}

void RequireBroadcastsTo(const Call& c, int input, const Shape& shape) {
  const Shape& own = c.In(input).shape;
  const std::string problem = c.Describe(input) + " does not broadcast to " + ToString(shape);
  if (own.size() > shape.size()) Fail("%s", problem);
  for (size_t back = 1; back <= own.size(); ++back) {
    const Size& size = own[own.size() - back];
    if (size != 1) c.RequireEqual(size, shape[shape.size() - back], "%s", problem);
  }
}

void RequireShape(const Call& c, int input, const Shape& shape, const std::string& why) {
  const Shape& own = c.In(input).shape;
  const std::string problem =
      absl::StrFormat("%s must be %s, %s", c.Describe(input), ToString(shape), why);
  if (own.size() != shape.size()) Fail("%s", problem);
  for (size_t axis = 0; axis < own.size(); ++axis)
    c.RequireEqual(own[axis], shape[axis], "%s", problem);
}

void RequireNoNegativeSize(const Call& c, std::string_view attr) {
  for (const Size& size : c.Sizes(attr)) {
    c.RequireAtMost(0, size, "\"%s\" is %s, which has a negative size", attr,
                    ToString(c.Sizes(attr)));
  }
}

Shape PositiveNumbers(const Call& c, std::string_view attr, int count) {
  Shape numbers = c.Sizes(attr, count, 1);
  if (std::ranges::any_of(numbers, [](const Size& size) { return size.constant() < 1; })) {
    Fail("\"%s\" is %s, but must be numbers above 0", attr, ToString(numbers));
  }
  return numbers;
}

Value VectorAlong(const Call& c, int input, int axis) {
  RequireShape(c, input, {c.In(0).shape[axis]},
               absl::StrFormat("to match axis %d of %s", axis, c.Describe(0)));
  return AlongAxis(c.Arg(input), axis, c.In(0).rank());
}

Attrs AttrsOf(const Call& c, std::initializer_list<std::string> names) {
  Attrs attrs;
  for (const std::string& name : names) attrs[name] = c.node().attrs.at(name);
  return attrs;
}

Attrs FollowAxis(const Call& c, const Permutation& order) {
  return {{"axis", Inverse(order)[c.Axis("axis")]}};
}

Attrs FollowAxes(const Call& c, const Permutation& order) {
  return {{"axes", Permute(Inverse(order), c.Axes("axes"))}};
}

}  // namespace ferry
