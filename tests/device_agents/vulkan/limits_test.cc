// What a Vulkan device says of itself, and what it refuses.

#include <functional>

#include "tests/device_agents/vulkan/vulkan_fixture.h"

namespace ferry::gpu_test {
namespace {

using absl::StatusCode;
using testing::ElementsAre;
using testing::HasSubstr;

TEST_F(VulkanTest, ListsItsDevicesWithSoftwareLast) {
  const FoundDevices found = LocalDevices("vulkan", "bench3", {{"board", "pc"}});
  const proto::DeviceInfo& info = found.devices.at(0)->info();
  EXPECT_EQ(info.id(), "bench3/vulkan:0");
  EXPECT_EQ(info.kind(), "vulkan");
  EXPECT_EQ(info.target(), "vulkan");
  EXPECT_EQ(info.labels().at("board"), "pc");
  EXPECT_NE(info.gpu().driver(), "");
  EXPECT_EQ(OpenLocalDevice(info.id(), {})->info().name(), info.name());
  EXPECT_EQ(OpenLocalDevice("bench3/vulkan:99", {}), nullptr);
  EXPECT_TRUE(std::ranges::is_sorted(
      found.devices, {}, [](const auto& each) { return each->info().gpu().software(); }));
  for (const auto& device : found.devices) {
    const proto::GpuDescription& gpu = device->info().gpu();
    EXPECT_LT(gpu.limits().binding_bytes(), int64_t{1} << 31);
    EXPECT_TRUE(!gpu.driver().starts_with("llvmpipe") || gpu.software());
    EXPECT_FALSE(gpu.software() && gpu.fast_shared_memory());
  }
}

TEST_F(VulkanTest, LoopsRunAsLongAsTheDeviceSaysTheyCan) {
  const int64_t cap = adapter_.gpu.limits().loop_trips();
  const Ints trips = {cap == 0 ? 100'000 : static_cast<int32_t>(cap)};
  EXPECT_EQ(Outcome(*Load(OneLaunch(kKind, "count")), trips), trips);
}

TEST_F(VulkanTest, RunsFloat64IfItSaysItCan) {
  ModuleBuilder builder = OneLaunch(kKind, "double");
  builder.variant().mutable_requirements()->add_features("float64");
  if (adapter_.gpu.features().empty()) {
    return ExpectError(TryLoad(builder.Build()), StatusCode::kFailedPrecondition, {"float64"});
  }
  EXPECT_EQ(Outcome(*Load(builder), {1'000'000'001}), Ints{1'000'000'002});
}

TEST_F(VulkanTest, AnUnknownSettingOfTheLimitsGivesANoteAndNoDevice) {
  const ScopedVariable variable("FERRY_VULKAN_LIMITS", "flor");
  const FoundDevices found = LocalDevices("vulkan", "test", {});
  EXPECT_TRUE(found.devices.empty());
  EXPECT_THAT(found.notes, ElementsAre(HasSubstr("vulkan: FERRY_VULKAN_LIMITS is \"flor\"")));
}

TEST_F(VulkanFloorTest, ReportsOnlyWhatVulkanGuarantees) {
  const proto::GpuLimits& limits = adapter_.gpu.limits();
  EXPECT_EQ(limits.workgroup_size(), 128);
  EXPECT_EQ(limits.shared_bytes(), 16384);
  EXPECT_EQ(limits.bindings(), 4);
  EXPECT_EQ(limits.binding_bytes(), 134'217'728);
  EXPECT_TRUE(adapter_.gpu.features().empty());
  EXPECT_FALSE(adapter_.shares_memory);
}

TEST_F(VulkanFloorTest, RefusesShadersThatNeedMoreThanTheirModuleSays) {
  for (const auto& [kernel, phrase] : std::map<std::string, std::string>{
           {"wide", "256 invocations"}, {"roomy", "16400 bytes"}, {"double", "float64"}}) {
    ExpectError(TryLoad(OneLaunch(kKind, kernel).Build()), StatusCode::kInvalidArgument,
                {kernel, phrase});
  }
  ModuleBuilder builder(kKind);
  builder.Launch("gather", {kX, kY, builder.Temporary(), builder.Temporary()});
  ExpectError(TryLoad(builder.Build()), StatusCode::kInvalidArgument, {"5 storage buffers"});
}

TEST_F(VulkanFloorTest, RefusesSizesPastItsLimitsByNodeAndBeforeTakingMemory) {
  using Change = std::function<void(proto::Launch&, proto::Buffer&)>;
  const std::map<std::string, Change> cases = {
      {"134217732 bytes", [](auto&, auto& buffer) { buffer.set_bytes("4 + (n - 1)*134217728"); }},
      {"2 GiB", [](auto&, auto& buffer) { buffer.set_bytes("(n - 1)*2147483648"); }},
      {"tasks comes to 2147483648",
       [](auto& launch, auto&) { launch.set_tasks("1 + (n - 1)*2147483647"); }},
      {"-2147483649", [](auto& launch, auto&) { launch.add_scalars("(1 - n)*2147483649"); }}};
  for (const auto& [phrase, change] : cases) {
    ModuleBuilder builder(kKind);
    proto::Launch& launch = builder.Launch("add", {kX, kY, builder.Temporary()}, 0);
    change(launch, *builder.variant().mutable_buffers(2));
    const auto executable = Load(builder);
    spy_.calls.clear();
    ExpectError(executable->Run(Feed({1, 2}), {}), StatusCode::kUnimplemented,
                {"node \"add\"", phrase, "compile for these sizes with --dim"});
    EXPECT_TRUE(spy_.calls.empty());
    EXPECT_EQ(Outcome(*executable, {3}), Ints{3});
  }
}

TEST_F(VulkanFloorTest, AWindowReachesIntoABufferLargerThanABinding) {
  ModuleBuilder builder(kKind);
  const uint32_t large = builder.Temporary("134217728 + 256");
  const auto look_at_the_end = [](proto::Launch& launch, uint32_t argument) {
    proto::Window& window = *launch.add_windows();
    window.set_argument(argument);
    window.set_offset(134'217'728);
    window.set_bytes(256);
  };
  look_at_the_end(builder.Launch("increment", {kX, large}), 1);
  proto::Launch& second = builder.Launch("increment", {large, kY});
  ExpectError(TryLoad(builder.Build()), StatusCode::kUnimplemented, {"134217984 bytes"});
  look_at_the_end(second, 0);
  EXPECT_EQ(Outcome(*Load(builder), Ramp(64)), Ramp(64, 2));
}

TEST_F(VulkanTest, TestsTheChecksOfItsVariant) {
  ModuleBuilder builder = OneLaunch(kKind, "increment");
  proto::Check& check = *builder.variant().add_checks();
  check.set_left("n");
  check.set_relation(proto::Check::AT_MOST);
  check.set_right("2");
  check.set_reason("a loop is capped");
  const auto executable = Load(builder);
  EXPECT_EQ(Outcome(*executable, {1, 2}), (Ints{2, 3}));
  ExpectError(executable->Run(Feed({1, 2, 3}), {}), StatusCode::kInvalidArgument,
              {"a loop is capped", "n is 3"});
}

TEST_F(VulkanTest, RefusesAMalformedModuleBeforeTheDriverSeesIt) {
  const auto window = [](proto::Launch& launch, uint32_t argument, uint64_t offset,
                         uint64_t bytes) {
    proto::Window& added = *launch.add_windows();
    added.set_argument(argument);
    added.set_offset(offset);
    added.set_bytes(bytes);
  };
  using Change = std::function<void(proto::Kernel&, proto::Launch&)>;
  const std::vector<std::pair<std::string, Change>> cases = {
      {"not inside the code", [](auto& kernel, auto&) { kernel.set_code_offset(4); }},
      {"not inside the code", [](auto& kernel, auto&) { kernel.set_code_bytes(UINT64_MAX); }},
      {"not a SPIR-V", [](auto& kernel, auto&) { kernel.set_code_bytes(0); }},
      {"not a SPIR-V", [](auto& kernel, auto&) { kernel.set_code_bytes(24); }},
      {"not a SPIR-V", [](auto& kernel, auto&) { kernel.set_code_bytes(kernel.code_bytes() - 1); }},
      {"more bindings", [](auto&, auto& launch) { launch.mutable_buffers()->RemoveLast(); }},
      {"counts of buffers", [](auto&, auto& launch) { launch.add_errors("extra"); }},
      {"argument 3", [](auto&, auto& launch) { launch.add_written(3); }},
      {"writes an input", [](auto&, auto& launch) { launch.add_written(0); }},
      {"no step writes", [](auto&, auto& launch) { launch.clear_written(); }},
      {"argument 3", [&](auto&, auto& launch) { window(launch, 3, 0, 4); }},
      {"multiple of 256", [&](auto&, auto& launch) { window(launch, 2, 64, 4); }},
      {"not inside its buffer", [&](auto&, auto& launch) { window(launch, 2, 256, 148); }},
      {"not inside its buffer", [&](auto&, auto& launch) { window(launch, 2, 256, UINT64_MAX); }},
      {"two windows", [&](auto&, auto& launch) {
         window(launch, 2, 0, 4);
         window(launch, 2, 0, 4);
       }}};
  for (const auto& [phrase, change] : cases) {
    ModuleBuilder builder(kKind);
    proto::Launch& launch = builder.Launch("add", {kX, kY, builder.Constant(Ramp(100))});
    builder.Launch("add", {kX, builder.Temporary(), kY});
    change(*builder.variant().mutable_kernels(0), launch);
    ExpectError(TryLoad(builder.Build()), StatusCode::kInvalidArgument, {"invalid", phrase});
  }
  EXPECT_TRUE(spy_.calls.empty());
}

}  // namespace
}  // namespace ferry::gpu_test
