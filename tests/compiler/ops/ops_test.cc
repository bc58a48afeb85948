// Results worked out by hand, type errors, and the layout rules. In a case, each operand stands
// where it is used: `relu(int8[2]{-1, 1})`.

#include <random>

#include "compiler/graph/builder.h"
#include "compiler/graph/interpreter.h"
#include "gmock/gmock.h"
#include "tests/compiler/testing.h"

namespace ferry {
namespace {

using testing::HasSubstr;

// A graph that applies one operator to constants.
Graph GraphOf(std::string call) {
  std::string text = "graph() {";
  for (size_t end = call.find('}'); end != std::string::npos; end = call.find('}')) {
    const size_t begin = call.find_last_of("( ", call.rfind('[', end)) + 1;
    const std::string name = "%" + std::to_string(begin);
    text += name + " = constant(value=" + call.substr(begin, end + 1 - begin) + ")\n";
    call.replace(begin, end + 1 - begin, name);
  }
  return Parse(text + "%y = " + call + " return y = %y }");
}

Tensor ResultOf(const std::string& call) { return Interpret(GraphOf(call), {})[0]; }

void ExpectResults(const std::vector<std::pair<std::string, std::string>>& cases) {
  for (const auto& [call, text] : cases) {
    SCOPED_TRACE(call);
    const Tensor result = ResultOf(call);
    const Tensor expected = *GraphOf("copy(" + text + ")").nodes()[0]->result().constant();
    ASSERT_EQ(ToString(TypeOf(result)), ToString(TypeOf(expected)));
    EXPECT_THAT(ValuesOf(result),
                testing::Pointwise(testing::NanSensitiveDoubleNear(1e-6), ValuesOf(expected)));
  }
}

TEST(Operators, Elementwise) {
  ExpectResults({
      {"subtract(int8[2,1]{10, -128}, int8[3]{1, 2, 3})", "int8[2,3]{9, 8, 7, 127, 126, 125}"},
      {"divide(int64[5]{8, -8, 7, -7, 1}, int64[5]{-3, 3, -2, 2, 0})",
       "int64[5]{-2, -2, -3, -3, 0}"},
      {"power(int32[5]{3, -2, 2, -1, 0}, int32[5]{6, 3, -1, -3, 0})",
       "int32[5]{729, -8, 0, -1, 1}"},
      {"mod(float32[6]{5.5, -5.5, 1, 1, inf, 1e30}, float32[6]{-2, 2, inf, 0, 1, 7})",
       "float32[6]{1.5, -1.5, 1, nan, nan, 1}"},
      {"mod(int8[3]{-128, -7, 7}, int8[3]{-1, 2, 0})", "int8[3]{0, -1, 0}"},
      {"add(float16[2]{2048, 65504}, float16[2]{1, 16})", "float16[2]{2048, inf}"},
      {"relu(float32[3]{-1, 2, nan})", "float32[3]{0, 2, nan}"},
      {"leaky_relu(float32[2]{-2, 2}; alpha=0.25)", "float32[2]{-0.5, 2}"},
      {"hard_sigmoid(float32[3]{-3, 1, 3})", "float32[3]{0, 0.7, 1}"},
      {"gelu(float32[2]{1, -1})", "float32[2]{0.8413447, -0.1586553}"},
      {"gelu(float32[2]{1, -1}; tanh=1)", "float32[2]{0.841192, -0.158808}"},
      {"greater(uint64[2]{18446744073709551615, 0}, uint64[]{1})", "bool[2]{true, false}"},
      {"equal(bool[2]{true, false}, bool[]{false})", "bool[2]{false, true}"},
      {"where(bool[2,1]{true, false}, int8[2]{1, 2}, int8[]{9})", "int8[2,2]{1, 2, 9, 9}"},
      {"cast(float16[3]{-1.5, 300, nan}; dtype=int8)", "int8[3]{-1, 127, 0}"},
      {"broadcast_to(int8[2,1]{1, 2}; shape=[1,2,2])", "int8[1,2,2]{1, 1, 2, 2}"},
      {"iota(count=3)", "int64[3]{0, 1, 2}"},
      {"sizes(values=[7,-1,0])", "int64[3]{7, -1, 0}"},
  });
}

TEST(Operators, Movement) {
  ExpectResults({
      {"transpose(int8[2,1,3]{1, 2, 3, 4, 5, 6}; order=[2,0,1])", "int8[3,2,1]{1, 4, 2, 5, 3, 6}"},
      {"slice(int8[5]{0, 1, 2, 3, 4}; begin=[4], shape=[2], step=[-3])", "int8[2]{4, 1}"},
      {"slice(int8[1]{0}; begin=[5], shape=[0])", "int8[0]{}"},
      {"concat(int8[2,1]{1, 2}, int8[2,0]{}, int8[2,2]{3, 4, 5, 6}; axis=-1)",
       "int8[2,3]{1, 3, 4, 2, 5, 6}"},
      {"pad(int8[3,3]{1, 2, 3, 4, 5, 6, 7, 8, 9}; pads=[-1,-1,1,1])",
       "int8[3,3]{5, 6, 0, 8, 9, 0, 0, 0, 0}"},
      {"pad(float16[0]{}, float16[]{7}; pads=[1,1])", "float16[2]{7, 7}"},
      {"pad(int8[3]{1, 2, 3}; pads=[2,1], mode=edge)", "int8[6]{1, 1, 1, 2, 3, 3}"},
      {"pad(int8[3]{1, 2, 3}; pads=[4,1], mode=wrap)", "int8[8]{3, 1, 2, 3, 1, 2, 3, 1}"},
      {"pad(int8[3]{1, 2, 3}; pads=[3,2], mode=reflect)", "int8[8]{2, 3, 2, 1, 2, 3, 2, 1}"},
      {"gather(int8[5]{1, 2, 3, 4, 5}, int32[1,3]{-1, -3, 0})", "int8[1,3]{5, 3, 1}"},
      {"gather(int8[2,2]{1, 2, 3, 4}, uint8[]{1}; axis=1)", "int8[2]{2, 4}"},
      {"gather_elements(int8[2,2]{1, 2, 3, 4}, int64[2,1]{1, -2}; axis=1)", "int8[2,1]{2, 3}"},
  });
}

TEST(Operators, Reductions) {
  ExpectResults({
      {"reduce_sum(int32[2,2,2]{1, 2, 3, 4, 5, 6, 7, 8}; axes=[0,-1])", "int32[1,2,1]{14, 22}"},
      {"reduce_mean(int8[3]{100, 100, 101}; axes=[0])", "int8[1]{100}"},
      {"reduce_mean(float32[2,2]{1, 2, 3, 5}; axes=[0,1])", "float32[1,1]{2.75}"},
      {"reduce_max(float32[0]{}; axes=[0])", "float32[1]{-inf}"},
      {"reduce_min(bool[2,2]{true, false, true, true}; axes=[1])", "bool[2,1]{false, true}"},
      {"arg_max(int8[4]{1, 3, 3, 2})", "int64[1]{1}"},
      {"arg_min(float32[4]{1, 3, 1, 2}; last=1)", "int64[1]{2}"},
      {"arg_max(float32[3]{1, nan, 2})", "int64[1]{1}"},
      {"softmax(float32[2,2]{1000, 0, 1000, 1.0986123}; axis=0)",
       "float32[2,2]{0.5, 0.25, 0.5, 0.75}"},
      {"log_softmax(float32[2]{-7, -7})", "float32[2]{-0.6931472, -0.6931472}"},
      {"layer_norm(float32[2]{10001, 10005}, _, float32[2]{0, 1}; eps=12)",
       "float32[2]{-0.5, 1.5}"},
  });
}

TEST(Operators, Pools) {
  const std::string x = "float32[1,1,5]{1, 5, 3, -2, -4}";
  ExpectResults({
      {"max_pool(" + x + "; pool_size=[2], strides=[2], ceil_mode=1)", "float32[1,1,3]{5, 3, -4}"},
      {"max_pool(" + x + "; pool_size=[2], dilation=[3])", "float32[1,1,2]{1, 5}"},
      {"max_pool(" + x + "; pool_size=[3], strides=[3], padding=[1,1], ceil_mode=1)",
       "float32[1,1,2]{5, 3}"},
      {"max_pool_indices(" + x + "; pool_size=[3])", "int64[1,1,3]{1, 1, 2}"},
      {"avg_pool(" + x + "; pool_size=[3], strides=[4], padding=[1,1])", "float32[1,1,2]{3, -3}"},
      {"avg_pool(" + x +
           "; pool_size=[3], strides=[4], padding=[1,0], ceil_mode=1, count_include_pad=1)",
       "float32[1,1,2]{2, -3}"},
  });
}

TEST(Operators, Contractions) {
  const std::string panels = "int32[2,2,2]{1, 2, 4, 5, 3, 0, 6, 0}";
  ExpectResults({
      {"matmul(int32[2,1,2]{1, 10, 0, 1}, int32[2,3]{1, 2, 3, 4, 5, 6})",
       "int32[2,1,3]{41, 52, 63, 4, 5, 6}"},
      {"matmul(float32[1,0]{}, float32[0,2]{})", "float32[1,2]{0, 0}"},
      {"pack_panels(int32[2,3]{1, 2, 3, 4, 5, 6}; width=2)", panels},
      {"packed_matmul(int32[1,2]{1, 10}, " + panels + "; columns=3)", "int32[1,3]{41, 52, 63}"},
      {"conv(int32[1,1,2,2]{1, 2, 3, 4}, int32[1,1,2,1]{1, 10}; padding=[1,0,0,0])",
       "int32[1,1,2,2]{10, 20, 31, 42}"},
      {"conv(int32[1,2,3]{1, 2, 3, 4, 5, 6}, int32[2,1,2]{1, 10, 1, -1}; groups=2)",
       "int32[1,2,2]{21, 32, -1, -1}"},
      {"depthwise_conv(int32[1,3,2]{1, 4, 2, 5, 3, 6}, int32[2,2]{1, 1, 10, -1})",
       "int32[1,2,2]{21, -1, 32, -1}"},
      {"packed_conv(int32[1,3,2]{1, 4, 2, 5, 3, 6}, int32[2,1,2,2]{1, 0, 10, 0, 1, 0, -1, 0}; "
       "taps=[2], columns=1)",
       "int32[1,2,2]{21, -1, 32, -1}"},
  });
}

TEST(Operators, ReportAnIndexOutOfRange) {
  for (const std::string index : {"int64[]{2}", "int8[]{-3}", "uint64[]{18446744073709551615}"}) {
    EXPECT_EQ(ErrorOf([&] { ResultOf("gather(int8[2]{1, 2}, " + index + ") from(\"G\")"); }),
              "node \"G\": an index is out of range for axis 0 of int8[2]");
  }
}

TEST(Operators, NameWhatIsWrongWithTheirArguments) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"add(%v, %i)", "\"a\" float32[3] and \"b\" int64[3] differ in type"},
      {"add(%x, %v)", "the shapes [1,4,5,5] and [3] do not broadcast"},
      {"add(%v)", "add needs its input \"b\""},
      {"relu(%v, %v)", "relu is given 2 inputs, but takes: x"},
      {"exp(%i)", "\"x\" int64[3] must hold floats"},
      {"where(%v, %v, %v)", "must hold bools"},
      {"cast(%v)", "cast needs its attribute \"dtype\""},
      {"cast(%v; dtype=real)", "must be a type such as float32"},
      {"broadcast_to(%v; shape=[3,2])", "does not broadcast to [3,2]"},
      {"iota(count=-1)", "negative"},
      {"reshape(%v; shape=[-1,-3])", "cannot take the shape [-1,-3]"},
      {"reshape(%v; shape=[4])", "cannot take the shape [4]"},
      {"reshape(%v; shape=[3,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1])", "17 axes, and the limit is 16"},
      {"transpose(%x; order=[0,1,2,2])", "must name each axis"},
      {"slice(%v; begin=[1], shape=[2], step=[2])", "leaves \"x\" float32[3]"},
      {"concat(axis=0)", "concat needs its input"},
      {"concat(%x, %w; axis=1)", "differ outside axis 1"},
      {"pad(%v; pads=[-2,-2])", "crop more than"},
      {"pad(%v; pads=[1])", "needs 2 values"},
      {"pad(%v; pads=[1,1], mode=mirror)", "must be one of: constant, edge, reflect"},
      {"gather(%v, %v)", "must hold integers"},
      {"reduce_sum(%x; axes=[1,-3])", "names an axis twice"},
      {"softmax(%v; axis=1)", "names axis 1, but \"x\" float32[3] has 1 axes"},
      {"softmax(%v; axis=n)", "must be a known number"},
      {"layer_norm(%x, %v)", "\"gamma\" float32[3] does not broadcast"},
      {"matmul(%v, %v)", "needs at least 2 axes"},
      {"matmul(%x, %w)", "the columns of \"a\""},
      {"conv(%x, %w)", "the weight has 2 input channels, but \"x\" float32[1,4,5,5] has 4"},
      {"conv(%x, %w; groups=2, strides=[0,1])", "must be numbers above 0"},
      {"max_pool(%x; pool_size=[6,1])", "a window of 6 does not fit axis 2"},
      {"max_pool(%x; pool_size=[2,2], layout=NHWD)", "an order of the letters NCHW"},
      {"fused(%v) graph(%a: int8[3]) { return y = %a }", "the region of fused takes int8[3]"},
  };
  for (const auto& [call, error] : cases) {
    const std::string text =
        "graph(%v: float32[3], %i: int64[3], %x: float32[1,4,5,5], %w: float32[6,2,3,3], "
        "%s: bool[n]) { %y = " +
        call + " return }";
    EXPECT_THAT(ErrorOf([&] { Parse(text); }), HasSubstr(error)) << call;
  }
}

