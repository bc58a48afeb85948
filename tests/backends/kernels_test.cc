// Each generator against the interpreter, at the sizes where its loops change shape.

#include <gmock/gmock.h>

#include <cmath>
#include <limits>
#include <numeric>

#include "absl/strings/str_replace.h"
#include "compiler/graph/builder.h"
#include "compiler/graph/interpreter.h"
#include "tests/backends/backend.h"
#include "tests/common/errors.h"
#include "tests/compiler/testing.h"

namespace ferry {
namespace {

using testing::Not;
using testing::Pointwise;

TEST_P(Backend, ContractionHandlesEveryTailOfRowsColumnsAndDepth) {
  ExpectRight(R"(graph(%a: float32[m,k], %b: float32[k,n], %bias: float32[n]) {
                   %1 = matmul(%a, %b) %2 = add(%1, %bias) %3 = relu(%2) return y = %3 })",
              {{{"m", 1}, {"k", 1}, {"n", 1}},
               {{"m", 7}, {"k", 3}, {"n", 17}},
               {{"m", 10}, {"k", 801}, {"n", 65}},
               {{"m", 203}, {"k", 13}, {"n", 31}},
               {{"m", 5}, {"k", 0}, {"n", 9}},
               {{"m", 0}, {"k", 4}, {"n", 9}}});
}

TEST_P(Backend, ContractionBroadcastsBatchesAndReadsHeadsInPlace) {
  ExpectRight(R"(graph(%x: float32[b,s,24], %k: float32[1,3,8,s]) {
                   %1 = reshape(%x; shape=[b,s,3,8]) %2 = transpose(%1; order=[0,2,1,3])
                   %3 = matmul(%2, %k) %4 = softmax(%3) return y = %4 })",
              {{{"b", 2}, {"s", 19}}, {{"b", 1}, {"s", 1}}});
}

TEST_P(Backend, ContractionWorksInEveryKindOfNumber) {
  for (const char* dtype : {"float16", "float64", "int32", "int64", "uint8"}) {
    ExpectRight(absl::StrFormat(
        "graph(%%a: %s[9,21], %%b: %s[21,19]) { %%1 = matmul(%%a, %%b) return y = %%1 }", dtype,
        dtype));
  }
}

TEST_P(Backend, ConvolutionSplitsDeepWindowsIntoChunks) {
  ExpectRight(R"(graph(%x: float32[n,150,h,5], %w: float32[20,150,3,3]) {
                   %1 = conv(%x, %w; padding=[1,1,1,0], strides=[2,1]) return y = %1 })",
              {{{"n", 2}, {"h", 6}}});
}

TEST_P(Backend, ConvolutionReadsFewChannelsWhereTheyLie) {
  ExpectRight(R"(graph(%x: float32[1,3,h,w], %w: float32[24,3,7,7]) {
                   %1 = conv(%x, %w; padding=[3,3,3,3], strides=[2,2]) return y = %1 })",
              {{{"h", 13}, {"w", 18}}, {{"h", 1}, {"w", 1}}});
}

TEST_P(Backend, ContractionSharesDeepProductsAmongThreads) {
  ExpectRight(
      R"(graph(%a: float32[m,1540], %b: float32[1540,36]) { %1 = matmul(%a, %b) return y = %1 })",
      {{{"m", 1}}, {{"m", 70}}});
  ExpectRight(
      R"(graph(%a: int32[2,300004], %b: int32[300004,3]) { %1 = matmul(%a, %b) return y = %1 })");
}

TEST_P(Backend, ConvolutionStagesWholeVectorsOfChannels) {
  ExpectRight(R"(graph(%x: float32[1,40,9,w], %w: float32[128,20,3,3]) {
                   %1 = conv(%x, %w; padding=[1,1,1,1], groups=2) return y = %1 })",
              {{{"w", 11}}});
}

