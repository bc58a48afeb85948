#include "compiler/graph/text.h"

#include <random>

#include "absl/strings/str_replace.h"
#include "compiler/graph/verifier.h"
#include "gmock/gmock.h"
#include "tests/compiler/testing.h"

namespace ferry {
namespace {

using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

constexpr char kPrinted[] = R"(ferry 1
graph(%x: float32[n,3], %"odd \"name\"\n": float32["batch size",3], %2: float32[3]) {
  require n <= 512 "too # many"
  require n == "batch size" "they are added"
  %1: float32[n,3] = add(%x, %"odd \"name\"\n") from("/a/Add", "é")
  %3: float32[n,3] = layer_norm(%1, _, %2; eps=0.001)
  %4: float32[n,3] = fused(%3) from("f") graph(%x: float32[n,3]) {
    %1: float32[n,3] = leaky_relu(%x; alpha=-0)
    return y = %1
  }
  %5: float32[3*n] = reshape(%4; shape=[3*n])
  %6: float16[3*n] = cast(%5; dtype=float16)
  %7: int64[2] = sizes(values=[(n + 1)/2,min(4, n)])
  %8: float32[5] = constant(value=float32[5]{0.1, -0, inf, -inf, nan})
  %9: uint64[] = constant(value=uint64[]{18446744073709551615})
  %10: bool[2,0] = constant(value=bool[2,0]{})
  return y = %6, "the sizes" = %7, same = %x
}
)";

Graph Holding(const Tensor& tensor) {
  Graph graph;
  graph.AddOutput("y", graph.AddConstant(tensor));
  return graph;
}

TEST(GraphText, PrintsWhatItParsed) {
  const Graph graph = ParseGraph(kPrinted);
  Verify(graph);
  EXPECT_EQ(ToString(graph), kPrinted);
  EXPECT_EQ(ToString(graph.Clone()), kPrinted);
  EXPECT_EQ(graph.inputs()[1].name, "odd \"name\"\n");
}

TEST(GraphText, AcceptsAByteOrderMarkCrlfAndComments) {
  const std::string text = "\xef\xbb\xbf# first\r\n" +
                           absl::StrReplaceAll(kPrinted, {{"{\n", "{ # c\r\n"}, {"\n", "\r\n"}}) +
                           "#";
  EXPECT_TRUE(LooksLikeGraphText(text));
  EXPECT_EQ(ToString(ParseGraph(text)), kPrinted);
}

TEST(GraphText, TakesTrueAndFalseForABooleanAttribute) {
  const auto with = [](const std::string& flag) {
    return ToString(
        Parse("graph(%x: float32[3]) { %1 = gelu(%x; tanh=" + flag + ") return y = %1 }"));
  };
  EXPECT_EQ(with("true"), with("1"));
  EXPECT_EQ(with("false"), with("0"));
  EXPECT_NE(with("true"), with("false"));
}

TEST(GraphText, InfersTypesOmitsDefaultsAndPrintsImpliedChecksOnceTheyAreFinal) {
  Graph graph = Parse(R"(graph(%a: float32[n], %b: float32[m],) {
    %sum = add(%a, %b) from("Add")  %y = softmax(%sum; axis=-1)  return y = %y })");
  EXPECT_THAT(ToString(graph), Not(HasSubstr("require")));
  graph.CommitChecks();
  EXPECT_EQ(ToString(graph, {.origins = false}),
            R"(ferry 1
graph(%a: float32[n], %b: float32[m]) {
  require n == m "node \"Add\": the shapes [n] and [m] do not broadcast, in \"a\" and \"b\""
  %1: float32[n] = add(%a, %b)
  %2: float32[n] = softmax(%1)
  return y = %2
}
)");
}

TEST(GraphText, KeepsEveryBitOfAConstant) {
  std::mt19937 random(1);
  for (int type = 0; type <= static_cast<int>(DType::kFloat64); ++type) {
    for (int trial = 0; trial < 100; ++trial) {
      Tensor tensor(static_cast<DType>(type), {trial < 70 ? trial : 1});
      // Runs of 0 and 255 make denormals, infinities and NaNs.
      for (uint8_t& byte : tensor.AsMutable<uint8_t>())
        byte = random() % 2 ? random() : -(random() % 2);
      const std::string text = ToString(Holding(tensor));
      ASSERT_TRUE(*ParseGraph(text).outputs()[0].value.constant() == tensor) << text;
    }
  }
}

