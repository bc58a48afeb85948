// The verifier, Rewrite, Specialize and whole-graph interpretation.

#include "compiler/graph/graph.h"

#include "compiler/graph/builder.h"
#include "compiler/graph/interpreter.h"
#include "compiler/graph/rewrite.h"
#include "compiler/graph/specialize.h"
#include "compiler/graph/verifier.h"
#include "gmock/gmock.h"
#include "tests/compiler/testing.h"

namespace ferry {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

Graph Chain() {
  return Parse(R"(graph(%x: float32[n]) {
    require n <= 4 "too long"
    %a = negative(%x) from("A")
    %b = exp(%a) from("B")
    %c = relu(%b) from("C")
    %d = abs(%c) from("D")
    return y = %d })");
}

std::string VerifyError(const Graph& graph) {
  return ErrorOf([&] { Verify(graph); });
}

TEST(Verify, FindsAWrongType) {
  const Graph graph = Chain();
  Verify(graph);
  graph.nodes()[2]->types[0].dtype = DType::kInt8;
  EXPECT_EQ(VerifyError(graph),
            "node \"B\" (exp): it has the type int8[n], but its inputs give float32[n]");
}

TEST(Verify, FindsAValueFromLaterOrElsewhere) {
  const Graph graph = Chain();
  const Graph other = Chain();
  for (const Value value : {graph.nodes()[2]->result(), graph.nodes()[3]->result(),
                            graph.nodes()[1]->result(1), other.inputs()[0].value}) {
    graph.nodes()[2]->inputs[0] = value;
    EXPECT_THAT(VerifyError(graph), HasSubstr("a value that is not made before it"));
  }
}

TEST(Verify, FindsASymbolThatNoInputDefines) {
  const Size m = Size::Symbol("m");
  std::vector<Graph> graphs;
  graphs.emplace_back(Chain()).AddInput("z", {DType::kBool, {2 * m}});
  graphs.emplace_back(Chain()).Add("sizes", {}, {{"values", Shape{m}}});
  graphs.emplace_back(Chain()).Require({m, Check::Relation::kAtMost, 3, "why"});
  for (const Graph& graph : graphs) EXPECT_THAT(VerifyError(graph), HasSubstr("symbol \"m\""));
}

TEST(Verify, LooksIntoRegions) {
  const Graph graph = Parse(R"(graph(%x: int8[n]) {
    %y = fused(%x) graph(%a: int8[n]) { %b = abs(%a) %c = abs(%b) return y = %c }
    return y = %y })");
  Verify(graph);
  graph.nodes()[1]->regions[0].nodes()[1]->types[0].shape = {3};
  EXPECT_THAT(VerifyError(graph), HasSubstr("node 1 (fused): node 1 (abs): it has the type"));
}

TEST(Rewrite, CopiesAGraphThatNoRuleTouches) {
  const Graph same = Rewrite(Chain(), [](Graph&, const Node&, const Values&) { return Values(); });
  EXPECT_EQ(ToString(same), ToString(Chain()));
}

TEST(Rewrite, GivesAReplacementTheOriginsOfWhatItAbsorbs) {
  const Graph graph = Rewrite(Chain(), [](Graph& to, const Node& node, const Values& inputs) {
    if (!node.Is("relu")) return Values();
    return Values{to.Add("sigmoid", inputs[0].node().inputs[0].node().inputs)};
  });
  Verify(graph);
  EXPECT_EQ(ToString(graph), ToString(Parse(R"(graph(%x: float32[n]) {
    require n <= 4 "too long"
    %c = sigmoid(%x) from("A", "B", "C")
    %d = abs(%c) from("D")
    return y = %d })")));
}

TEST(Rewrite, LeavesItsOriginsWithANodeThatIsStillUsed) {
  Graph old = Chain();
  old.AddOutput("b", old.nodes()[2]->result());
  const Graph graph = Rewrite(old, [](Graph& to, const Node& node, const Values& inputs) {
    return node.Is("relu") ? Values{to.Add("sigmoid", inputs[0].node().inputs)} : Values();
  });
  EXPECT_THAT(ToString(graph), HasSubstr("exp(%1) from(\"B\")\n"));
  EXPECT_THAT(ToString(graph), HasSubstr("sigmoid(%1) from(\"C\")\n"));
}

TEST(Rewrite, PassesOriginsAlongAChainOfReplacements) {
  const Graph graph = Rewrite(Chain(), [](Graph& to, const Node& node, const Values& inputs) {
    return node.Is("negative") ? Values() : Values{to.Add("tanh", inputs[0].node().inputs)};
  });
  ASSERT_EQ(graph.nodes().size(), 2);
  EXPECT_THAT(graph.nodes()[1]->origins, ElementsAre("A", "B", "C", "D"));
}

TEST(Rewrite, KeepsOriginsWhenAnAbsorbedValueAlsoHadADeadReader) {
  Graph old = Chain();
  old.Add("floor", {old.nodes()[2]->result()});
  const Graph graph = Rewrite(old, [](Graph& to, const Node& node, const Values& inputs) {
    return node.Is("relu") ? Values{to.Add("sigmoid", inputs[0].node().inputs)} : Values();
  });
  EXPECT_THAT(ToString(graph), HasSubstr("sigmoid(%1) from(\"B\", \"C\")\n"));
}

TEST(Rewrite, DropsANodeThatIsReplacedByItsInput) {
  const Graph graph = Rewrite(Chain(), [](Graph&, const Node&, const Values& in) { return in; });
  EXPECT_EQ(graph.nodes().size(), 1);
  EXPECT_EQ(graph.outputs()[0].value, graph.inputs()[0].value);
}

TEST(Rewrite, RefusesAChangeOfType) {
  const auto rule = [](Graph&, const Node&, const Values& inputs) {
    return Values{Cast(inputs[0], DType::kInt8)};
  };
  EXPECT_THAT(ErrorOf([&] { Rewrite(Chain(), rule); }), HasSubstr("negative changed its type"));
}

Graph Sum() {
  return Parse(R"(graph(%a: int32[n,2], %b: int32[m,2]) {
    %sum = add(%a, %b) from("Add")
    %y = fused(%sum) graph(%x: int32[n,2]) { %flat = reshape(%x; shape=[2*n]) return y = %flat }
    return y = %y, again = %y, a = %a })");
}