TEST_P(Backend, HalfPrecisionStaysCloseAndKeepsTheSignature) {
  std::mt19937 random(1);
  Graph graph;
  Value x = graph.AddInput("x", {DType::kFloat32, {5, 67}});
  for (int layer = 0; layer < 3; ++layer) {
    const Value weights = graph.AddConstant(RandomTensor(DType::kFloat32, {67, 67}, random));
    x = graph.Add("tanh", {graph.Add("matmul", {x, weights}) * ScalarLike(x, 0.2)});
  }
  graph.AddOutput("y", x);
  const std::vector inputs = {RandomTensor(DType::kFloat32, {5, 67}, random)};
  const Tensor want = Interpret(graph, inputs)[0];
  for (const Target& target : targets()) {
    const Module module = OrThrow(CompileText(ToString(graph), target, Precision::kFloat16));
    const Tensor got = OrThrow(RunModule(module, inputs))[0];
    EXPECT_EQ(TypeOf(got), TypeOf(want));
    EXPECT_THAT(ValuesOf(got), Pointwise(testing::DoubleNear(4e-3), ValuesOf(want)));
    EXPECT_THAT(ValuesOf(got), Not(Pointwise(testing::DoubleNear(1e-5), ValuesOf(want))));
  }
}

TEST_P(Backend, Float16AccumulatesInFloat32) {
  const Graph graph =
      Parse("graph(%x: float16[1,1,256,256]) { %1 = reduce_mean(%x; axes=[2,3]) return y = %1 }");
  const Tensor twos =
      Tensor::FromDoubles(DType::kFloat16, {1, 1, 256, 256}, std::vector<double>(65536, 2));
  for (const Target& target : targets()) {
    EXPECT_EQ(
        OrThrow(RunModule(OrThrow(CompileText(ToString(graph), target)), {twos}))[0].DoubleAt(0),
        2);
  }
}

TEST_P(Backend, DepthwiseHandlesBordersAtEveryWidth) {
  for (const char* window : {"padding=[2,2,2,2]", "padding=[1,4,3,0], strides=[2,2]"}) {
    ExpectRight(absl::StrFormat(R"(graph(%%x: float32[2,19,3,w], %%w: float32[19,1,5,5]) {
                                     %%1 = conv(%%x, %%w; groups=19, %s) %%2 = sigmoid(%%1)
                                     return y = %%2 })",
                                window),
                {{{"w", 1}}, {{"w", 9}}, {{"w", 41}}});
  }
}

TEST_P(Backend, LoopNestReducesLongShortAndEmptyRows) {
  ExpectRight(R"(graph(%x: float32[r,c]) {
                   %1 = reduce_sum(%x; axes=[1]) %2 = reduce_max(%x; axes=[0])
                   %3 = layer_norm(%x) %4 = log_softmax(%x; axis=0)
                   return a = %1, b = %2, c = %3, d = %4 })",
              {{{"r", 3}, {"c", 5003}}, {{"r", 301}, {"c", 7}}, {{"r", 2}, {"c", 0}}});
}

// On a GPU these make teams that are a part of a warp, span several, and are interleaved.
TEST_P(Backend, LoopNestTeamsShareNumbersOfEveryWidth) {
  for (const auto& [type, axis] : {std::pair("int8[1,70]", 1),
                                   {"int64[3,2100]", 1},
                                   {"int16[2100,3]", 0},
                                   {"uint64[300,37]", 0},
                                   {"float64[5,260]", 1}}) {
    ExpectRight(absl::StrFormat(
        "graph(%%x: %s) { %%1 = reduce_sum(%%x; axes=[%d]) return y = %%1 }", type, axis));
  }
  std::vector<double> flags(3 * 600);
  flags[599] = flags[1237] = 1;
  ExpectRightOn("graph(%x: bool[3,600]) { %1 = reduce_max(%x; axes=[1]) return y = %1 }",
                {Tensor::FromDoubles(DType::kBool, {3, 600}, flags)});
}

TEST_P(Backend, LongSumsKeepTheirDigits) {
  constexpr int64_t kTerms = 1'000'003;
  const Tensor x =
      Tensor::FromDoubles(DType::kFloat32, {kTerms, 2}, std::vector<double>(2 * kTerms, 0.7));
  for (const char* axes : {"[0]", "[0,1]"}) {
    ExpectRightOn(
        absl::StrFormat(
            "graph(%%x: float32[n,2]) { %%1 = reduce_mean(%%x; axes=%s) return y = %%1 }", axes),
        {x});
  }
}

TEST_P(Backend, LoopNestPoolsStopAtTheEdgeOfEveryRow) {
  ExpectRight(R"(graph(%x: float32[2,3,w]) {
                   %1 = reshape(%x; shape=[1,2,3,w]) %2 = avg_pool(%1; pool_size=[3,2], padding=[1,0,1,1])
                   %3 = avg_pool(%x; pool_size=[2], padding=[1,1], dilation=[2]) return a = %2, b = %3 })",
              {{{"w", 9}}, {{"w", 24}}});
}

