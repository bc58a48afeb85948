// Products of bytes, of bits, by few-bit weights and by sparse ones, against the interpreter. It
// sees the graphs as they are written. Scales are powers of two, so its floats are exact.

#include <gmock/gmock.h>

#include "common/status.h"
#include "compiler/graph/interpreter.h"
#include "tests/backends/backend.h"
#include "tests/backends/weights.h"

namespace ferry {
namespace {

using testing::Contains;
using testing::HasSubstr;

// By the first letter of its name: `s` is for scales, `n` for nibbles, and `p` for weights of which
// nine in ten runs of `run` are pruned. Other integers have their whole range.
Tensor Draw(const std::string& name, DType dtype, const Dims& dims, std::mt19937& random, int run) {
  Tensor tensor = RandomTensor(dtype, dims, random);
  bool is_kept = true;
  for (int64_t i = 0; i < tensor.elements(); ++i) {
    if (i % run == 0) is_kept = random() % 10 == 0;
    if (name[0] == 's') {
      tensor.SetDouble(i, 1.0 / (16 << random() % 3));
    } else if (IsInteger(dtype)) {
      tensor.SetInt(i, name[0] == 'n' ? random() % 16 : random());
    } else if (name[0] == 'p' && !is_kept) {
      tensor.SetDouble(i, 0);
    }
  }
  return tensor;
}

// With the other instructions that the device has.
std::vector<Target> WithOtherDots(std::vector<Target> targets) {
  Target own = targets[0];
  if (own.integer_dot == IntegerDot::kMatrices) {
    targets.emplace_back(own).integer_dot = IntegerDot::kSignedBytes;
  } else if (own.architecture == "x86-64") {
    targets.back().integer_dot = IntegerDot::kWidening;
    if (own.integer_dot != IntegerDot::kUnsignedBytes || own.vector_bytes != 64) return targets;
    targets.push_back(OrThrow(ParseTarget("x86-64-v4")));
    // As AVX-VNNI's.
    own.vector_bytes = 32;
    own.vector_registers = 16;
    targets.push_back(own);
  }
  return targets;
}

struct Case {
  // Inputs whose names start with `x` are given to each run, and the others are constants.
  std::string text;
  // Part of the name of a kernel that the first target must have.
  std::string kernel;
  std::vector<SymbolValues> sizes = {{}};
  int run = 1;
  bool is_exact = true;
};

void ExpectRightOnEach(const Case& test, const std::vector<Target>& targets) {
  SCOPED_TRACE(test.text);
  const Graph written = Parse(test.text);
  std::mt19937 random(1);
  std::map<std::string, Tensor> constants;
  for (const auto& [name, value] : written.inputs()) {
    if (name[0] != 'x')
      constants[name] = Draw(name, value.dtype(), *ConstantDims(value.shape()), random, test.run);
  }
  const Graph graph = Specialize(written, {}, constants);
  for (const Target& target : targets) {
    SCOPED_TRACE(absl::StrFormat("%s, dot %d", target.name, static_cast<int>(target.integer_dot)));
    const Module module = OrThrow(CompileText(ToString(graph), target));
    if (&target == targets.data()) {
      EXPECT_THAT(KernelNames(module), Contains(HasSubstr(test.kernel)));
    }
    for (const SymbolValues& sizes : test.sizes) {
      std::vector<Tensor> inputs;
      for (const auto& [name, value] : graph.inputs()) {
        Dims dims;
        for (const Size& size : value.shape()) dims.push_back(size.Evaluate(sizes));
        inputs.push_back(Draw(name.substr(1) + " ", value.dtype(), dims, random, 1));
      }
      if (!test.is_exact) {
        ExpectMatchesInterpreter(graph, module, inputs);
        continue;
      }
      const Tensor got = OrThrow(RunModule(module, inputs)).at(0);
      const Tensor want = Interpret(graph, inputs).at(0);
      ASSERT_EQ(got.dims(), want.dims());
      for (int64_t i = 0; i < want.elements(); ++i)
        ASSERT_EQ(got.DoubleAt(i), want.DoubleAt(i)) << i;
    }
  }
}

class Integers : public Backend {
 protected:
  void Expect(const Case& test) {
    std::vector<Target> all = WithOtherDots(targets());
    // With samples, the device's own and each of the others in its turn.
    if (samples() && all.size() > 1) all = {all[0], all[1 + (turn_++ % (all.size() - 1))]};
    if (samples() && all[0].gpu) all.resize(1);
    ExpectRightOnEach(test, all);
  }

