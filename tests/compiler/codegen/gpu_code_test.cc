// What the OpenCL C and the PTX look like. tests/backends/ checks what they compute.

#include <gmock/gmock.h>

#include "common/file.h"
#include "common/temporary_folder.h"
#include "proto/device.pb.h"
#include "tests/backends/differential.h"
#include "tests/common/errors.h"
#include "tests/compiler/codegen/code_checks.h"
#include "tests/compiler/testing.h"

namespace ferry {
namespace {

using absl::StatusCode;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

constexpr std::string_view kDense = R"(ferry 1 graph(%x: float32[2048,512], %w: float32[512,2048]) {
    %1 = matmul(%x, %w) %2 = gelu(%1) return y = %2 })";
// More kernels than go into one of LLVM's files.
constexpr std::string_view kMixed = R"(ferry 1 graph(%x: float16[n,256], %i: int64[3]) {
    %1 = softmax(%x) %2 = gather(%1, %i) %3 = negative(%2) %4 = arg_max(%x; axis=0)
    %5 = cast(%x; dtype=int8) %6 = floor(%x) %7 = abs(%x) %8 = maximum(%x, %7)
    return a = %3, b = %4, c = %5, d = %6, e = %8 })";

Target Named(std::string_view name) { return OrThrow(ParseTarget(name)); }

std::string CodeOf(std::string_view text, std::string_view target) {
  const Module module = OrThrow(CompileText(text, Named(target)));
  return std::string(module.blobs[module.manifest.variants(0).code_blob()].view());
}

class GpuCode : public testing::TestWithParam<std::string> {};
INSTANTIATE_TEST_SUITE_P(, GpuCode, testing::Values("opencl", "cuda"),
                         [](const auto& info) { return info.param; });

TEST_P(GpuCode, IsTheSameEachTime) {
  EXPECT_EQ(CodeOf(kMixed, GetParam()), CodeOf(kMixed, GetParam()));
}

TEST_P(GpuCode, HoldsNoneOfTheUsersNames) {
  const std::string text = R"(ferry 1 graph(%secret_x: float32[secret_n], %i: int64[3]) {
      %secret_y = gather(%secret_x, %i) from("secret */ node") return secret_z = %secret_y })";
  EXPECT_THAT(CodeOf(text, GetParam()), AllOf(HasSubstr("k0_gather"), Not(HasSubstr("secret"))));
}

TEST_P(GpuCode, IsDumpedForEachKernel) {
  const TemporaryFolder folder;
  const Module module = OrThrow(Compile(
      {Bytes::CopyOf(kMixed)}, {.targets = {Named(GetParam())}, .dump_directory = folder.path()}));
  const bool cuda = GetParam() == "cuda";
  for (const proto::Kernel& kernel : module.manifest.variants(0).kernels()) {
    const Bytes file = OrThrow(MapFile(folder / (kernel.name() + (cuda ? ".ptx" : ".cl"))));
    const std::string threads = (cuda ? ".reqntid " : "reqd_work_group_size(") +
                                std::to_string(kernel.threads()) + ", 1, 1";
    EXPECT_THAT(std::string(file.view()), AllOf(HasSubstr(kernel.name()), HasSubstr(threads)));
  }
}

TEST_P(GpuCode, RefusesByNameATensorThatItsIndicesCannotReach) {
  const auto text = [](const std::string& size) {
    return "ferry 1 graph(%x: float32[" + size + "]) { %1 = abs(%x) from(\"big\") return y = %1 }";
  };
  const Target target = Named(GetParam());
  const int64_t most = target.gpu->binding_bytes / 4;
  EXPECT_TRUE(CompileText(text(std::to_string(most)), target).ok());
  ExpectError(CompileText(text(std::to_string(most + 1)), target), StatusCode::kInvalidArgument,
              {"node \"big\"", "larger than", "CPU"});
  const Module module = OrThrow(CompileText(text("n"), target));
  ASSERT_EQ(module.manifest.variants(0).checks_size(), 1);
  EXPECT_EQ(module.manifest.variants(0).checks(0).left(), "4*n");
}

