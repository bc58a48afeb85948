#include "compiler/passes/passes.h"

#include <gmock/gmock.h>

#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "compiler/graph/op.h"
#include "compiler/passes/pipeline.h"
#include "compiler/passes/plan_memory.h"
#include "tests/compiler/testing.h"

namespace ferry {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

void ExpectRewrites(Graph (*pass)(const Graph&), const std::string& before,
                    const std::string& after) {
  EXPECT_EQ(ToString(pass(Parse(before))), ToString(Parse(after)));
}

void ExpectUnchanged(Graph (*pass)(const Graph&), const std::string& text) {
  ExpectRewrites(pass, text, text);
}

// The operators in order, with each kernel's in brackets.
std::string Outline(const Graph& graph) {
  std::vector<std::string> parts;
  for (const auto& node : graph.nodes()) {
    if (node->Is("input") || node->Is("constant")) continue;
    parts.push_back(node->Is("fused") ? "[" + Outline(node->regions[0]) + "]" : node->op->name);
  }
  return absl::StrJoin(parts, " ");
}

Graph FuseForCpu(const Graph& graph) { return Fuse(graph, OrThrow(ParseTarget("x86-64-v3"))); }

Graph AllPasses(Graph graph, Precision precision = Precision::kFloat32) {
  return RunPasses(std::move(graph), OrThrow(ParseTarget("x86-64-v3")), precision, Dump(""),
                   [](auto&&...) {});
}

TEST(Simplify, CancelsTransposesAndJoinsReshapes) {
  ExpectRewrites(Simplify, R"(graph(%x: float32[n,3,4]) {
      %1 = transpose(%x; order=[1,2,0]) %2 = transpose(%1; order=[2,0,1])
      %3 = reshape(%2; shape=[n,12]) %4 = reshape(%3; shape=[1,12*n])
      %5 = transpose(%4; order=[1,0]) return y = %5 })",
                 "graph(%x: float32[n,3,4]) { %1 = reshape(%x; shape=[12*n,1]) return y = %1 }");
}

TEST(Simplify, KeepsWhatHasTheSameTypeButOtherContents) {
  ExpectUnchanged(Simplify, R"(graph(%x: float32[4,4]) {
      %1 = slice(%x; begin=[3,0], shape=[4,4], step=[-1,1]) %2 = pad(%1; pads=[1,0,-1,0])
      %3 = transpose(%2; order=[1,0]) return y = %3 })");
}

TEST(FoldConstants, EvaluatesChains) {
  ExpectRewrites(FoldConstants, R"(graph(%x: int32[2]) {
      %1 = constant(value=int32[2]{3, -4}) %2 = abs(%1) %3 = multiply(%2, %1) %4 = add(%x, %3)
      return y = %4 })",
                 R"(graph(%x: int32[2]) {
      %1 = constant(value=int32[2]{9, -16}) %2 = add(%x, %1) return y = %2 })");
}

TEST(FoldConstants, LeavesLargeBroadcastsAndSymbols) {
  ExpectUnchanged(FoldConstants, R"(graph(%x: int32[n]) {
      %1 = constant(value=int32[]{1}) %2 = broadcast_to(%1; shape=[1000,1000])
      %3 = sizes(values=[n]) return y = %2, z = %3 })");
}

TEST(FoldConstants, NamesTheNodeWithABadIndex) {
  const Graph graph = Parse(R"(graph() {
      %1 = constant(value=int32[2]{1, 2}) %2 = gather(%1, %1) from("pick") return y = %2 })");
  EXPECT_THAT(ErrorOf([&] { FoldConstants(graph); }), HasSubstr("node \"pick\": an index is out"));
}

std::string GeluText(const std::string& half) {
  return R"(graph(%x: float32[n]) {
      %root = constant(value=float32[]{1.4142135}) %one = constant(value=float32[]{1})
      %half = constant(value=float32[]{)" +
         half + R"(})
      %1 = divide(%x, %root) from("a") %2 = erf(%1) from("b") %3 = add(%2, %one) from("c")
      %4 = multiply(%x, %3) from("d") %5 = multiply(%4, %half) from("e") return y = %5 })";
}

