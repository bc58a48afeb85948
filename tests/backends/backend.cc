#include "tests/backends/backend.h"

#include "compiler/graph/specialize.h"
#include "tests/compiler/testing.h"
#include "tests/device_agents/vulkan/validation.h"

namespace ferry {

void Backend::SetUp() {
  if (GetParam() == "vulkan") {
    FERRY_NEEDS_VULKAN();
  }
  targets_ = RunnableTargets(GetParam());
}

void Backend::ExpectRight(const std::string& text, const std::vector<SymbolValues>& sizes) const {
  const Graph graph = Parse(text);
  for (const Target& target : targets_) {
    ExpectMatchesInterpreter(graph, target, sizes);
    for (const SymbolValues& values : sizes) {
      if (!values.empty()) ExpectMatchesInterpreter(Specialize(graph, values), target);
    }
  }
}

void Backend::ExpectRightOn(const std::string& text, const std::vector<Tensor>& inputs) const {
  const Graph graph = Parse(text);
  for (const Target& target : targets_) {
    SCOPED_TRACE(target.name + "\n" + text);
    ExpectMatchesInterpreter(graph, OrThrow(CompileText(ToString(graph), target)), inputs);
  }
}

namespace {

std::string KindOf(const testing::TestParamInfo<std::string>& info) { return info.param; }

INSTANTIATE_TEST_SUITE_P(, Backend, testing::Values("cpu", "vulkan"), KindOf);
INSTANTIATE_TEST_SUITE_P(, GpuBackend, testing::Values("vulkan"), KindOf);

}  // namespace
}  // namespace ferry
