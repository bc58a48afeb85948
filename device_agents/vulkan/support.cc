#include "device_agents/vulkan/support.h"

#include <algorithm>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "common/status.h"
#include "device_agents/runtime/blocks.h"
#include "device_agents/vulkan/shader_abi.h"
#include "device_agents/vulkan/spirv.h"

namespace ferry::vulkan {
namespace {

// In the 16 KiB that every device allows a uniform buffer.
constexpr int64_t kMaxScalars = 4096;

[[noreturn]] void Invalid(const Program::Launch& launch, const std::string& how) {
  InvalidManifest(launch.Where() + how);
}

[[noreturn]] void TooLarge(const Program::Launch& launch, const std::string& what) {
  Unsupported("%s%s; compile for these sizes with --dim, or use smaller tensors", launch.Where(),
              what);
}

void RequireAtMost(const Program::Launch& launch, int64_t count, int64_t limit, const char* of) {
  if (count <= limit) return;
  Invalid(launch,
          absl::StrFormat("a kernel has %d %s, but the device allows %d", count, of, limit));
}

void RequireShader(const Adapter& adapter, const Program::Launch& launch,
                   const Program::Kernel& kernel, std::string_view code) {
  const std::optional<ShaderNeeds> needs =
      kernel.code_offset % sizeof(uint32_t) == 0
          ? ReadShaderNeeds(code.substr(kernel.code_offset, kernel.code_bytes))
          : std::nullopt;
  if (!needs) {
    Invalid(launch, absl::StrFormat("kernel \"%s\" is not a SPIR-V 1.3 shader", kernel.name));
  }
  const proto::GpuLimits& limits = adapter.gpu.limits();
  RequireAtMost(launch, needs->workgroup_size, limits.workgroup_size(), "invocations a workgroup");
  RequireAtMost(launch, needs->shared_bytes, limits.shared_bytes(), "bytes of shared memory");
  RequireAtMost(launch, StorageBindings(launch), limits.bindings(), "storage buffers");
  if (needs->bindings > StorageBindings(launch) + 1) {
    Invalid(launch, "a kernel has more bindings than its launch has buffers");
  }
  if (needs->float64 && !HasFloat64(adapter.gpu)) {
    Invalid(launch, "a kernel uses float64, which the device lacks");
  }
  if (needs->other_capability) {
    Invalid(launch, absl::StrFormat("a kernel uses the SPIR-V capability %d, which is not enabled",
                                    *needs->other_capability));
  }
}

void RequireBuffer(const Adapter& adapter, const Program::Launch& launch, int64_t bytes) {
  if (bytes > kMaxBufferBytes) {
    TooLarge(launch, absl::StrFormat(
                         "a tensor has %d bytes, but on Vulkan each must be under 2 GiB", bytes));
  }
  if (AlignBytes(bytes, kGpuAlignment) > adapter.max_allocation_bytes) {
    TooLarge(launch, absl::StrFormat("a tensor has %d bytes, but the device allocates at most %d",
                                     bytes, adapter.max_allocation_bytes));
  }
}

void RequireBinding(const Adapter& adapter, const Program::Launch& launch, size_t argument,
                    int64_t bytes) {
  const int64_t limit = adapter.gpu.limits().binding_bytes();
  if (const std::optional<Program::Window>& window = launch.windows[argument]) {
    const auto padded =
        static_cast<uint64_t>(AlignBytes(std::max<int64_t>(bytes, 1), kBindingGrain));
    if (window->offset >= padded || window->bytes > padded - window->offset) {
      Invalid(launch, absl::StrFormat("a window of %d bytes at offset %d is not inside its buffer, "
                                      "of %d bytes",
                                      window->bytes, window->offset, bytes));
    }
    RequireAtMost(launch, static_cast<int64_t>(window->bytes), limit, "bytes in a window");
  } else if (bytes > limit) {
    TooLarge(launch,
             absl::StrFormat("a tensor has %d bytes, but a kernel can reach only %d on this "
                             "device",
                             bytes, limit));
  }
}

void RequireInt32(const Program::Launch& launch, int64_t value, const char* what) {
  if (std::in_range<int32_t>(value)) return;
  TooLarge(launch,
           absl::StrFormat("%s comes to %d, but Vulkan kernels count in 32 bits", what, value));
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

bool HasFloat64(const proto::GpuDescription& gpu) {
  return std::ranges::count(gpu.features(), kFloat64) > 0;
}

uint32_t StorageBindings(const Program::Launch& launch) {
  return launch.buffers.size() + (launch.errors.empty() ? 0 : 1);
}

Binding BindingOf(const Program::Launch& launch, size_t argument, int64_t buffer_bytes) {
  const std::optional<Program::Window>& window = launch.windows[argument];
  const int64_t bytes = window ? static_cast<int64_t>(window->bytes) : buffer_bytes;
  return {window ? static_cast<int64_t>(window->offset) : 0,
          AlignBytes(std::max<int64_t>(bytes, 1), kBindingGrain)};
}

void RequireSupported(const Adapter& adapter, const Program& program, std::string_view code) {
  RequireWriters(program);
  std::vector<std::optional<uint32_t>> bindings(program.kernels.size());
  for (const Program::Launch& launch : program.launches) {
    if (!bindings[launch.kernel]) {
      RequireShader(adapter, launch, program.kernels[launch.kernel], code);
      bindings[launch.kernel] = StorageBindings(launch);
    } else if (bindings[launch.kernel] != StorageBindings(launch)) {
      Invalid(launch, "two launches of one kernel differ in their counts of buffers");
    }
    RequireAtMost(launch, std::ssize(launch.scalars), kMaxScalars, "scalars");
    for (size_t i = 0; i < launch.buffers.size(); ++i) {
      const auto bytes = program.sizes[program.buffers[launch.buffers[i]].bytes].constant();
      if (!bytes) continue;
      RequireBuffer(adapter, launch, *bytes);
      RequireBinding(adapter, launch, i, *bytes);
    }
  }
}

void RequireSupported(const Adapter& adapter, const Program& program, const Plan& plan) {
  for (size_t step = 0; step < program.launches.size(); ++step) {
    const Program::Launch& launch = program.launches[step];
    const Plan::Launch& sizes = plan.launches[step];
    for (const uint32_t buffer : launch.buffers) {
      RequireBuffer(adapter, launch, plan.buffer_bytes[buffer]);
    }
    if (sizes.tasks == 0) continue;
    for (size_t i = 0; i < launch.buffers.size(); ++i) {
      RequireBinding(adapter, launch, i, plan.buffer_bytes[launch.buffers[i]]);
    }
    RequireInt32(launch, sizes.tasks, "the count of tasks");
    for (const int64_t scalar : sizes.scalars) RequireInt32(launch, scalar, "a size");
  }
}

}  // namespace ferry::vulkan