TEST(Recognise, FindsGeluAndKeepsItsOrigins) {
  ExpectRewrites(Recognise, GeluText("0.5"), R"(graph(%x: float32[n]) {
      %1 = gelu(%x) from("a", "b", "c", "d", "e") return y = %1 })");
}

TEST(Recognise, LeavesWhatIsNearlyGelu) { ExpectUnchanged(Recognise, GeluText("0.501")); }

std::string LayerNormText(const std::string& variance_axes) {
  return R"(graph(%x: float32[8,8]) {
      %eps = constant(value=float32[]{0.25}) %1 = reduce_mean(%x; axes=[-1]) %2 = subtract(%x, %1)
      %3 = multiply(%2, %2) %4 = reduce_mean(%3; axes=)" +
         variance_axes + R"()
      %5 = add(%4, %eps) %6 = sqrt(%5) %7 = divide(%2, %6) return y = %7 })";
}

TEST(Recognise, FindsLayerNorm) {
  ExpectRewrites(
      Recognise, LayerNormText("[1]"),
      "graph(%x: float32[8,8]) { %1 = layer_norm(%x; axes=[1], eps=0.25) return y = %1 }");
}

TEST(Recognise, LeavesANormWhoseAxesDiffer) { ExpectUnchanged(Recognise, LayerNormText("[0]")); }

std::string ScaledConvText(const std::string& scale, const std::string& outputs) {
  return R"(graph(%x: float32[1,1,2]) {
      %w = constant(value=float32[2,1,1]{3, 5}) %b = constant(value=float32[2,1]{1, 2})
      %s = constant(value=)" +
         scale + R"()
      %1 = conv(%x, %w) %2 = add(%1, %b) %3 = multiply(%2, %s) return )" +
         outputs + " }";
}

TEST(FoldScales, MovesAScaleIntoWeightsAndBias) {
  const Graph graph =
      FoldConstants(FoldScales(Parse(ScaledConvText("float32[2,1]{10, 100}", "y = %3"))));
  EXPECT_EQ(Outline(graph), "conv add");
  EXPECT_THAT(ToString(graph), HasSubstr("{30, 500}"));
  EXPECT_THAT(ToString(graph), HasSubstr("{10, 200}"));
}

TEST(FoldScales, LeavesOtherAxesInfinitiesAndSharedResults) {
  ExpectUnchanged(FoldScales, ScaledConvText("float32[2]{10, 100}", "y = %3"));
  ExpectUnchanged(FoldScales, ScaledConvText("float32[2,1]{inf, 1}", "y = %3"));
  ExpectUnchanged(FoldScales, ScaledConvText("float32[2,1]{10, 100}", "y = %3, z = %1"));
}

TEST(AssignLayouts, MovesATransposePastWhatCanFollowIt) {
  ExpectRewrites(AssignLayouts, R"(graph(%x: float32[n,5,6,3]) {
      %1 = transpose(%x; order=[0,3,1,2]) %2 = max_pool(%1; pool_size=[2,2])
      %3 = softmax(%2; axis=1) %4 = transpose(%3; order=[0,2,3,1]) return y = %4 })",
                 R"(graph(%x: float32[n,5,6,3]) {
      %1 = max_pool(%x; pool_size=[2,2], layout=NHWC) %2 = softmax(%1; axis=3) return y = %2 })");
}