TEST(Specialize, ReplacesSymbolsInTypesAttributesAndRegions) {
  EXPECT_EQ(ToString(Specialize(Sum(), {{"n", 3}, {"m", 3}})), ToString(Parse(R"(
    graph(%a: int32[3,2], %b: int32[3,2]) {
      %sum = add(%a, %b) from("Add")
      %y = fused(%sum) graph(%x: int32[3,2]) { %flat = reshape(%x; shape=[6]) return y = %flat }
      return y = %y, again = %y, a = %a })")));
}

TEST(Specialize, TurnsAnInputIntoAConstantAndKeepsOpenChecks) {
  Graph sum = Sum();
  sum.Require({Size::Symbol("n"), Check::Relation::kAtMost, 2, "too many rows"});
  const Graph graph = Specialize(sum, {}, {{"b", Tensor::FromInts(DType::kInt32, {1, 2}, {5, 6})}});
  Verify(graph);
  const auto run = [&](int64_t n) {
    return Interpret(graph, {Tensor::FromInts(DType::kInt32, {n, 2}, Dims(2 * n, 1))});
  };
  EXPECT_THAT(ValuesOf(run(1)[0]), ElementsAre(6, 7));
  // That n equals m was only assumed, and a size that turns out to be 1 broadcasts.
  EXPECT_THAT(ValuesOf(run(2)[0]), ElementsAre(6, 7, 6, 7));
  EXPECT_THAT(ErrorOf([&] { run(3); }), HasSubstr("too many rows"));
}

TEST(Specialize, RefusesWhatDoesNotSuit) {
  const Tensor three = Tensor::FromDoubles(DType::kFloat32, {3}, {1, 2, 3});
  EXPECT_EQ(ErrorOf([] { Specialize(Chain(), {{"n", 5}}); }), "too long");
  EXPECT_THAT(ErrorOf([] { Specialize(Chain(), {{"n", -1}}); }), HasSubstr("negative"));
  EXPECT_THAT(ErrorOf([&] { Specialize(Chain(), {}, {{"z", three}}); }), HasSubstr("named \"z\""));
  EXPECT_EQ(ErrorOf([&] { Specialize(Chain(), {{"n", 2}}, {{"x", three}}); }),
            "input \"x\" must be float32[2], but is float32[3]");
}

TEST(Interpret, RunsAtAnySizeAndGivesEveryOutput) {
  const Tensor a = Tensor::FromInts(DType::kInt32, {2, 2}, {1, 2, 3, 4});
  const std::vector<Tensor> outputs = Interpret(Sum(), {a, a});
  EXPECT_THAT(ValuesOf(outputs[0]), ElementsAre(2, 4, 6, 8));
  EXPECT_TRUE(outputs[1] == outputs[0] && outputs[2] == a);
  const Tensor empty(DType::kInt32, {0, 2});
  EXPECT_EQ(Interpret(Sum(), {empty, empty})[0].dims(), Dims{0});
}

TEST(Interpret, RunsARegionThatReadsOnlySymbols) {
  const Graph graph = Parse(R"(graph(%x: bool[n,0]) {
    %y = fused() graph() { %i = iota(count=n) return y = %i }
    return y = %y })");
  EXPECT_THAT(ValuesOf(Interpret(graph, {Tensor(DType::kBool, {3, 0})})[0]), ElementsAre(0, 1, 2));
}

TEST(Interpret, RefusesInputsThatDoNotSuit) {
  EXPECT_EQ(ErrorOf([] { Interpret(Chain(), {}); }), "the graph has 1 inputs, but 0 are given");
  EXPECT_EQ(ErrorOf([] { Interpret(Chain(), {Tensor(DType::kFloat32, {0, 1})}); }),
            "input \"x\" must be float32[n], but is float32[0,1]");
}

TEST(Interpret, SharesStorageThroughAReshape) {
  const Tensor x = Tensor::FromInts(DType::kInt8, {2}, {1, 2});
  const Graph graph = Parse("graph(%x: int8[n]) { %y = reshape(%x; shape=[1,n]) return y = %y }");
  EXPECT_EQ(Interpret(graph, {x})[0].bytes().data(), x.bytes().data());
}

}  // namespace
}  // namespace ferry