TEST(OpenCl, MovesWholeVectorsAndEnablesDoublesOnlyForThoseWhoUseThem) {
  EXPECT_THAT(CodeOf(kDense, "opencl"),
              AllOf(HasSubstr("(global const float4*)"), HasSubstr("(local float4*)"),
                    Not(HasSubstr("fp64")), Not(HasSubstr("double"))));
}

TEST(OpenCl, RefusesFloat64ByNameWhereThereMayBeNone) {
  ExpectError(
      CompileText("ferry 1 graph(%x: float64[3]) { %1 = abs(%x) from(\"a\") return y = %1 }",
                  Named("opencl")),
      StatusCode::kUnimplemented, {"node \"a\"", "no float64"});
}

TEST(Ptx, PutsTheNewestTargetFirst) {
  const Module module =
      OrThrow(Compile({Bytes::CopyOf("ferry 1 graph(%x: int8[3]) { %1 = abs(%x) return y = %1 }")},
                      {.targets = {Named("cuda"), Named("cuda:sm_90"), Named("cuda:sm_87")}}));
  std::vector<std::string> needs;
  for (const proto::Variant& variant : module.manifest.variants()) {
    for (const std::string& feature : variant.requirements().features()) needs.push_back(feature);
  }
  EXPECT_THAT(needs, ElementsAre("sm_90", "sm_87", "sm_53"));
}

TEST(Ptx, IsForTheNewestLevelThatADeviceHas) {
  proto::DeviceInfo device;
  device.set_kind("cuda");
  ExpectError(TargetFor(device), StatusCode::kUnimplemented, {"sm_53"});
  for (const char* feature : {"sm_53", "sm_62", "sm_60", "sm_990"}) {
    device.mutable_gpu()->add_features(feature);
  }
  EXPECT_EQ(OrThrow(TargetFor(device)).name, "cuda:sm_62");
  ExpectError(ParseTarget("cuda:sm_35"), StatusCode::kInvalidArgument, {"sm_35", "cuda:sm_87"});
}

TEST(Ptx, ContractionsMoveWholeVectors) {
  const std::string code = CodeOf(kDense, "cuda:sm_87");
  EXPECT_THAT(code, AllOf(HasSubstr(".version 7.4"), HasSubstr("ld.global.nc.v4.f32"),
                          HasSubstr("ld.shared.v4.f32"), HasSubstr("st.global.v4.f32"),
                          Not(HasSubstr("ld.shared.f32")), Not(HasSubstr(".local"))));
}

TEST(Ptx, ContractionsFetchTheNextStageBeforeTheyMultiply) {
  const std::string code = CodeOf(kDense, "cuda:sm_87");
  const size_t barrier = code.find("bar.sync");
  EXPECT_EQ(code.rfind("bar.sync"), barrier);
  EXPECT_LT(code.find("ld.global.nc.v4.f32", barrier), code.find("fma.rn.f32", barrier));
}

TEST(Ptx, AWarpReducesARowWithNoSharedMemory) {
  EXPECT_THAT(
      CodeOf("ferry 1 graph(%x: float16[9000,256]) { %1 = softmax(%x) return y = %1 }", "cuda"),
      AllOf(HasSubstr("shfl.sync.bfly"), HasSubstr("cvt.f32.f16"), Not(HasSubstr(".shared")),
            Not(HasSubstr("bar.sync"))));
}

// CompileText() assembles.
TEST(Ptx, AssemblesAtEveryLevel) {
  if (!HasPtxas()) GTEST_SKIP() << "ptxas is not installed, so no test assembles any PTX";
  for (const int level : {53, 60, 61, 62, 70, 72, 75, 80, 86, 87, 89, 90}) {
    SCOPED_TRACE(level);
    const Target target = Named("cuda:sm_" + std::to_string(level));
    OrThrow(CompileText(kMixed, target));
    if (level == 53 || level >= 87) OrThrow(CompileText(kDense, target));
  }
}

}  // namespace
}  // namespace ferry