TEST(AssignLayouts, FollowsAReshapeOnlyIfItKeepsNeighboursTogether) {
  const std::string start = "graph(%x: float32[n,5,7,8]) { %1 = transpose(%x; order=[0,3,1,2]) ";
  ExpectRewrites(AssignLayouts, start + "%2 = reshape(%1; shape=[n,2,4,35]) return y = %2 }",
                 R"(graph(%x: float32[n,5,7,8]) {
      %1 = reshape(%x; shape=[n,35,2,4]) %2 = transpose(%1; order=[0,2,3,1]) return y = %2 })");
  ExpectUnchanged(AssignLayouts, start + "%2 = reshape(%1; shape=[n,40,7]) return y = %2 }");
}

TEST(Pipeline, MakesOneKernelAndOneBufferOfTenElementwiseOperators) {
  const Graph fused = AllPasses(Parse(R"(graph(%x: float32[n,7]) {
      %1 = abs(%x) %2 = sqrt(%1) %3 = negative(%2) %4 = exp(%3) %5 = clip(%4; min=0.1, max=0.9)
      %6 = log(%5) %7 = multiply(%6, %x) %8 = tanh(%7) %9 = leaky_relu(%8) %10 = sigmoid(%9)
      return y = %10 })"));
  EXPECT_EQ(Outline(fused),
            "[abs sqrt negative exp maximum minimum log multiply tanh leaky_relu sigmoid]");
  const MemoryPlan plan = PlanMemory(fused);
  // The input's, and the output's.
  ASSERT_EQ(plan.storages.size(), 2);
  EXPECT_EQ(plan.storages[1].output, 0);
}

TEST(PlanMemory, LetsAScatterTakeTheBufferThatItAddsTo) {
  const Graph fused = AllPasses(Parse(R"(graph(%x: float32[9,7], %i: int32[2], %u: float32[2,7]) {
      %1 = softmax(%x) %2 = scatter(%1, %i, %u) return y = %2 })"));
  EXPECT_EQ(Outline(fused), "[softmax] [scatter]");
  EXPECT_EQ(PlanMemory(fused).storages.size(), 4);
}