// Each row is read under a mask that is partly known, and whose first half is all false.
TEST_P(Backend, LoopNestReadsNothingUnderAFalseMaskOfWideElements) {
  ExpectRight(R"(graph(%x: int64[2,3,2]) {
                   %1 = spread(%x; begin=[0,0,4], shape=[2,9,9], step=[1,3,1]) return y = %1 })");
}

TEST_P(Backend, LoopNestFindsPositionsOfExtremes) {
  ExpectRight(R"(graph(%x: int8[3,2,n]) {
                   %1 = arg_max(%x; axis=2) %2 = arg_min(%x; axis=0, last=1)
                   %3 = max_pool_indices(%x; pool_size=[3], padding=[1,1])
                   return a = %1, b = %2, c = %3 })",
              {{{"n", 70}}, {{"n", 1}}});
}

TEST_P(Backend, LoopNestGivesEachOutputMemoryOfItsOwn) {
  ExpectRight(R"(graph(%x: float32[n]) {
                   %1 = negative(%x) %2 = reshape(%1; shape=[1,n]) %3 = constant(value=int8[2]{1, 2})
                   return a = %1, b = %1, c = %2, d = %x, e = %3 })",
              {{{"n", 5}}});
}

TEST_P(Backend, LoopNestReportsAnIndexOutsideItsTable) {
  const std::string text = R"(ferry 1 graph(%x: float32[5], %i: int64[n]) {
                                %1 = gather(%x, %i) from("lookup") return y = %1 })";
  const Module module = OrThrow(CompileText(text, targets()[0]));
  const Tensor table = Tensor::FromDoubles(DType::kFloat32, {5}, {1, 2, 3, 4, 5});
  const auto run = [&](int64_t index) {
    return RunModule(module, {table, Tensor::FromInts(DType::kInt64, {3}, {0, -5, index})});
  };
  EXPECT_EQ(ValuesOf(OrThrow(run(-1))[0]), (std::vector<double>{1, 1, 5}));
  for (const int64_t index : {int64_t{5}, int64_t{-6}, std::numeric_limits<int64_t>::min()}) {
    ExpectError(run(index), absl::StatusCode::kInvalidArgument, {"lookup", "out of range"});
  }
}

TEST_P(Backend, ArithmeticIntegersAgreeAtTheirEdges) {
  constexpr int64_t kLowest = std::numeric_limits<int64_t>::min();
  for (const DType dtype : {DType::kInt8, DType::kInt32, DType::kInt64, DType::kUInt64}) {
    ExpectRightOn(absl::StrFormat(R"(graph(%%a: %s[8], %%b: %s[8]) {
                                       %%1 = divide(%%a, %%b) %%2 = power(%%a, %%b) %%3 = abs(%%a)
                                       %%4 = less(%%a, %%b) return a = %%1, b = %%2, c = %%3, d = %%4 })",
                                  Name(dtype), Name(dtype)),
                  {Tensor::FromInts(dtype, {8}, {8, -7, 7, kLowest, -128, -1, 3, INT32_MIN}),
                   Tensor::FromInts(dtype, {8}, {-3, 2, 0, -1, -1, -3, 41, -1})});
  }
}

// One int64 that depends on all of `values`, so that one kernel can check many operations exactly.
Value Digest(Graph& graph, const Values& values) {
  Value digest;
  for (const Value& value : values) {
    const Value wide = graph.Add("cast", {value}, {{"dtype", DType::kInt64}});
    digest = digest ? digest * ScalarLike(wide, 31) + wide : wide;
  }
  return digest;
}

// Some number on each side of every type's limits, and of a float's last digit.
Tensor Edges(DType dtype, int rotation = 0) {
  std::vector<int64_t> values = {0, 3, 2049, 2051, 65519, 65520, (1 << 24) + 1, (1 << 24) + 3};
  for (const int bits : {0, 7, 8, 15, 16, 31, 32, 63}) {
    const uint64_t limit = uint64_t{1} << bits;
    for (const uint64_t value : {limit - 1, limit, -limit, ~limit}) values.push_back(value);
  }
  std::ranges::rotate(values, values.begin() + rotation);
  Tensor tensor = Tensor::FromInts(dtype, {std::ssize(values)}, values);
  if (IsFloat(dtype)) {
    for (int i = 0; const double x : {-0.9, 2.5, 3e19, -HUGE_VAL, std::nan("")})
      tensor.SetDouble(i++, x);
  }
  return tensor;
}

