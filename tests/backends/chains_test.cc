// What a CPU's kernels absorb, and the chains that they form, against the interpreter. The targets
// have a small cache, so that small tensors are worth a chain.

#include <gmock/gmock.h>

#include "common/status.h"
#include "tests/backends/weights.h"

namespace ferry {
namespace {

using testing::Contains;
using testing::HasSubstr;
using testing::Not;

// Compiles for the symbols and for each set of their values, and returns the kernels for the first.
std::vector<std::string> ExpectRight(const std::string& text,
                                     const std::vector<SymbolValues>& sizes, int64_t l2_bytes) {
  std::vector<std::string> names;
  for (Target target : RunnableTargets("cpu")) {
    SCOPED_TRACE(target.name);
    // Symbols are taken to be large.
    target.l2_bytes = 1 << 20;
    ExpectMatchesInterpreter(WithWeights(text), target, sizes);
    target.l2_bytes = l2_bytes;
    for (const SymbolValues& exact : sizes)
      ExpectMatchesInterpreter(WithWeights(text, exact), target);
    if (names.empty())
      names = KernelNames(OrThrow(CompileText(ToString(WithWeights(text, sizes[0])), target)));
  }
  return names;
}

TEST(Chain, TakesAnInvertedResidualInStrips) {
  const auto names = ExpectRight(
      R"(graph(%x: float32[n,8,h,s], %w1: float32[40,8,1,1], %w2: float32[40,1,3,3], %w3: float32[8,40,1,1]) {
           %1 = conv(%x, %w1) %2 = relu(%1) %3 = conv(%2, %w2; groups=40, padding=[1,1,1,1])
           %4 = sigmoid(%3) %5 = conv(%4, %w3) %6 = add(%5, %x) return y = %6 })",
      {{{"n", 2}, {"h", 31}, {"s", 13}}, {{"n", 1}, {"h", 1}, {"s", 2}}}, 64 << 10);
  EXPECT_THAT(names, Contains(HasSubstr("packed_conv_then_depthwise_conv_then_packed_conv")));
}

TEST(Chain, FollowsStridesPaddingAndPools) {
  const auto names = ExpectRight(
      R"(graph(%x: float32[1,h,s,12], %w: float32[20,12,5,3]) {
           %0 = transpose(%x; order=[0,3,1,2]) %1 = conv(%0, %w; padding=[3,1,0,1], strides=[2,1])
           %2 = max_pool(%1; pool_size=[3,2], strides=[2,1], padding=[1,0,1,0])
           %3 = transpose(%2; order=[0,2,3,1]) return y = %3 })",
      {{{"h", 67}, {"s", 15}}, {{"h", 4}, {"s", 2}}}, 128 << 10);
  EXPECT_THAT(names, Contains(HasSubstr("pad_then_packed_conv_then_max_pool")));
}

constexpr const char* kAttention = R"(
    graph(%x: float32[b,s,24], %mask: float32[b,1,1,s], %wq: float32[24,24], %wk: float32[24,24],
          %wv: float32[24,24], %wb: float32[24]) {
      %q0 = matmul(%x, %wq) %q1 = add(%q0, %wb) %q2 = reshape(%q1; shape=[b,s,3,8])
      %k0 = matmul(%x, %wk) %k1 = reshape(%k0; shape=[b,s,3,8])
      %v0 = matmul(%x, %wv) %v1 = add(%wb, %v0) %v2 = reshape(%v1; shape=[b,s,3,8])
      %q = transpose(%q2; order=[0,2,1,3]) %k = transpose(%k1; order=[0,2,3,1])
      %v = transpose(%v2; order=[0,2,1,3])
      %1 = matmul(%q, %k) %2 = add(%1, %mask) %3 = softmax(%2) %4 = matmul(%3, %v)
      %5 = transpose(%4; order=[0,2,1,3]) %6 = reshape(%5; shape=[b,s,24]) %7 = add(%6, %x)
      return y = %7 })";

TEST(Chain, MakesAttentionOneKernelAfterOneProjection) {
  const auto names =
      ExpectRight(kAttention, {{{"b", 2}, {"s", 53}}, {{"b", 3}, {"s", 1}}}, 64 << 10);
  EXPECT_THAT(names,
              testing::ElementsAre(HasSubstr("packed_matmul"), HasSubstr("pack_panels"),
                                   HasSubstr("pack_panels"),
                                   HasSubstr("packed_matmul_then_softmax_then_packed_matmul")));
}

TEST(Chain, NeverHoldsAllOfAttentionsScores) {
  const Module module =
      OrThrow(CompileText(ToString(WithWeights(kAttention)), RunnableTargets("cpu")[0]));
  std::mt19937 random(1);
  const std::vector<Tensor> inputs = {RandomTensor(DType::kFloat32, {1, 2000, 24}, random),
                                      RandomTensor(DType::kFloat32, {1, 1, 1, 2000}, random)};
  const auto executable = OrThrow(FindDevice("cpu")->Load(module, {.threads = 1}));
  const BenchResult result = OrThrow(executable->Bench(inputs, {.runs = 1, .warm_up = {}}, {}));
  EXPECT_LT(result.peak_memory_bytes, 2000 * 2000);
}

TEST(Chain, IsNotMadeOfWhatReadsAcrossLines) {
  const auto names = ExpectRight(
      R"(graph(%x: float32[m,32], %w: float32[32,40]) {
           %1 = matmul(%x, %w) %2 = softmax(%1; axis=0) %3 = slice(%2; begin=[m-1,0], shape=[m,40], step=[-1,1])
           %4 = layer_norm(%3) return y = %4 })",
      {{{"m", 301}}}, 64 << 10);
  EXPECT_THAT(names, Not(Contains(HasSubstr("then"))));
}

