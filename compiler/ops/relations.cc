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

DType CommonType(const Call& c, Takes takes, int first) {
  constexpr std::array kNames = {"anything", "numbers", "floats", "integers", "bools"};
  const DType dtype = c.In(first).dtype;
  if (!Accepts(takes, dtype)) {
    Fail("%s must hold %s", c.Describe(first), kNames[static_cast<int>(takes)]);
  }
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

Shape BroadcastShapes(const Call& c, const Shape& a, const Shape& b) {
  Shape result = a;
  if (b.size() > a.size()) result.insert(result.begin(), b.size() - a.size(), 1);
  for (size_t back = 1; back <= b.size(); ++back) {
    Size& size = result[result.size() - back];
    const Size& other = b[b.size() - back];
    if (other == 1 || other == size) continue;
    if (size != 1) {
      c.RequireEqual(size, other, "the shapes %s and %s do not broadcast", ToString(a),
                     ToString(b));
    }
    size = size == 1 ? other : Simpler(size, other);
  }
  return result;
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

Attrs FollowAxis(const Call& c, const Permutation& order) {
  return {{"axis", Inverse(order)[c.Axis("axis")]}};
}

Attrs FollowAxes(const Call& c, const Permutation& order) {
  return {{"axes", Permute(Inverse(order), c.Axes("axes"))}};
}

}  // namespace ferry