TEST(GraphText, LeavesOutLargeConstantsOnRequest) {
  const Graph graph = Holding(Tensor::FromInts(DType::kInt8, {3}, {-128, 0, 127}));
  EXPECT_THAT(ToString(graph, {.max_constant_elements = 3}), HasSubstr("{-128, 0, 127}"));
  const std::string text = ToString(graph, {.max_constant_elements = 2});
  EXPECT_THAT(text, Not(HasSubstr("127")));
  EXPECT_THAT(ErrorOf([&] { ParseGraph(text); }), HasSubstr("left out"));
}

TEST(GraphText, IsToldApartFromOtherFiles) {
  EXPECT_TRUE(LooksLikeGraphText("graph(%x: bool[]) {"));
  for (const char* other : {"", "\x08\x07\x12", "ferryman", "graph { node {", "# only this"}) {
    EXPECT_FALSE(LooksLikeGraphText(other)) << other;
  }
}

TEST(GraphText, RefusesAMissingOrNewerVersion) {
  EXPECT_THAT(ErrorOf([] { ParseGraph("graph() { return }"); }), HasSubstr("the line 'ferry 1'"));
  EXPECT_THAT(ErrorOf([] { ParseGraph("ferry 2 anything"); }),
              HasSubstr("version 2 of the text form, but this TensorFerry reads up to version 1"));
}

TEST(GraphText, PointsAtTheCauseOfAnError) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"%y = rellu(%x)", "6: there is no operator \"rellu\""},
      {"%\"é\" = relu(%z)", "13: %z is not defined"},
      {"%x = relu(%x)", "1: %x is defined twice"},
      {"%y: int8[n] = relu(%x)", "1: %y is declared int8[n], but relu gives float32[n]"},
      {"%y: float[n] = relu(%x)", "5: there is no type 'float'"},
      {"%y, %z = relu(%x)", "10: 2 results are named, but relu has 1"},
      {"%y = relu(%x %x)", "14: expected another input"},
      {"%y = relu(_)", "6: relu needs its input \"x\""},
      {"%y = softmax(%x; axes=0)", "18: softmax has no attribute \"axes\"; it takes: axis"},
      {"%y = softmax(%x; axis=0, axis=0)", "26: attribute \"axis\" is given twice"},
      {"%y = reshape(%x; shape=[m])", "25: the symbol \"m\" has no value"},
      {"%y = relu(%x) from(\"a)", "20: this string has no closing quote"},
      {"%y = input()", "6: an input is declared in the graph's header"},
      {"%y = relu(%x) graph() { return }", "6: relu is given 1 regions, but takes 0"},
      {"%y = fused(%x) graph(%a: float32[n]) { return y = %x }", "51: %x is not defined"},
      {"%y = constant(value=int8[1]{128})", "29: '128' is not a value of type int8"},
      {"%y = constant(value=float16[1]{7e4})", "32: '7e4' is not a value of type float16"},
      {"%y = constant(value=int8[n]{1})", "21: the shape of a constant must be numbers"},
      {"%y = constant(value=int8[1099511627776]{1})",
       "21: int8[1099511627776] holds 1099511627776 values, but 1"},
      {"%y = constant(value=int8[1] base64 \"!\")", "36: this string is not base64"},
      {"require 2 <= 1 \"never\"", "1: never"},
      {"return %x", "8: expected an output's name"},
      {"return } more", "10: expected nothing after the graph"},
  };
  for (const auto& [line, error] : cases) {
    const std::string text = "ferry 1\ngraph(%x: float32[n]) {\n" + line + "\nreturn }";
    EXPECT_THAT(ErrorOf([&] { ParseGraph(text); }), StartsWith("line 3, column " + error));
  }
}

TEST(GraphText, RefusesEveryTruncation) {
  const std::string_view text = kPrinted;
  for (size_t size = 0; size < text.rfind('}'); ++size) {
    ASSERT_THAT(ErrorOf([&] { ParseGraph(text.substr(0, size)); }), StartsWith("line ")) << size;
  }
}

TEST(GraphText, LimitsNestingButNotLength) {
  std::string deep;
  for (int i = 0; i < 1000; ++i) deep += "graph(%x: bool[]) { %y = fused(%x) ";
  EXPECT_THAT(ErrorOf([&] { Parse(deep); }), HasSubstr("nest more than 32 deep"));

  std::string chain = "graph(%0: int8[n]) {";
  for (int i = 0; i < 50000; ++i) absl::StrAppendFormat(&chain, "%%%d = abs(%%%d)\n", i + 1, i);
  EXPECT_EQ(ParseGraph(ToString(Parse(chain + "return y = %50000 }"))).nodes().size(), 50001);
}

}  // namespace
}  // namespace ferry
