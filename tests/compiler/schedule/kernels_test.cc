// Each generator against the interpreter, at the sizes where its loops change shape. Every case
// runs on each target, compiled once for its symbols and once for each set of their values.

#include <gtest/gtest.h>

#include <cmath>
#include <limits>

#include "compiler/graph/specialize.h"
#include "tests/common/errors.h"
#include "tests/compiler/differential.h"
#include "tests/compiler/testing.h"

namespace ferry {
namespace {

void ExpectRight(const std::string& text, const std::vector<SymbolValues>& sizes = {{}}) {
  const Graph graph = Parse(text);
  for (const Target& target : RunnableTargets()) {
    ExpectMatchesInterpreter(graph, target, sizes);
    for (const SymbolValues& values : sizes) {
      if (!values.empty()) ExpectMatchesInterpreter(Specialize(graph, values), target);
    }
  }
}

void ExpectRightOn(const std::string& text, const std::vector<Tensor>& inputs) {
  const Graph graph = Parse(text);
  for (const Target& target : RunnableTargets()) {
    SCOPED_TRACE(target.name + "\n" + text);
    ExpectMatchesInterpreter(graph, OrThrow(CompileText(ToString(graph), target)), inputs);
  }
}

TEST(Contraction, HandlesEveryTailOfRowsColumnsAndDepth) {
  ExpectRight(R"(graph(%a: float32[m,k], %b: float32[k,n], %bias: float32[n]) {
                   %1 = matmul(%a, %b) %2 = add(%1, %bias) %3 = relu(%2) return y = %3 })",
              {{{"m", 1}, {"k", 1}, {"n", 1}},
               {{"m", 7}, {"k", 3}, {"n", 17}},
               {{"m", 10}, {"k", 801}, {"n", 65}},
               {{"m", 203}, {"k", 13}, {"n", 31}},
               {{"m", 5}, {"k", 0}, {"n", 9}},
               {{"m", 0}, {"k", 4}, {"n", 9}}});
}

TEST(Contraction, BroadcastsBatchesAndReadsHeadsInPlace) {
  ExpectRight(R"(graph(%x: float32[b,s,24], %k: float32[1,3,8,s]) {
                   %1 = reshape(%x; shape=[b,s,3,8]) %2 = transpose(%1; order=[0,2,1,3])
                   %3 = matmul(%2, %k) %4 = softmax(%3) return y = %4 })",
              {{{"b", 2}, {"s", 19}}, {{"b", 1}, {"s", 1}}});
}

TEST(Contraction, WorksInEveryKindOfNumber) {
  for (const char* dtype : {"float16", "float64", "int32", "int64", "uint8"}) {
    ExpectRight(absl::StrFormat(
        "graph(%%a: %s[9,21], %%b: %s[21,19]) { %%1 = matmul(%%a, %%b) return y = %%1 }", dtype,
        dtype));
  }
}

TEST(Convolution, SplitsDeepWindowsIntoChunks) {
  ExpectRight(R"(graph(%x: float32[n,150,h,5], %w: float32[20,150,3,3]) {
                   %1 = conv(%x, %w; padding=[1,1,1,0], strides=[2,1]) return y = %1 })",
              {{{"n", 2}, {"h", 6}}});
}

TEST(Convolution, ReadsFewChannelsWhereTheyLie) {
  ExpectRight(R"(graph(%x: float32[1,3,h,w], %w: float32[24,3,7,7]) {
                   %1 = conv(%x, %w; padding=[3,3,3,3], strides=[2,2]) return y = %1 })",
              {{{"h", 13}, {"w", 18}}, {{"h", 1}, {"w", 1}}});
}

TEST(Depthwise, HandlesBordersAtEveryWidth) {
  for (const char* window : {"padding=[2,2,2,2]", "padding=[1,4,3,0], strides=[2,2]"}) {
    ExpectRight(absl::StrFormat(R"(graph(%%x: float32[2,19,3,w], %%w: float32[19,1,5,5]) {
                                     %%1 = conv(%%x, %%w; groups=19, %s) %%2 = sigmoid(%%1)
                                     return y = %%2 })",
                                window),
                {{{"w", 1}}, {{"w", 9}}, {{"w", 41}}});
  }
}

TEST(LoopNest, ReducesLongShortAndEmptyRows) {
  ExpectRight(R"(graph(%x: float32[r,c]) {
                   %1 = reduce_sum(%x; axes=[1]) %2 = reduce_max(%x; axes=[0])
                   %3 = layer_norm(%x) %4 = log_softmax(%x; axis=0)
                   return a = %1, b = %2, c = %3, d = %4 })",
              {{{"r", 3}, {"c", 5003}}, {{"r", 301}, {"c", 7}}, {{"r", 2}, {"c", 0}}});
}