TEST_P(Backend, ArithmeticWrapsInEveryInteger) {
  for (const DType dtype : kAllDTypes) {
    if (!IsInteger(dtype)) continue;
    Graph graph;
    const Value a = graph.AddInput("a", {dtype, {40}});
    const Value b = graph.AddInput("b", {dtype, {40}});
    Values results = {graph.Add("abs", {a}), graph.Add("negative", {a}),
                      graph.Add("less", {a, a + b})};
    for (const char* op : {"add", "subtract", "multiply", "divide", "maximum", "minimum"}) {
      results.push_back(graph.Add(op, {a, b}));
    }
    graph.AddOutput("y", Digest(graph, results));
    const Module module = OrThrow(CompileText(ToString(graph), targets()[0]));
    for (const int rotation : {0, 1, 10, 18, 30}) {
      ExpectMatchesInterpreter(graph, module, {Edges(dtype, rotation), Edges(dtype)});
    }
  }
}

TEST_P(Backend, ArithmeticCastsEveryTypeToEveryOther) {
  const Target& target = targets()[0];
  std::vector<DType> dtypes(kAllDTypes.begin(), kAllDTypes.end());
  if (target.gpu && !target.Has("float64")) std::erase(dtypes, DType::kFloat64);
  for (const DType from : dtypes) {
    SCOPED_TRACE(Name(from));
    Graph graph;
    const Value x = graph.AddInput("x", {from, {40}});
    Values results;
    for (const DType to : dtypes) results.push_back(graph.Add("cast", {x}, {{"dtype", to}}));
    graph.AddOutput("y", Digest(graph, results));
    ExpectMatchesInterpreter(graph, OrThrow(CompileText(ToString(graph), target)), {Edges(from)});
  }
}

TEST_P(Backend, ArithmeticRoundsToWholeNumbersExactly) {
  for (const DType dtype : {DType::kFloat32, DType::kFloat64}) {
    if (dtype == DType::kFloat64 && targets()[0].gpu && !targets()[0].Has("float64")) continue;
    const double last = dtype == DType::kFloat32 ? 0x1p23 : 0x1p52;
    std::vector<double> values;
    for (const double x :
         {0.0, 0.3, 0.5, 0.9, 1.0, 1.5, 2.5, last - 0.5, last + 1, 1e30, HUGE_VAL}) {
      values.insert(values.end(), {x, -x});
    }
    const Tensor x = Tensor::FromDoubles(dtype, {std::ssize(values)}, values);
    const std::string text = absl::StrFormat(R"(ferry 1 graph(%%x: %s[22]) {
        %%1 = floor(%%x) %%2 = ceil(%%x) %%3 = round(%%x) return a = %%1, b = %%2, c = %%3 })",
                                             Name(dtype));
    const auto got = OrThrow(RunModule(OrThrow(CompileText(text, targets()[0])), {x}));
    for (int64_t i = 0; i < x.elements(); ++i) {
      const double value = x.DoubleAt(i);
      EXPECT_THAT((std::array{got[0].DoubleAt(i), got[1].DoubleAt(i), got[2].DoubleAt(i)}),
                  testing::ElementsAre(std::floor(value), std::ceil(value), std::nearbyint(value)));
    }
  }
}

TEST_P(Backend, ArithmeticRoundsAWideIntegerToFloatOnce) {
  // Through float64 each would lose its last bit, and then be a tie.
  constexpr int64_t kPastHalfway = (int64_t{1} << 60) + (int64_t{1} << 36) + 1;
  const Module module = OrThrow(CompileText(R"(ferry 1 graph(%s: int64[2], %u: uint64[1]) {
      %1 = cast(%s; dtype=float32) %2 = cast(%u; dtype=float32) return a = %1, b = %2 })",
                                            targets()[0]));
  const auto got = OrThrow(
      RunModule(module, {Tensor::FromInts(DType::kInt64, {2}, {kPastHalfway, -kPastHalfway}),
                         Tensor::FromInts(DType::kUInt64, {1}, {kPastHalfway})}));
  EXPECT_THAT(ValuesOf(got[0]), testing::ElementsAre(0x1p60 + 0x1p37, -0x1p60 - 0x1p37));
  EXPECT_THAT(ValuesOf(got[1]), testing::ElementsAre(0x1p60 + 0x1p37));
}