 private:
  size_t turn_ = 0;
};

// A format follows each.
constexpr char kMatmul[] = "packed_matmul_";
constexpr char kConv[] = "packed_conv_";

TEST_P(Integers, MultipliesBytesOfEitherSignWithAnyZeroPoints) {
  for (const auto& [left, right] : {std::pair("uint8", "int8"), {"int8", "uint8"}}) {
    Expect({absl::StrFormat(
                R"(graph(%%x: %1$s[m,71], %%xz: %1$s[m,1], %%w: %2$s[71,83], %%z: %2$s[83]) {
        %%1 = cast(%%xz; dtype="int32") %%2 = cast(%%z; dtype="int32") %%3 = centre(%%x, %%1)
        %%4 = centre(%%w, %%2) %%5 = matmul(%%3, %%4) return y = %%5 })",
                left, right),
            kMatmul,
            {{{"m", 19}}, {{"m", 2}}}});
  }
  Expect(
      {R"(graph(%x: uint8[2,7,k], %xw: uint8[2,5,k]) { %1 = batch_matmul(%x, %xw) return y = %1 })",
       kMatmul,
       {{{"k", 37}}, {{"k", 3}}, {{"k", 0}}}});
  Expect({R"(graph(%x: int8[9,2052], %w: int8[18,2052]) { %1 = dense(%x, %w) return y = %1 })",
          kMatmul});
}

std::string QuantisedConv(const std::string& x, const std::string& weights, int outputs,
                          const std::string& attributes) {
  return absl::StrFormat(
      R"(graph(%%x: %s, %%s: float32[], %%z: %s[], %%w: %s, %%sw: float32[%d,1,1,1],
                                  %%zw: %s[%d,1,1,1]) {
      %%1 = dequantize(%%x, %%s, %%z) %%2 = dequantize(%%w, %%sw, %%zw) %%3 = conv(%%1, %%2; %s)
      return y = %%3 })",
      x, x.substr(0, x.find('[')), weights, outputs, weights.substr(0, weights.find('[')), outputs,
      attributes);
}

TEST_P(Integers, PadsAConvolutionWithItsZeroPoint) {
  Expect({QuantisedConv("uint8[1,3,h,9]", "int8[21,3,3,3]", 21, "padding=[1,2,1,0], strides=[2,1]"),
          kConv,
          {{{"h", 8}}, {{"h", 1}}}});
  Expect({QuantisedConv("int8[2,20,5,6]", "uint8[6,10,3,2]", 6,
                        "padding=[1,1,1,1], groups=2, dilation=[1,2]"),
          kConv});
  Expect({QuantisedConv("uint8[1,19,6,7]", "uint8[19,1,3,3]", 19, "padding=[1,1,1,1], groups=19"),
          "depthwise_conv"});
}

TEST_P(Integers, StaysInBytesFromLayerToLayer) {
  for (const char* bytes : {"uint8", "int8"}) {
    Expect(
        {absl::StrFormat(
             R"(graph(%%x: float32[1,8,6,5], %%s: float32[], %%z: %1$s[], %%z2: %1$s[], %%w1: int8[24,8,1,1],
                    %%w2: int8[24,1,3,3], %%w3: int8[8,24,1,1], %%nw: int8[], %%sw: float32[], %%b: int8[24,1,1]) {
        %%q = quantize(%%x, %%s, %%z) %%d = dequantize(%%q, %%s, %%z) %%sv = multiply(%%sw, %%s)
        %%1 = dequantize(%%w1, %%sv, %%nw) %%2 = conv(%%d, %%1) %%sb = multiply(%%s, %%sv)
        %%b1 = cast(%%b; dtype="int32") %%b0 = subtract(%%b1, %%b1) %%b2 = dequantize(%%b1, %%sb, %%b0)
        %%3 = add(%%2, %%b2) %%4 = relu(%%3) %%5 = quantize(%%4, %%s, %%z2) %%6 = dequantize(%%5, %%s, %%z2)
        %%7 = dequantize(%%w2, %%sv, %%nw) %%8 = conv(%%6, %%7; groups=24, padding=[1,1,1,1])
        %%9 = quantize(%%8, %%s, %%z) %%10 = dequantize(%%9, %%s, %%z)
        %%11 = dequantize(%%w3, %%sv, %%nw) %%12 = conv(%%10, %%11)
        %%13 = quantize(%%12, %%s, %%z2) %%14 = dequantize(%%13, %%s, %%z2) %%15 = add(%%14, %%d)
        %%16 = quantize(%%15, %%s, %%z) %%17 = dequantize(%%16, %%s, %%z) %%18 = concat(%%17, %%d; axis=1)
        %%19 = max_pool(%%18; pool_size=[2,2], padding=[1,0,0,1]) %%20 = pad(%%19; pads=[0,0,1,0,0,0,0,1])
        %%21 = quantize(%%20, %%s, %%z) return y = %%21 })",
             bytes),
         kConv});
  }
}

