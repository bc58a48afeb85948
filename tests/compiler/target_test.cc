#include "compiler/target/target.h"

#include <gmock/gmock.h>

#include "common/cpu_models.h"
#include "compiler/graph/builder.h"
#include "device_agents/runtime/variant.h"
#include "tests/backends/differential.h"
#include "tests/common/errors.h"
#include "tests/compiler/testing.h"

namespace ferry {
namespace {

using absl::StatusCode;

Target Named(std::string_view name) { return OrThrow(ParseTarget(name)); }

Module CompileFor(const std::string& text, const std::vector<std::string>& names) {
  CompileOptions options;
  for (const std::string& name : names) options.targets.push_back(Named(name));
  return OrThrow(Compile({Bytes::CopyOf(text)}, options));
}

proto::DeviceInfo Board(const std::string& core, const std::vector<std::string>& features) {
  proto::DeviceInfo device;
  device.set_kind("cpu");
  device.mutable_cpu()->set_architecture("aarch64");
  device.mutable_cpu()->set_core(core);
  device.mutable_cpu()->mutable_features()->Add(features.begin(), features.end());
  device.set_target(BestTargetName(device.cpu()));
  return device;
}

constexpr const char* kRelu = "ferry 1 graph(%x: float32[n]) { %1 = relu(%x) return y = %1 }";

TEST(Target, ABoardStandsForItsFastestCore) {
  for (const auto& [board, core] : {std::pair("rpi3", "cortex-a53"),
                                    {"rpi4", "cortex-a72"},
                                    {"rpi5", "cortex-a76"},
                                    {"rk3588", "cortex-a76"},
                                    {"jetson-orin", "cortex-a78ae"},
                                    {"graviton3", "neoverse-v1"}}) {
    EXPECT_EQ(Named(board).name, std::string("aarch64:") + core);
  }
}

TEST(Target, AnUnknownNameListsTheNearestFirst) {
  for (const auto& [typed, meant] : {std::pair("rpi-5", "rpi5"),
                                     {"RPI4", "rpi4"},
                                     {"orin", "jetson-orin"},
                                     {"x86_64-v3", "x86-64-v3"},
                                     {"neoverse-n1", "aarch64:neoverse-n1"},
                                     {"aarch64:cortexa76", "aarch64:cortex-a76"}}) {
    ExpectError(ParseTarget(typed), StatusCode::kInvalidArgument,
                {typed, absl::StrFormat("the nearest are %s,", meant)});
  }
}

TEST(Target, LlvmKnowsEveryNamedCpu) {
  testing::internal::CaptureStderr();
  for (const CpuModel& model : CpuModels()) CompileFor(kRelu, {model.name});
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "");
}

TEST(Target, ACoreWithNoNameGetsWhatItHasAndNoMore) {
  EXPECT_THAT(
      OrThrow(TargetFor(Board("", {"neon", "fullfp16", "dotprod", "i8mm", "sve"}))).features,
      testing::UnorderedElementsAre("neon", "fullfp16", "dotprod"));
  ExpectError(TargetFor(Board("", {})), StatusCode::kUnimplemented, {"needs neon"});
}

TEST(Target, ADeviceTakesTheRichestVariantAndThenItsOwnCores) {
  const Module module = CompileFor(kRelu, {"aarch64", "rpi3", "x86-64-v4", "rpi5", "rpi4"});
  const auto chosen = [&](const proto::DeviceInfo& device) {
    return module.manifest.variants(OrThrow(ChooseVariant(module.manifest, device))).target();
  };
  EXPECT_EQ(chosen(Board("cortex-a53", {"neon"})), "aarch64:cortex-a53");
  EXPECT_EQ(chosen(Board("cortex-a72", {"neon"})), "aarch64:cortex-a72");
  EXPECT_EQ(chosen(Board("cortex-a73", {"neon"})), "aarch64");
  EXPECT_EQ(chosen(Board("", {"neon", "fullfp16", "dotprod"})), "aarch64:cortex-a76");
}

TEST(Target, WeightsThatTargetsShareAreStoredOnce) {
  // The first is packed for each target, and the others are not.
  std::mt19937 random(1);
  Graph graph;
  const auto weight = [&](const Dims& dims) {
    return graph.AddConstant(RandomTensor(DType::kFloat32, dims, random));
  };
  const Value x = graph.AddInput("x", {DType::kFloat32, {512, 8}});
  const Value product = graph.Add("matmul", {x, weight({8, 192})});
  graph.AddOutput("y", product * weight({512, 192}) + weight({192}));
  const auto weight_bytes = [&](const std::vector<std::string>& targets) {
    const Module module = CompileFor(ToString(graph), targets);
    std::vector<Bytes> blobs = module.blobs;
    for (const proto::Variant& variant : module.manifest.variants())
      blobs[variant.code_blob()] = {};
    size_t bytes = 0;
    for (const Bytes& blob : blobs) bytes += blob.size();
    return bytes;
  };
  const size_t once = weight_bytes({"rpi3"});
  EXPECT_EQ(weight_bytes({"rpi3", "rpi5", "graviton3"}), once);
  EXPECT_EQ(weight_bytes({"rpi3", "armv7"}), once + sizeof(float) * 8 * 192);
}

TEST(Target, On32BitsATensorPastTheAddressSpaceIsRefused) {
  for (const char* text : {
           "ferry 1 graph(%x: float32[1073741825]) { %1 = relu(%x) return y = %1 }",
           // This one is never stored.
           R"(ferry 1 graph(%a: int8[65536,1], %b: int8[65537]) {
                %1 = add(%a, %b) %2 = reduce_max(%1; axes=[1]) return y = %2 })",
       }) {
    EXPECT_TRUE(CompileText(text, Named("aarch64")).ok());
    ExpectError(CompileText(text, Named("armv7")), StatusCode::kInvalidArgument,
                {"32-bit address space", "armv7"});
  }
}

}  // namespace
}  // namespace ferry
