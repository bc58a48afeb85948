#include "device_agents/vulkan/support.h"

#include <algorithm>
#include <optional>
#include <vector>

#include "common/status.h"
#include "device_agents/gpu/support.h"
#include "device_agents/vulkan/spirv.h"

namespace ferry::vulkan {
namespace {

// In the 16 KiB that every device allows a uniform buffer.
constexpr int64_t kMaxScalars = 4096;

void RequireShader(const Adapter& adapter, const Program::Launch& launch,
                   const Program::Kernel& kernel, std::string_view code) {
  const std::optional<ShaderNeeds> needs =
      kernel.code_offset % sizeof(uint32_t) == 0
          ? ReadShaderNeeds(code.substr(kernel.code_offset, kernel.code_bytes))
          : std::nullopt;
  if (!needs) {
    InvalidLaunch(launch, absl::StrFormat("kernel \"%s\" is not a SPIR-V 1.3 shader", kernel.name));
  }
  const proto::GpuLimits& limits = adapter.gpu.limits();
  RequireAtMost(launch, needs->workgroup_size, limits.workgroup_size(), "invocations a workgroup");
  RequireAtMost(launch, needs->shared_bytes, limits.shared_bytes(), "bytes of shared memory");
  if (needs->bindings > BindingCount(launch) + 1) {
    InvalidLaunch(launch, "a kernel has more bindings than its launch has buffers");
  }
  if (needs->float64 && !adapter.Has(kFloat64Feature)) {
    InvalidLaunch(launch, "a kernel uses float64, which the device lacks");
  }
  if (needs->int8_dot && !adapter.Has(kInt8DotFeature)) {
    InvalidLaunch(launch, "a kernel uses dot products of bytes, which the device lacks");
  }
  if (needs->other_capability) {
    InvalidLaunch(launch,
                  absl::StrFormat("a kernel uses the SPIR-V capability %d, which is not enabled",
                                  *needs->other_capability));
  }
}

// Barriers come from Launch.written, so a module that leaves it out would run with none.
void RequireWriters(const Program& program) {
  std::vector<bool> written(program.buffers.size());
  for (const Program::Launch& launch : program.launches) {
    for (size_t i = 0; i < launch.buffers.size(); ++i) {
      if (launch.writes[i]) written[launch.buffers[i]] = true;
    }
  }
  for (size_t i = 0; i < written.size(); ++i) {
    const Program::Buffer& buffer = program.buffers[i];
    if (buffer.kind != Program::Buffer::Kind::kOutput || !buffer.lifetime || written[i]) continue;
    InvalidManifest(absl::StrFormat("no step writes the output \"%s\"",
                                    program.signature.outputs()[buffer.index].name));
  }
}

}  // namespace

Binding BindingOf(const Program::Launch& launch, size_t argument, int64_t buffer_bytes) {
  const std::optional<Program::Window>& window = launch.windows[argument];
  const int64_t bytes = window ? static_cast<int64_t>(window->bytes) : buffer_bytes;
  return {window ? static_cast<int64_t>(window->offset) : 0,
          AlignBytes(std::max<int64_t>(bytes, 1), kBindingGrain)};
}

void RequireShaders(const Adapter& adapter, const Program& program, std::string_view code) {
  RequireWriters(program);
  std::vector<std::optional<uint32_t>> bindings(program.kernels.size());
  for (const Program::Launch& launch : program.launches) {
    if (!bindings[launch.kernel]) {
      RequireShader(adapter, launch, program.kernels[launch.kernel], code);
      bindings[launch.kernel] = BindingCount(launch);
    } else if (bindings[launch.kernel] != BindingCount(launch)) {
      InvalidLaunch(launch, "two launches of one kernel differ in their counts of buffers");
    }
    RequireAtMost(launch, std::ssize(launch.scalars), kMaxScalars, "scalars");
  }
}

}  // namespace ferry::vulkan