TEST_P(Integers, UnpacksFewBitWeightsInItsRegisters) {
  const auto by_blocks = [](const char* codes, int depth, int block, bool has_zeros) {
    const int blocks = (depth + block - 1) / block;
    return absl::StrFormat(
        R"(graph(%%x: float32[m,%1$d], %%%2$s[%1$d,37], %%s: float32[%3$d,37], %%nz: uint8[%4$s]) {
        %%z = cast(%%nz; dtype="float32") %%1 = dequantize_blocks(%%%5$c, %%s, %%z; axis=0, block=%6$d)
        %%2 = matmul(%%x, %%1) return y = %%2 })",
        depth, codes, blocks, has_zeros ? absl::StrFormat("%d,37", blocks) : "", codes[0], block);
  };
  for (const std::string& text :
       {by_blocks("n: uint8", 75, 16, true), by_blocks("n: uint8", 128, 32, false),
        by_blocks("w: int8", 45, 45, true)}) {
    Expect({text, "packed_matmul_codes", {{{"m", 1}}, {{"m", 13}}}, 1, /*is_exact=*/false});
  }
}

TEST_P(Integers, CountsBitsInTiles) {
  Expect(
      {R"(graph(%x: uint32[m,11], %w: uint32[37,11]) { %1 = binary_dense(%x, %w) return y = %1 })",
       "packed_matmul_xor",
       {{{"m", 13}}, {{"m", 1}}}});
  Expect({R"(graph(%x: uint8[1,40,5,6], %w: uint8[19,40,3,3]) {
      %1 = bitserial_conv2d(%x, %w; data_bits=2, weight_bits=1, unipolar=1, padding=[1,1,1,1]) return y = %1 })",
          "packed_conv_xor"});
  Expect({R"(graph(%x: uint8[7,300], %w: uint8[5,300]) {
      %1 = bitserial_dense(%x, %w; data_bits=2, weight_bits=2) return y = %1 })",
          "packed_matmul_and"});
}

INSTANTIATE_TEST_SUITE_P(, Integers, testing::Values("cpu", "vulkan", "opencl", "cuda"),
                         [](const auto& each) { return each.param; });

TEST(Sparse, FindsPrunedWeightsInBlocksOrAlone) {
  const std::vector<Target> targets = RunnableTargets("cpu");
  for (const int run : {16, 1}) {
    ExpectRightOnEach({R"(graph(%x: float32[2,m,650], %p: float32[650,496], %b: float32[496]) {
        %1 = matmul(%x, %p) %2 = add(%1, %b) %3 = relu(%2) return y = %3 })",
                       "sparse_block_product",
                       {{{"m", 35}}, {{"m", 1}}},
                       run,
                       /*is_exact=*/false},
                      targets);
  }
  ExpectRightOnEach(
      {R"(graph(%x: float32[1,700,5,9], %p: float32[500,700,1,1]) { %1 = conv(%x, %p) return y = %1 })",
       "sparse_block_product",
       {{}},
       1,
       /*is_exact=*/false},
      targets);
}

TEST(Sparse, LeavesWeightsDenseWhereThatIsFaster) {
  ExpectRightOnEach(
      {R"(graph(%x: float32[64,16], %p: float32[16,256]) { %1 = matmul(%x, %p) return y = %1 })",
       "packed_matmul",
       {{}},
       1,
       /*is_exact=*/false},
      {RunnableTargets("cpu")[0]});
}

}  // namespace
}  // namespace ferry
