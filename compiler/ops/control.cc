// Operators that no kernel computes: branches, loops, and the routines of common/routines.h. A size
// that only the run can tell is a found symbol, which an attribute names.

#include <utility>

#include "compiler/graph/builder.h"
#include "compiler/ops/registry.h"
#include "compiler/ops/relations.h"

namespace ferry {
namespace {

using Types = std::vector<TensorType>;

void RequireScalar(const Call& c, int input, DType dtype) {
  if (c.Arg(input).type() != TensorType{dtype, {}})
    Fail("%s must be %s[]", c.Describe(input), Name(dtype));
}

bool SameKind(Value a, Value b) { return a.dtype() == b.dtype() && a.rank() == b.rank(); }

// Requires that the inputs of a region, from `first` on, have the types of the node's from `next`
// on. Returns the place after those.
int RequireCaptures(const Call& c, const Graph& region, size_t first, int next) {
  for (size_t i = first; i < region.inputs().size(); ++i, ++next) {
    if (!c.Has(next) || !SameKind(c.Arg(next), region.inputs()[i].value)) {
      Fail("a region takes %s, which input %d is not", ToString(region.inputs()[i].value.type()),
           next);
    }
  }
  return next;
}

// Results of the types and ranks of `like`, whose sizes are all in the attribute "sizes".
Types WithSizes(const Call& c, const Values& like) {
  Types types;
  int count = 0;
  for (const Value& value : like) count += value.rank();
  const Shape sizes = c.Sizes("sizes", count, 0);
  for (auto next = sizes.begin(); const Value& value : like) {
    types.push_back({value.dtype(), {next, next + value.rank()}});
    next += value.rank();
  }
  if (types.empty()) Fail("it must have a result");
  return types;
}

Values OutputsOf(const Graph& region) {
  Values values;
  for (const Graph::Port& port : region.outputs()) values.push_back(port.value);
  return values;
}

Types IfTypes(const Call& c) {
  RequireScalar(c, 0, DType::kBool);
  const std::vector<Graph>& regions = c.node().regions;
  if (RequireCaptures(c, regions[1], 0, RequireCaptures(c, regions[0], 0, 1)) != c.input_count()) {
    Fail("it has more inputs than its regions take");
  }
  if (!std::ranges::equal(OutputsOf(regions[0]), OutputsOf(regions[1]), SameKind)) {
    Fail("its regions must give results of the same types and ranks");
  }
  return WithSizes(c, OutputsOf(regions[0]));
}

Types LoopTypes(const Call& c) {
  RequireScalar(c, 0, DType::kInt64);
  RequireScalar(c, 1, DType::kBool);
  const Graph& body = c.node().regions[0];
  const Values given = OutputsOf(body);
  const int results = static_cast<int>(given.size()) - 1;
  const int carried =
      static_cast<int>(c.IntFrom("carried", 0, std::min<int>(results, body.inputs().size() - 1)));
  if (c.input_count() < 2 + results ||
      RequireCaptures(c, body, 1 + carried, 2 + results) != c.input_count() ||
      body.inputs()[0].value.type() != c.Arg(0).type() || given[0].type() != c.Arg(1).type()) {
    Fail("its body does not suit its inputs");
  }
  for (int k = 0; k < results; ++k) {
    const Value first = c.Arg(2 + k);
    const bool suits =
        k < carried
            ? SameKind(first, given[1 + k]) && SameKind(first, body.inputs()[1 + k].value)
            : first.dtype() == given[1 + k].dtype() && first.rank() == given[1 + k].rank() + 1;
    if (!suits)
      Fail("its body gives %s for %s", ToString(given[1 + k].type()), ToString(first.type()));
  }
  return WithSizes(c, {c.node().inputs.begin() + 2, c.node().inputs.begin() + 2 + results});
}

Op Control(std::string name, std::string description, int regions) {
  return Op(std::move(name), std::move(description))
      .RequiredAttr("sizes", AttrKind::kSizes)
      .Regions(regions)
      .Internal()
      .RunBy(OpDef::Runner::kControl);
}

Op Routine(std::string name, std::string description) {
  return Op(std::move(name), std::move(description))
      .Input("x")
      .Internal()
      .RunBy(OpDef::Runner::kRoutine);
}

Op Counting(std::string name, std::string description) {
  return Routine(std::move(name), std::move(description))
      .RequiredAttr("count", AttrKind::kSize)
      .Flat();
}

TensorType Int64s(Shape shape) { return {DType::kInt64, std::move(shape)}; }

TensorType SuppressionType(const Call& c) {
  c.RequireRank(1, 3);
  RequireShape(c, 0, {c.In(1).shape[0], c.In(1).shape[2], 4}, "to suit " + c.Describe(1));
  RequireScalar(c, 2, DType::kInt64);
  for (const int input : {0, 1, 3, 4}) {
    if (c.In(input).dtype != DType::kFloat32) Fail("%s must be float32", c.Describe(input));
  }
  return Int64s({c.SizeOf("count"), 3});
}

}  // namespace

std::vector<OpDef> ControlOps() {
  return {
      Control(
          "if",
          "Runs one of two regions. The captures are the first one's inputs, then the second's.", 2)
          .Input("condition")
          .VariadicInput("captures", OpDef::Arity::kZeroOrMore)
          .Types(IfTypes),
      Control("loop",
              "As Action.Loop in proto/module.proto. The values are those carried, the empty "
              "stacks, and the captures, which are the body's last inputs.",
              1)
          .Input("trips")
          .Input("condition")
          .VariadicInput("values")
          .RequiredAttr("carried", AttrKind::kSize)
          .Types(LoopTypes),
      Counting("extent", "Makes a number a size.").Type([](const Call& c) {
        RequireScalar(c, 0, DType::kInt64);
        return TensorType{DType::kUInt8, {c.SizeOf("count"), 0}};
      }),
      Counting("nonzero", "The positions of what is true.").Type([](const Call& c) {
        CommonType(c, Takes::kBools);
        return Int64s({c.In(0).rank(), c.SizeOf("count")});
      }),
      Counting("top_indices",
               "The positions of the k largest or smallest of each row. `count` is k.")
          .Input("k")
          .Attr("largest", 1)
          .Type([](const Call& c) {
            c.RequireLeastRank(0, 1);
            RequireScalar(c, 1, DType::kInt64);
            c.RequireAtMost(c.SizeOf("count"), c.In(0).shape.back(),
                            "k is %s, which is more than the rows of %s have",
                            ToString(c.SizeOf("count")), c.Describe(0));
            return Int64s(Join(DropLast(c.In(0).shape, 1), {c.SizeOf("count")}));
          }),
      Counting("unique_rows",
               "Where each distinct row first is, which of those each row is, and their counts.")
          .Attr("sorted", 1)
          .Types([](const Call& c) {
            c.RequireRank(0, 2);
            return Types{Int64s({c.SizeOf("count")}), Int64s({c.In(0).shape[0]}),
                         Int64s({c.SizeOf("count")})};
          }),
      Counting("non_max_suppression",
               "The batch, class and place of each of the boxes x that is kept.")
          .Input("scores")
          .Input("most")
          .Input("overlap")
          .Input("least_score")
          .Attr("centred", 0)
          .Type(SuppressionType),
      Routine("determinant", "The determinant of each matrix.").Type([](const Call& c) {
        c.RequireLeastRank(0, 2);
        const Shape& shape = c.In(0).shape;
        c.RequireEqual(shape.back(), shape.end()[-2], "%s must hold square matrices",
                       c.Describe(0));
        return TensorType{CommonType(c, Takes::kFloats), DropLast(shape, 2)};
      }),
  };
}

}  // namespace ferry