TEST(Chain, GivesTheSameBitsHoweverThreadsShareItsStrips) {
  Target target = RunnableTargets("cpu")[0];
  target.l2_bytes = 256 << 10;
  const Module module = OrThrow(CompileText(
      ToString(WithWeights(
          R"(graph(%x: float32[3,16,90,33], %w1: float32[48,16,1,1], %w2: float32[48,1,5,5]) {
        %1 = conv(%x, %w1) %2 = conv(%1, %w2; groups=48, padding=[2,2,2,2]) return y = %2 })")),
      target));
  ASSERT_THAT(KernelNames(module), Contains(HasSubstr("then_depthwise_conv")));
  const auto alone = OrThrow(FindDevice("cpu")->Load(module, {.threads = 1}));
  const auto shared = OrThrow(FindDevice("cpu")->Load(module, {.threads = 5}));
  std::mt19937 random(1);
  for (int run = 0; run < 10; ++run) {
    const std::vector<Tensor> x = {RandomTensor(DType::kFloat32, {3, 16, 90, 33}, random)};
    EXPECT_EQ(OrThrow(shared->Run(x, {})).outputs, OrThrow(alone->Run(x, {})).outputs);
  }
}

TEST(Winograd, IsChosenForManyChannelsAndRightAtAnySizeAndPadding) {
  const auto names = ExpectRight(
      R"(graph(%x: float32[n,35,h,s], %w: float32[37,35,3,3], %wb: float32[37,1,1]) {
           %1 = conv(%x, %w; padding=[1,0,2,1]) %2 = add(%1, %wb) %3 = relu(%2) return y = %3 })",
      {{{"n", 2}, {"h", 15}, {"s", 14}},
       {{"n", 1}, {"h", 1}, {"s", 2}},
       {{"n", 0}, {"h", 5}, {"s", 5}}},
      512 << 10);
  EXPECT_THAT(names, Contains(HasSubstr("winograd_input")));
}

TEST(Winograd, IsNotChosenForStridesOrWeightsThatAreInputs) {
  for (
      const char* text :
      {R"(graph(%x: float32[1,64,28,28], %w: float32[64,64,3,3]) { %1 = conv(%x, %w; strides=[2,1]) return y = %1 })",
       R"(graph(%x: float32[1,64,28,28], %k: float32[64,64,3,3]) { %1 = conv(%x, %k) return y = %1 })"}) {
    const Module module =
        OrThrow(CompileText(ToString(WithWeights(text)), RunnableTargets("cpu")[0]));
    EXPECT_THAT(KernelNames(module), Not(Contains(HasSubstr("winograd"))));
  }
}

TEST(Contraction, ReadsTheSlicesAndPartsOfAConcatWhereTheyLie) {
  const auto names = ExpectRight(
      R"(graph(%a: float32[m,8], %b: float32[m,1300], %w: float32[1228,19]) {
           %1 = slice(%b; begin=[0,3], shape=[m,1212]) %2 = concat(%a, %1, %a; axis=1)
           %3 = matmul(%2, %w) return y = %3 })",
      {{{"m", 9}}}, 256 << 10);
  EXPECT_EQ(names.size(), 1);
}

TEST(Contraction, IsRightWhereItsOperandOrItsResultIsAlsoReadAnotherWay) {
  ExpectRight(R"(graph(%a: float32[1,1,32], %b: float32[1,5,32], %w: float32[32,32]) {
                   %1 = concat(%a, %b; axis=1) %2 = reshape(%1; shape=[6,32]) %3 = matmul(%2, %w)
                   %4 = add(%2, %3) return y = %4 })",
              {{}}, 256 << 10);
  ExpectRight(R"(graph(%x: float32[64,32], %w: float32[32,32]) {
                   %1 = matmul(%x, %w) %2 = reshape(%1; shape=[8,8,32])
                   %3 = transpose(%2; order=[1,0,2]) %4 = add(%2, %3) return y = %4 })",
              {{}}, 256 << 10);
}

TEST(Contraction, DoesNotPackACacheOfKeysForOneToken) {
  const auto names =
      ExpectRight(R"(graph(%q: float32[3,1,40], %k: float32[3,t,40], %v: float32[3,t,40]) {
      %1 = transpose(%k; order=[0,2,1]) %2 = matmul(%q, %1) %3 = softmax(%2) %4 = matmul(%3, %v)
      return y = %4 })",
                  {{{"t", 77}}, {{"t", 1}}}, 256 << 10);
  EXPECT_THAT(names,
              testing::ElementsAre(HasSubstr("matmul"), HasSubstr("softmax"), HasSubstr("matmul")));
}

TEST(Contraction, HandlesGroupsOfAFewChannelsAndEveryCountOfRows) {
  ExpectRight(R"(graph(%x: float32[1,20,7,s], %w1: float32[20,4,3,3], %w2: float32[3,20,1,1]) {
                   %1 = conv(%x, %w1; groups=5, padding=[1,1,1,1]) %2 = conv(%1, %w2) return y = %2 })",
              {{{"s", 9}}}, 256 << 10);
  std::vector<SymbolValues> counts;
  for (int m = 1; m <= 45; ++m) counts.push_back({{"m", m}});
  // The sum goes into the memory of what is added to it, so a row that was stored twice would show.
  const Graph graph = WithWeights(R"(graph(%x: float32[m,64], %w: float32[64,64]) {
      %1 = matmul(%x, %w) %2 = softmax(%1) %3 = matmul(%x, %w) %4 = add(%3, %2) return y = %4 })");
  for (const Target& target : RunnableTargets("cpu"))
    ExpectMatchesInterpreter(graph, target, counts);
}

}  // namespace
}  // namespace ferry
