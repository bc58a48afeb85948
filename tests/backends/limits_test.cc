// Graphs that do not fit a GPU's limits as they stand.

#include <gmock/gmock.h>

#include <algorithm>

#include "tests/backends/backend.h"
#include "tests/common/errors.h"
#include "tests/compiler/testing.h"

namespace ferry {
namespace {

using absl::StatusCode;

// What any device of the kind has.
Target Floor(const std::string& kind) { return OrThrow(ParseTarget(kind)); }

// A case must leave room in these for the tile of one workgroup, as any real binding does.
Target WithSmallBindings(Target target) {
  target.gpu->binding_bytes = 32 << 10;
  return target;
}

Tensor RunOne(const std::string& text, const Target& target, const std::vector<Tensor>& inputs) {
  return OrThrow(RunModule(OrThrow(CompileText("ferry 1 " + text, target)), inputs))[0];
}

TEST_P(VulkanBackend, MapsATensorLargerThanABinding) {
  Tensor x(DType::kFloat32, {1, 160, 512, 512});
  const auto element = [](int64_t i) { return static_cast<float>(i % 1009 - 500); };
  for (int64_t i = 0; float& value : x.AsMutable<float>()) value = element(i++);
  const Tensor y = RunOne("graph(%x: float32[1,160,512,512]) { %1 = relu(%x) return y = %1 }",
                          Floor(GetParam()), {x});
  int64_t wrong = 0;
  for (int64_t i = 0; const float value : y.As<float>())
    wrong += value != std::max(element(i++), 0.0F);
  EXPECT_EQ(y.dims(), x.dims());
  EXPECT_EQ(wrong, 0);
}

TEST_P(VulkanBackend, GathersFromATableLargerThanABinding) {
  constexpr int64_t kRows = 300000;
  constexpr int64_t kColumns = 250;
  Tensor table(DType::kInt32, {kRows, kColumns});
  for (int32_t i = 0; int32_t& value : table.AsMutable<int32_t>()) value = i++;
  // Row 134217 lies across the end of the first window.
  const std::vector<int64_t> rows = {0, 299999, 134217, 134218, 268435, -7};
  const Tensor y =
      RunOne("graph(%t: int32[300000,250], %i: int64[6]) { %1 = gather(%t, %i) return y = %1 }",
             Floor(GetParam()), {table, Tensor::FromInts(DType::kInt64, {6}, rows)});
  ASSERT_EQ(y.dims(), (Dims{6, kColumns}));
  for (int64_t i = 0; i < y.elements(); ++i) {
    ASSERT_EQ(y.IntAt(i), (rows[i / kColumns] + kRows) % kRows * kColumns + i % kColumns);
  }
}

TEST_P(GpuBackend, ConcatenatesMoreInputsThanThereAreBindings) {
  Graph graph;
  Values parts;
  for (int i = 0; i < 40; ++i) {
    parts.push_back(graph.AddInput("x" + std::to_string(i), {DType::kInt8, {3, 1 + i % 3}}));
  }
  graph.AddOutput("y", graph.Add("concat", parts, {{"axis", 1}}));
  ExpectMatchesInterpreter(graph, Floor(GetParam()));
}

TEST_P(GpuBackend, SumsMoreTermsThanAThreadMayLoopOver) {
  Tensor ones(DType::kFloat32, {10'000'000});
  std::ranges::fill(ones.AsMutable<float>(), 1);
  for (const std::string size : {"10000000", "n"}) {
    const std::string text =
        "graph(%x: float32[" + size + "]) { %1 = reduce_sum(%x; axes=[0]) return y = %1 }";
    EXPECT_EQ(RunOne(text, Floor(GetParam()), {ones}).DoubleAt(0), 1e7);
  }
}

TEST_P(VulkanBackend, RefusesLoopsThatADriverWouldCutShort) {
  const auto text = [](const std::string& size) {
    return "ferry 1 graph(%x: float32[" + size +
           "]) { %1 = softmax(%x) from(\"scores\") return y = %1 }";
  };
  ExpectError(CompileText(text("9000000"), Floor(GetParam())), StatusCode::kInvalidArgument,
              {"scores", "65535 times"});
  const Module module = OrThrow(CompileText(text("n"), Floor(GetParam())));
  std::mt19937 random(1);
  ExpectError(RunModule(module, {RandomTensor(DType::kFloat32, {3'000'000}, random)}),
              StatusCode::kInvalidArgument, {"scores", "65535 times", "--dim"});
}

TEST_P(VulkanBackend, EveryClassOfKernelWorksThroughWindows) {
  for (const char* text : {
           "graph(%x: float32[70,301]) { %1 = transpose(%x; order=[1,0]) return y = %1 }",
           "graph(%x: int8[301,300]) { %1 = pad(%x; pads=[2,1,0,3]) return y = %1 }",
           "graph(%x: float32[900,31]) { %1 = softmax(%x) return y = %1 }",
           "graph(%a: float32[3,40], %b: float32[40,640]) { %1 = matmul(%a, %b) return y = %1 }",
           R"(graph(%x: float32[1,4,300,20], %w: float32[4,1,3,3], %v: float32[4,4,3,3]) {
                %1 = conv(%x, %w; groups=4, padding=[1,1,1,1]) %2 = conv(%1, %v) return y = %2 })",
       }) {
    for (const Target& target : targets())
      ExpectMatchesInterpreter(Parse(text), WithSmallBindings(target));
  }
}

TEST_P(VulkanBackend, RefusesWhatNoWindowsServe) {
  ExpectError(
      CompileText("ferry 1 graph(%x: float32[3,20000]) { %1 = softmax(%x; axis=0) return y = %1 }",
                  WithSmallBindings(Floor(GetParam()))),
      StatusCode::kUnimplemented, {"240000 bytes", "CPU"});
}

TEST_P(VulkanBackend, RefusesFloat64ByNameWhereThereIsNone) {
  ExpectError(
      CompileText("ferry 1 graph(%x: float64[3]) { %1 = abs(%x) from(\"a\") return y = %1 }",
                  Floor(GetParam())),
      StatusCode::kUnimplemented, {"node \"a\"", "no float64"});
}

}  // namespace
}  // namespace ferry