TEST_P(Backend, ArithmeticRoundsEachProductBeforeItIsAdded) {
  const Tensor x = Tensor::FromDoubles(DType::kFloat32, {1}, {1 + 0x1p-23});
  const Tensor y = Tensor::FromDoubles(DType::kFloat32, {1}, {-1 - 0x1p-22});
  const Module module = OrThrow(CompileText(R"(ferry 1 graph(%x: float32[1], %y: float32[1]) {
      %1 = multiply(%x, %x) %2 = add(%1, %y) return z = %2 })",
                                            targets()[0]));
  EXPECT_EQ(OrThrow(RunModule(module, {x, y}))[0].DoubleAt(0), 0);
}

TEST_P(Backend, ArithmeticNanPassesThroughExtremes) {
  std::vector<double> values(37, 1);
  values[35] = NAN;
  ExpectRightOn(R"(graph(%a: float32[37], %b: float32[37]) {
                     %1 = maximum(%a, %b) %2 = minimum(%b, %a) %3 = relu(%a)
                     %4 = reduce_max(%a; axes=[0]) %5 = arg_min(%a)
                     return a = %1, b = %2, c = %3, d = %4, e = %5 })",
                {Tensor::FromDoubles(DType::kFloat32, {37}, values),
                 Tensor::FromDoubles(DType::kFloat32, {37}, std::vector<double>(37, 2))});
}

TEST_P(Backend, ArithmeticFloatsSaturateAsIntegers) {
  ExpectRightOn(R"(graph(%x: float32[7]) {
                     %1 = cast(%x; dtype=int8) %2 = cast(%x; dtype=uint64) %3 = cast(%x; dtype=bool)
                     return a = %1, b = %2, c = %3 })",
                {Tensor::FromDoubles(DType::kFloat32, {7}, {-1.9, 0, 300, -1e30, 1e30, NAN, 0.5})});
}

TEST_P(Backend, ArithmeticFloat16ConvertsExactlyOnEveryTarget) {
  constexpr int64_t kCount = 1 << 16;
  Tensor halves(DType::kFloat16, {kCount});
  std::iota(halves.AsMutable<uint16_t>().begin(), halves.AsMutable<uint16_t>().end(), 0);
  // The points halfway between each float16 and the next, and a little to either side.
  const auto ties = [&](DType dtype, double nudge) {
    Tensor tensor(dtype, {3 * kCount});
    for (int64_t i = 0; i < tensor.elements(); ++i) {
      const double middle = (double{HalfToFloat(i / 3)} + HalfToFloat(i / 3 + 1)) / 2;
      tensor.SetDouble(i, middle * (1 + (i % 3 - 1) * nudge));
    }
    return tensor;
  };
  const std::string text = R"(ferry 1 graph(%h: float16[n], %d: WIDE[m]) {
      %1 = cast(%h; dtype=float32) %2 = cast(%d; dtype=float16) return wide = %1, narrow = %2 })";
  const auto same = [](double a, double b) {
    return std::isnan(a) ? std::isnan(b) : a == b && std::signbit(a) == std::signbit(b);
  };
  for (const Target& target : targets()) {
    const bool single = target.gpu && !target.Has("float64");
    const Tensor doubles = single ? ties(DType::kFloat32, 0x1p-22) : ties(DType::kFloat64, 0x1p-40);
    const Module module =
        OrThrow(CompileText(absl::StrReplaceAll(text, {{"WIDE", Name(doubles.dtype())}}), target));
    const auto got = OrThrow(RunModule(module, {halves, doubles}));
    for (int64_t i = 0; i < halves.elements(); ++i) {
      ASSERT_PRED2(same, got[0].DoubleAt(i), halves.DoubleAt(i)) << target.name;
    }
    for (int64_t i = 0; i < doubles.elements(); ++i) {
      ASSERT_PRED2(same, got[1].DoubleAt(i), HalfToFloat(DoubleToHalf(doubles.DoubleAt(i))))
          << target.name;
    }
  }
}

}  // namespace
}  // namespace ferry
