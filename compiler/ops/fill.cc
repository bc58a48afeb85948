// Operators that make tensors from numbers and sizes, or by repeating a smaller one.

#include <cmath>
#include <utility>

#include "compiler/graph/builder.h"
#include "compiler/ops/registry.h"
#include "compiler/ops/relations.h"

namespace ferry {
namespace {

OpDef BroadcastToOp() {
  return Op("broadcast_to", "Repeats x along new axes and axes of size 1.")
      .Input("x")
      .RequiredAttr("shape", AttrKind::kSizes)
      .Pattern(Fusion::kBroadcast)
      .Type([](const Call& c) {
        RequireNoNegativeSize(c, "shape");
        RequireBroadcastsTo(c, 0, c.Sizes("shape"));
        return TensorType{c.In(0).dtype, c.Sizes("shape")};
      })
      .Compute([](const Call& c, const Index& i) { return c.In(0).Broadcast(i); })
      .Layout([](const Call& c, const Permutation& order) {
        return Attrs{{"shape", Permute(c.Sizes("shape"), order)}};
      })
      .Gradient([](const Call&, Value dy) { return Values{dy}; });
}

// With no `value`, it is an attribute.
Value Filled(const Call& c, const TensorType& type, std::optional<double> value) {
  const double number = value ? *value : c.FloatFor("value", type.dtype);
  const Value scalar = Number(c.graph(), number, type.dtype);
  if (IsInteger(type.dtype) && scalar.constant()->DoubleAt(0) != std::trunc(number)) {
    Fail("\"value\" is %g, which does not fit %s", number, Name(type.dtype));
  }
  return BroadcastTo(scalar, type.shape);
}

Op Full(std::string name, std::string description, std::optional<double> value = std::nullopt) {
  return Op(std::move(name), std::move(description))
      .RequiredAttr("shape", AttrKind::kSizes)
      .Attr("dtype", DType::kFloat32)
      .Pattern(Fusion::kBroadcast)
      .Flat()
      .Expand([=](const Call& c) {
        RequireNoNegativeSize(c, "shape");
        return Filled(c, {c.Type("dtype"), c.Sizes("shape")}, value);
      });
}

Op FullLike(std::string name, std::string description, std::optional<double> value = std::nullopt) {
  return Op(std::move(name), std::move(description))
      .Input("x")
      .Pattern(Fusion::kElementwise)
      .Flat()
      .Expand([=](const Call& c) { return Filled(c, c.Arg(0).type(), value); });
}

OpDef IotaOp() {
  return Op("iota", "The int64 vector 0, 1, 2... of a given length.")
      .RequiredAttr("count", AttrKind::kSize)
      .Pattern(Fusion::kInjective)
      .Flat()
      .Type([](const Call& c) {
        const Size& count = c.SizeOf("count");
        c.RequireAtMost(0, count, "\"count\" is %s, which is negative", ToString(count));
        return TensorType{DType::kInt64, {count}};
      })
      .Compute([](const Call&, const Index& i) { return Cast(DType::kInt64, i[0]); });
}

OpDef Sizes() {
  return Op("sizes", "An int64 vector that holds size expressions.")
      .RequiredAttr("values", AttrKind::kSizes)
      .Pattern(Fusion::kInjective)
      .Flat()
      .Type(
          [](const Call& c) { return TensorType{DType::kInt64, {std::ssize(c.Sizes("values"))}}; })
      .Compute([](const Call& c, const Index& i) {
        Expr result = loop::IntConstant(DType::kInt64, 0);
        for (int k = 0; const Size& value : c.Sizes("values")) {
          result = Select(Equal(i[0], k++), loop::Cast(DType::kInt64, value), result);
        }
        return result;
      });
}

}  // namespace

std::vector<OpDef> FillOps() {
  return {
      Full("full", "A tensor of one value.").Attr("value", 0.0),
      Full("zeros", "A tensor of zeros.", 0),
      Full("ones", "A tensor of ones.", 1),
      FullLike("full_like", "One value, in the type and shape of x.")
          .RequiredAttr("value", AttrKind::kFloat),
      FullLike("zeros_like", "Zeros, in the type and shape of x.", 0),
      FullLike("ones_like", "Ones, in the type and shape of x.", 1),
      BroadcastToOp(),
      IotaOp(),
      Sizes(),
  };
}

}  // namespace ferry
