// Each rounding to the wrong kind of byte becomes one to the right kind and a flip_sign. That is
// moved down the graph until a zero point takes it up, so it remains only at the edges.

#include <algorithm>

#include "compiler/graph/builder.h"
#include "compiler/graph/rewrite.h"
#include "compiler/ops/quantised.h"
#include "compiler/passes/match.h"
#include "compiler/passes/packing.h"
#include "compiler/passes/passes.h"

namespace ferry {
namespace {

Value Unflipped(Value x) {
  const Node* flip = x.From("flip_sign");
  return flip != nullptr ? flip->inputs[0] : Value();
}

Value MatchSign(const Node& node, Values in, DType wrong) {
  const DType right = IsSigned(wrong) ? DType::kUInt8 : DType::kInt8;
  if (node.Is("round_steps") && node.types[0].dtype == wrong)
    return FlipSign(RoundSteps(in[0], in[1] + FlipOffset(wrong), right));
  if (in.empty() || in[0].dtype() != wrong || !Unflipped(in[0])) return {};
  if (node.Is("centre")) return Centre(Unflipped(in[0]), in[1] + FlipOffset(wrong));
  if (node.Is("concat") && std::ranges::all_of(in, [](Value v) { return !!Unflipped(v); })) {
    std::ranges::transform(in, in.begin(), Unflipped);
  } else if (node.Is("pad") && Call(node).Has(1)) {
    in = {Unflipped(in[0]), FlipSign(Cast(in[1], wrong))};
  } else if (OnlyPicks(node)) {
    in[0] = Unflipped(in[0]);
  } else {
    return {};
  }
  return FlipSign(in[0].graph().AddCopy(node, in).result());
}

}  // namespace

Graph MatchSigns(const Graph& graph, const Target& target) {
  const PanelFormat format = IntegerFormat(target);
  const bool is_unsigned = format.kind == PanelFormat::Kind::kUnsignedBytes;
  return Rewrite(graph, [&](Graph&, const Node& node, const Values& inputs) {
    if (format.group() != 4) return Values{};
    const Value result = MatchSign(node, inputs, is_unsigned ? DType::kInt8 : DType::kUInt8);
    return result ? Values{result} : Values{};
  });
}

}  // namespace ferry
