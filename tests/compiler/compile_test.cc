#include "compiler/compile.h"

#include <gmock/gmock.h>

#include <fstream>

#include "common/temporary_folder.h"
#include "tests/backends/differential.h"
#include "tests/common/errors.h"
#include "tests/compiler/testing.h"

namespace ferry {
namespace {

using absl::StatusCode;
using testing::HasSubstr;
using testing::Not;

constexpr std::string_view kDense = R"(ferry 1 graph(%x: float32[n,256], %w: float32[16,256,64]) {
    %1 = matmul(%x, %w) %2 = gelu(%1) return y = %2 })";

Target Named(std::string_view name) { return OrThrow(ParseTarget(name)); }

TEST(Compile, GivesTheSameBytesEachTime) {
  const Module first = OrThrow(CompileText(kDense, Named("host")));
  const Module second = OrThrow(CompileText(kDense, Named("host")));
  EXPECT_EQ(first.manifest.SerializeAsString(), second.manifest.SerializeAsString());
}

TEST(Compile, StoresEqualKernelsOnce) {
  const Module module = OrThrow(CompileText(R"(ferry 1 graph(%x: float32[n,9]) {
      %1 = softmax(%x) %2 = softmax(%1) %3 = softmax(%2) return y = %3 })",
                                            Named("host")));
  EXPECT_EQ(module.manifest.variants(0).program_size(), 3);
  EXPECT_EQ(module.manifest.variants(0).kernels_size(), 1);
}

TEST(Compile, PutsTheBestTargetFirst) {
  const Module module =
      OrThrow(Compile({Bytes::CopyOf(kDense)},
                      {.targets = {Named("x86-64-v2"), Named("x86-64-v4"), Named("x86-64-v2")}}));
  ASSERT_EQ(module.manifest.variants_size(), 2);
  EXPECT_EQ(module.manifest.variants(0).target(), "x86-64-v4");
  EXPECT_THAT(module.manifest.variants(0).requirements().features(), testing::Contains("avx512f"));
}

TEST(Compile, RefusesUnknownDimensions) {
  ExpectError(Compile({Bytes::CopyOf(kDense)}, {.targets = {Named("host")}, .dims = {{"m", 1}}}),
              StatusCode::kInvalidArgument, {"\"m\"", "it has: n"});
}

TEST(Compile, TestsWhatItAssumedBeforeEachRun) {
  const Module module = OrThrow(CompileText(R"(ferry 1 graph(%a: int8[n], %b: int8[m]) {
      %1 = add(%a, %b) return y = %1 })",
                                            Named("host")));
  std::mt19937 random(1);
  const Tensor three = RandomTensor(DType::kInt8, {3}, random);
  EXPECT_TRUE(RunModule(module, {three, three}).ok());
  ExpectError(RunModule(module, {three, RandomTensor(DType::kInt8, {4}, random)}),
              StatusCode::kInvalidArgument, {"do not broadcast"});
}

// The basic block of an assembly listing that has the most multiply-adds.
std::string HottestBlock(std::istream& listing, const std::string& multiply_add) {
  std::string hottest;
  std::string block;
  int most = 0;
  int count = 0;
  for (std::string line; std::getline(listing, line);) {
    block += line + "\n";
    count += testing::Value(line, testing::ContainsRegex(multiply_add)) ? 1 : 0;
    const bool branches = line.find(".LBB") != std::string::npos;
    if (!branches) continue;
    if (count > most) hottest = block;
    most = std::max(most, std::exchange(count, 0));
    block.clear();
  }
  return hottest;
}

// This needs no processor that can run the code.
TEST(Compile, InnerLoopsUseFullVectorsAndNeverSpill) {
  struct Case {
    const char *target, *multiply_add, *operand, *stack;
  };
  for (const auto& [target, multiply_add, operand, stack] : {
           Case{"x86-64-v3", "vfmadd", "%ymm", "(%rsp)"},
           Case{"x86-64-v4", "vfmadd", "%zmm", "(%rsp)"},
           Case{"rpi4", "fmla.*]", ".s[3]", "[sp"},
           Case{"armv7", "vmla.f32.*]", "[1]", "[sp"},
           Case{"riscv64", "fmadd.s", "flw", "(sp)"},
       }) {
    const TemporaryFolder folder;
    const Module module = OrThrow(Compile(
        {Bytes::CopyOf(kDense)}, {.targets = {Named(target)}, .dump_directory = folder.path()}));
    const std::string kernel = module.manifest.variants(0).kernels().rbegin()->name();
    std::ifstream listing(std::filesystem::path(folder.path()) / (kernel + ".s"));
    const std::string loop = HottestBlock(listing, multiply_add);
    EXPECT_THAT(loop, HasSubstr(operand)) << target;
    EXPECT_THAT(loop, Not(HasSubstr(stack))) << target;
  }
}

}  // namespace
}  // namespace ferry