TEST(Fuse, MakesOneKernelOfADiamond) {
  EXPECT_EQ(Outline(FuseForCpu(Parse(R"(graph(%x: float32[n]) {
      %1 = negative(%x) %2 = sigmoid(%1) %3 = multiply(%1, %2) %4 = abs(%3) return y = %4 })"))),
            "[negative sigmoid multiply abs]");
}

TEST(Fuse, StoresWhatWouldBeComputedManyTimes) {
  EXPECT_EQ(Outline(FuseForCpu(Parse(R"(graph(%x: float32[n,8], %s: float32[8]) {
      %1 = sigmoid(%s) %2 = multiply(%x, %1) %3 = exp(%2) %4 = softmax(%3) return y = %4 })"))),
            "[sigmoid] [multiply exp] [softmax]");
}

TEST(Fuse, NeedsNoKernelForAReshape) {
  EXPECT_EQ(Outline(FuseForCpu(Parse(R"(graph(%x: float32[2,8]) {
      %1 = reduce_sum(%x; axes=[1]) %2 = reshape(%1; shape=[2]) return y = %2 })"))),
            "[reduce_sum] reshape");
}

TEST(Fuse, ReadsViewsInEachKernelThatUsesThem) {
  EXPECT_EQ(Outline(FuseForCpu(Parse(R"(graph(%x: float32[2,3,8]) {
      %1 = transpose(%x; order=[1,0,2]) %2 = exp(%1) %3 = abs(%1) return y = %2, z = %3 })"))),
            "[transpose exp] [transpose abs]");
}

TEST(Pipeline, LeavesTransposesOnlyAtTheEdgesOfConvolutions) {
  const Graph graph = AllPasses(Parse(R"(graph(%x: float32[n,8,9,9]) {
      %one = constant(value=float32[]{0.5})
      %w = broadcast_to(%one; shape=[8,8,1,1]) %d = broadcast_to(%one; shape=[8,1,3,3])
      %1 = conv(%x, %w) from("expand") %2 = relu(%1) from("relu")
      %3 = conv(%2, %d; groups=8, padding=[1,1,1,1]) %4 = conv(%3, %w) %5 = add(%4, %2)
      return y = %5 })"));
  EXPECT_EQ(Outline(graph),
            "[transpose] [packed_conv relu] [depthwise_conv] [packed_conv add] [transpose]");
  const Node& sum = graph.outputs()[0].value.node().inputs[0].node();
  EXPECT_THAT(sum.inputs.back().node().origins, ElementsAre("expand", "relu"));
}

TEST(Fuse, KeepsWithinTheBindingsOfAGpu) {
  const Graph graph = Parse(R"(graph(%a: int32[n], %b: int32[n], %c: int32[n], %d: int32[n]) {
      %1 = add(%a, %b) %2 = multiply(%1, %c) %3 = subtract(%2, %d) return y = %3 })");
  EXPECT_EQ(Outline(FuseForCpu(graph)), "[add multiply subtract]");
  EXPECT_EQ(Outline(Fuse(graph, OrThrow(ParseTarget("vulkan")))), "[add] [multiply subtract]");
}

TEST(SplitReductions, SplitsOnlyLongOnes) {
  const std::string text =
      "graph(%x: float32[3,N]) { %1 = reduce_max(%x; axes=[1]) return y = %1 }";
  EXPECT_EQ(Outline(SplitReductions(Parse(absl::StrReplaceAll(text, {{"N", "100001"}})))),
            "pad reshape reduce_max reduce_max reshape");
  ExpectUnchanged(SplitReductions, absl::StrReplaceAll(text, {{"N", "1000"}}));
}

TEST(StoreAsHalf, NarrowsActivationsButNotMasksOrOutputs) {
  const Graph graph = AllPasses(Parse(R"(graph(%x: float32[8,8], %mask: float32[8]) {
      %1 = matmul(%x, %x) %2 = matmul(%1, %x) %3 = exp(%mask) %4 = add(%2, %3) %5 = softmax(%4)
      %6 = matmul(%5, %x) return y = %6 })"),
                                Precision::kFloat16);
  std::vector<std::string> narrow;
  for (const auto& node : graph.nodes()) {
    if (node->types[0].dtype == DType::kFloat16) narrow.push_back(Outline(node->regions[0]));
  }
  EXPECT_THAT(narrow, ElementsAre("packed_matmul cast", "softmax cast"));
}

TEST(StoreAsHalf, LeavesWhatIsComparedForEquality) {
  const auto narrowed = [](const std::string& comparison) {
    const std::string text = R"(graph(%x: float32[8,8]) {
        %1 = matmul(%x, %x) %2 = reduce_max(%1; axes=[0]) %3 = OP(%1, %2) return y = %3 })";
    const Graph graph =
        AllPasses(Parse(absl::StrReplaceAll(text, {{"OP", comparison}})), Precision::kFloat16);
    return std::ranges::count_if(
        graph.nodes(), [](const auto& node) { return node->types[0].dtype == DType::kFloat16; });
  };
  EXPECT_GT(narrowed("less"), 0);
  EXPECT_EQ(narrowed("equal"), 0);
}

TEST(PlanMemory, ReusesOnlyWhatIsDeadAndReadInStep) {
  const Graph graph = FuseForCpu(Parse(R"(graph(%x: float32[4,4]) {
      %1 = softmax(%x) %2 = reduce_sum(%1; axes=[0]) %3 = divide(%1, %2)
      %4 = reduce_max(%3; axes=[0]) %5 = transpose(%3; order=[1,0]) %6 = add(%5, %4)
      return y = %6 })"));
  ASSERT_EQ(Outline(graph), "[softmax] [reduce_sum] [divide] [reduce_max] [transpose add]");
  const MemoryPlan plan = PlanMemory(graph);
  EXPECT_THAT(plan.storage_of, ElementsAre(0, 1, 2, 1, 3, 4));
  EXPECT_EQ(plan.storages[4].output, 0);
}

}  // namespace
}  // namespace ferry
