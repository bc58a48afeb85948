// GPU drivers inside an agent's workers.

#include <filesystem>
#include <set>

#include "device_agents/runtime/selector.h"
#include "tests/device_agents/agent/agent_fixture.h"
#include "tests/device_agents/gpu/gpu_fixture.h"

namespace ferry::gpu_test {
namespace {

class GpuAgentTest : public AgentTest {
 protected:
  // Each test starts the agent, once it has set the environment.
  void SetUp() override {}

  std::unique_ptr<Executable> StartAndLoad(const std::string& kind, const ModuleBuilder& builder) {
    Start();
    const std::vector<proto::DeviceInfo> devices = OrThrow(server_->ListDevices()).devices;
    device_ = server_->Open(devices[OrThrow(SelectDevice(devices, kind))]);
    return Load(builder.Build());
  }
};

TEST_F(GpuAgentTest, AfterACudaKernelFaultsTheNextCallGetsANewWorker) {
  const ScopedVariable driver("LD_LIBRARY_PATH", FERRY_FAKE_CUDA_FOLDER);
  const auto executable = StartAndLoad("cuda", OneLaunch("cuda", "wild"));
  EXPECT_EQ(Outcome(*executable, {1, 0}), (Ints{0, 1}));
  const std::vector<pid_t> first = Workers();
  ExpectError(executable->Run(Feed({-1}), {}), absl::StatusCode::kAborted, {"ILLEGAL_ADDRESS"});
  EXPECT_EQ(Outcome(*executable, {1, 0}), (Ints{0, 1}));
  EXPECT_THAT(Workers(), testing::ElementsAre(testing::Ne(first.at(0))));
}

TEST_F(GpuAgentTest, OpenClNeedsNoHomeAndCompilesNothingDuringARun) {
  const TemporaryFolder pocl_cache;
  const ScopedVariable variables[] = {{"HOME", ""},
                                      {"XDG_CACHE_HOME", ""},
                                      {"FERRY_CACHE_DIR", ""},
                                      {"POCL_CACHE_DIR", pocl_cache.path()}};
  const auto compiled = [&] {
    std::set<std::string> files;
    for (const auto& file : std::filesystem::recursive_directory_iterator(pocl_cache.path())) {
      if (file.path().extension() == ".so") files.insert(file.path());
    }
    return files;
  };
  const auto executable = StartAndLoad("opencl", Chain("opencl", 2));
  const std::set<std::string> at_load = compiled();
  EXPECT_EQ(at_load.empty(), !device_->info().name().starts_with("pthread"));
  EXPECT_EQ(Outcome(*executable, Ramp(65)), Ramp(65, 200));
  EXPECT_EQ(compiled(), at_load);
}

}  // namespace
}  // namespace ferry::gpu_test