TEST(LoopNest, PoolsStopAtTheEdgeOfEveryRow) {
  ExpectRight(R"(graph(%x: float32[2,3,w]) {
                   %1 = reshape(%x; shape=[1,2,3,w]) %2 = avg_pool(%1; pool_size=[3,2], padding=[1,0,1,1])
                   %3 = avg_pool(%x; pool_size=[2], padding=[1,1], dilation=[2]) return a = %2, b = %3 })",
              {{{"w", 9}}, {{"w", 24}}});
}

TEST(LoopNest, FindsPositionsOfExtremes) {
  ExpectRight(R"(graph(%x: int8[3,2,n]) {
                   %1 = arg_max(%x; axis=2) %2 = arg_min(%x; axis=0, last=1)
                   %3 = max_pool_indices(%x; pool_size=[3], padding=[1,1])
                   return a = %1, b = %2, c = %3 })",
              {{{"n", 70}}, {{"n", 1}}});
}

TEST(LoopNest, GivesEachOutputMemoryOfItsOwn) {
  ExpectRight(R"(graph(%x: float32[n]) {
                   %1 = negative(%x) %2 = reshape(%1; shape=[1,n]) %3 = constant(value=int8[2]{1, 2})
                   return a = %1, b = %1, c = %2, d = %x, e = %3 })",
              {{{"n", 5}}});
}

TEST(LoopNest, ReportsAnIndexOutsideItsTable) {
  const std::string text = R"(ferry 1 graph(%x: float32[5], %i: int64[n]) {
                                %1 = gather(%x, %i) from("lookup") return y = %1 })";
  const Module module = OrThrow(CompileText(text, RunnableTargets()[0]));
  const Tensor table = Tensor::FromDoubles(DType::kFloat32, {5}, {1, 2, 3, 4, 5});
  const auto run = [&](int64_t index) {
    return RunModule(module, {table, Tensor::FromInts(DType::kInt64, {3}, {0, -5, index})});
  };
  EXPECT_EQ(ValuesOf(OrThrow(run(-1))[0]), (std::vector<double>{1, 1, 5}));
  for (const int64_t index : {int64_t{5}, int64_t{-6}, std::numeric_limits<int64_t>::min()}) {
    ExpectError(run(index), absl::StatusCode::kInvalidArgument, {"lookup", "out of range"});
  }
}

TEST(Arithmetic, IntegersAgreeAtTheirEdges) {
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

TEST(Arithmetic, NanPassesThroughExtremes) {
  std::vector<double> values(37, 1);
  values[35] = NAN;
  ExpectRightOn(R"(graph(%a: float32[37], %b: float32[37]) {
                     %1 = maximum(%a, %b) %2 = minimum(%b, %a) %3 = relu(%a)
                     %4 = reduce_max(%a; axes=[0]) %5 = arg_min(%a)
                     return a = %1, b = %2, c = %3, d = %4, e = %5 })",
                {Tensor::FromDoubles(DType::kFloat32, {37}, values),
                 Tensor::FromDoubles(DType::kFloat32, {37}, std::vector<double>(37, 2))});
}

TEST(Arithmetic, FloatsSaturateAsIntegers) {
  ExpectRightOn(R"(graph(%x: float32[7]) {
                     %1 = cast(%x; dtype=int8) %2 = cast(%x; dtype=uint64) %3 = cast(%x; dtype=bool)
                     return a = %1, b = %2, c = %3 })",
                {Tensor::FromDoubles(DType::kFloat32, {7}, {-1.9, 0, 300, -1e30, 1e30, NAN, 0.5})});
}

TEST(Arithmetic, Float16ConvertsExactlyOnEveryTarget) {
  // Every float16, and the doubles at and around the point halfway to the next.
  constexpr int64_t kCount = 1 << 16;
  Tensor halves(DType::kFloat16, {kCount});
  Tensor doubles(DType::kFloat64, {3 * kCount});
  for (int64_t bits = 0; bits < kCount; ++bits) {
    halves.AsMutable<uint16_t>()[bits] = bits;
    const double middle = (double{HalfToFloat(bits)} + HalfToFloat(bits + 1)) / 2;
    for (int side = 0; side < 3; ++side)
      doubles.SetDouble(3 * bits + side, middle * (1 + (side - 1) * 0x1p-40));
  }
  const std::string text = R"(ferry 1 graph(%h: float16[n], %d: float64[m]) {
      %1 = cast(%h; dtype=float32) %2 = cast(%d; dtype=float16) return wide = %1, narrow = %2 })";
  const auto same = [](double a, double b) {
    return std::isnan(a) ? std::isnan(b) : a == b && std::signbit(a) == std::signbit(b);
  };
  for (const Target& target : RunnableTargets()) {
    const auto got = OrThrow(RunModule(OrThrow(CompileText(text, target)), {halves, doubles}));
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
