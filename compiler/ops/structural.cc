// Operators that give a graph its structure, and have no compute of their own.

#include "compiler/ops/registry.h"

namespace ferry {
namespace {

OpDef GraphInput() {
  return Op("input", "An input of the graph.").Internal().Type([](const Call&) -> TensorType {
    Fail("an input is declared in the graph's header, not as a node");
  });
}

OpDef Constant() {
  return Op("constant", "A tensor that is known when compiling.")
      .RequiredAttr("value", AttrKind::kTensor)
      .Attr("name", "")
      .Internal()
      .Type([](const Call& c) { return TypeOf(std::get<Tensor>(c.node().attrs.at("value"))); });
}

std::vector<TensorType> FusedTypes(const Call& c) {
  const Graph& body = c.node().regions[0];
  if (std::ssize(body.inputs()) != c.input_count() || body.outputs().size() != 1) {
    Fail("the region of fused must have %d inputs and one output", c.input_count());
  }
  for (int i = 0; i < c.input_count(); ++i) {
    const TensorType& expected = body.inputs()[i].value.type();
    if (c.node().inputs[i].type() != expected) {
      Fail("the region of fused takes %s, but is given %s", ToString(expected), c.Describe(i));
    }
  }
  return {body.outputs()[0].value.type()};
}

OpDef Fused() {
  return Op("fused",
            "Runs its region as one kernel; with `strip_lines`, a chain of the kernels there.")
      .VariadicInput("x", OpDef::Arity::kZeroOrMore)
      .Attr("strip_lines", 0)
      .Regions(1)
      .Internal()
      .Types(FusedTypes);
}

}  // namespace

std::vector<OpDef> StructuralOps() { return {GraphInput(), Constant(), Fused()}; }

}  // namespace ferry
