#include "tests/backends/backend.h"

#include <cstdlib>

#include "common/environment.h"
#include "common/temporary_folder.h"
#include "compiler/graph/specialize.h"
#include "tests/backends/board.h"
#include "tests/compiler/codegen/ptx/machine.h"
#include "tests/compiler/testing.h"
#include "tests/device_agents/cuda/fake_driver.h"
#include "tests/device_agents/vulkan/validation.h"

namespace ferry {

namespace {

// tests/on_gpu sets this: the machine's own drivers are used, with no layer and no stand-in.
bool OnGpu() { return !Environment("FERRY_TEST_ON_GPU").empty(); }

// What ferry builds is thrown away. What PoCL builds is kept, so that only changed kernels are
// built again by the next run.
void PrepareCaches() {
  static const TemporaryFolder kFolder;
  setenv("FERRY_CACHE_DIR", kFolder.path().c_str(), /*overwrite=*/0);
  if (!OnGpu()) setenv("POCL_CACHE_DIR", FERRY_POCL_CACHE, /*overwrite=*/0);
}

// Puts the interpreter of PTX behind the test double of CUDA's driver.
void InterpretPtx() {
  fake_cuda::LoadFakeDriver().run_kernel = [text = std::string(),
                                            kernels = std::map<std::string, ptx::Kernel>()](
                                               const fake_cuda::KernelLaunch& launch) mutable {
    if (launch.ptx != text) kernels = ptx::Parse(text = launch.ptx);
    ptx::Launch(kernels.at(std::string(launch.entry)), launch.blocks, launch.threads,
                launch.parameters, launch.memory);
  };
}

}  // namespace

void Backend::SetUp() {
  PrepareCaches();
  if (GetParam() == "vulkan" && !OnGpu()) {
    FERRY_NEEDS_VULKAN();
  }
  if (GetParam() == "cuda" && !OnGpu()) InterpretPtx();
  ASSERT_NE(FindDevice(GetParam()), nullptr) << "there is no " << GetParam() << " device";
  targets_ = RunnableTargets(GetParam());
}

bool Backend::samples() const {
  const bool slow = GetParam() == "opencl" || (GetParam() == "cpu" && FindBoard() != nullptr);
  return slow && Environment("FERRY_TEST_EVERYTHING").empty();
}

std::span<const Target> Backend::TargetsForCase() {
  const std::span<const Target> all = targets_;
  return samples() ? all.subspan(cases_++ % all.size(), 1) : all;
}

void Backend::ExpectRight(const std::string& text, const std::vector<SymbolValues>& sizes) {
  const Graph graph = Parse(text);
  for (const Target& target : TargetsForCase()) ExpectMatchesInterpreter(graph, target, sizes);
  for (const SymbolValues& values : sizes) {
    if (values.empty()) continue;
    for (const Target& target : TargetsForCase()) {
      ExpectMatchesInterpreter(Specialize(graph, values), target);
    }
  }
}

void Backend::ExpectRightOn(const std::string& text, const std::vector<Tensor>& inputs) {
  const Graph graph = Parse(text);
  for (const Target& target : TargetsForCase()) {
    SCOPED_TRACE(target.name + "\n" + text);
    ExpectMatchesInterpreter(graph, OrThrow(CompileText(ToString(graph), target)), inputs);
  }
}

namespace {

std::string KindOf(const testing::TestParamInfo<std::string>& info) { return info.param; }

INSTANTIATE_TEST_SUITE_P(, Backend, testing::Values("cpu", "vulkan", "opencl", "cuda"), KindOf);
INSTANTIATE_TEST_SUITE_P(, GpuBackend, testing::Values("vulkan", "opencl", "cuda"), KindOf);
INSTANTIATE_TEST_SUITE_P(, VulkanBackend, testing::Values("vulkan"), KindOf);

}  // namespace
}  // namespace ferry