TEST(Operators, FollowAChangeOfLayout) {
  std::mt19937 random(3);
  Tensor x(DType::kFloat64, {2, 3, 5, 4});
  for (double& value : x.AsMutable<double>()) value = random() % 64;
  for (const std::string call :
       {"add(%x, %x)", "slice(%x; begin=[1,0,4,1], shape=[1,3,2,2], step=[1,1,-2,1])",
        "concat(%x, %x; axis=1)", "pad(%x; pads=[0,1,2,-1,1,0,0,3], mode=reflect)",
        "reduce_max(%x; axes=[1,-1])", "arg_min(%x; axis=2)", "softmax(%x)",
        "layer_norm(%x; axes=[1,2])", "max_pool(%x; pool_size=[3,2], strides=[2,1])",
        "avg_pool(%x; pool_size=[2,3], padding=[1,0,0,2])",
        "window_sum(%x; axis=1, before=1, after=0)",
        "spread(%x; begin=[0,4,-1,1], shape=[2,5,9,3], step=[1,-2,2,1])"}) {
    for (const Permutation& order : {Permutation{0, 2, 3, 1}, Permutation{3, 0, 2, 1}}) {
      Graph graph = Parse("graph(%x: float64[2,3,5,4]) { %y = " + call + " return y = %y }");
      const Node& node = graph.outputs()[0].value.node();
      Attrs attrs = node.op->layout(Call(node), order).value();
      attrs.insert(node.attrs.begin(), node.attrs.end());
      const Values inputs(node.inputs.size(), Transpose(node.inputs[0], order));
      graph.AddOutput("z", Transpose(graph.Add(node.op->name, inputs, attrs), Inverse(order)));
      const std::vector<Tensor> outputs = Interpret(graph, {x});
      ASSERT_EQ(outputs[1].dims(), outputs[0].dims()) << call;
      EXPECT_THAT(ValuesOf(outputs[1]),
                  testing::Pointwise(testing::DoubleNear(1e-12), ValuesOf(outputs[0])))
          << call;
    }
  }
}

}  // namespace
}  // namespace ferry
