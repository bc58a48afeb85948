#include "device_agents/gpu/support.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/strings/ascii.h"
#include "common/status.h"
#include "device_agents/runtime/blocks.h"

namespace ferry {
namespace {

// The first errors are the ones that matter, and a status must fit in a message.
constexpr size_t kMaxLogBytes = 4096;

[[noreturn]] void TooLarge(const Program::Launch& launch, const std::string& what) {
  Unsupported("%s%s; compile for these sizes with --dim, or use smaller tensors", launch.Where(),
              what);
}

void RequireBuffer(const GpuAdapter& adapter, const Program::Launch& launch, int64_t bytes) {
  if (bytes > kMaxBufferBytes) {
    TooLarge(launch, absl::StrFormat("a tensor has %d bytes, but on a GPU each must be under 2 GiB",
                                     bytes));
  }
  if (AlignBytes(bytes, kGpuAlignment) > adapter.max_allocation_bytes) {
    TooLarge(launch, absl::StrFormat("a tensor has %d bytes, but the device allocates at most %d",
                                     bytes, adapter.max_allocation_bytes));
  }
}

void RequireBinding(const GpuAdapter& adapter, const Program::Launch& launch, size_t argument,
                    int64_t bytes) {
  const int64_t limit = adapter.gpu.limits().binding_bytes();
  if (const std::optional<Program::Window>& window = launch.windows[argument]) {
    const auto padded =
        static_cast<uint64_t>(AlignBytes(std::max<int64_t>(bytes, 1), kBindingGrain));
    if (window->offset >= padded || window->bytes > padded - window->offset) {
      InvalidLaunch(launch,
                    absl::StrFormat("a window of %d bytes at offset %d is not inside its buffer, "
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
           absl::StrFormat("%s comes to %d, but GPU kernels count in 32 bits", what, value));
}

}  // namespace

uint32_t BindingCount(const Program::Launch& launch) {
  return launch.buffers.size() + (launch.errors.empty() ? 0 : 1);
}

void RequireSupported(const GpuAdapter& adapter, const Program& program) {
  for (const Program::Launch& launch : program.launches) {
    RequireAtMost(launch, BindingCount(launch), adapter.gpu.limits().bindings(), "storage buffers");
    for (size_t i = 0; i < launch.buffers.size(); ++i) {
      const auto bytes = program.sizes[program.buffers[launch.buffers[i]].bytes].constant();
      if (!bytes) continue;
      RequireBuffer(adapter, launch, *bytes);
      RequireBinding(adapter, launch, i, *bytes);
    }
  }
}

void RequireSupported(const GpuAdapter& adapter, const Program& program, const Plan& plan) {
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

void RequirePlainLaunches(const GpuAdapter& adapter, const Program& program) {
  for (const Program::Launch& launch : program.launches) {
    const uint32_t threads = program.kernels[launch.kernel].threads;
    if (threads == 0) InvalidLaunch(launch, "a kernel has no threads");
    RequireAtMost(launch, threads, adapter.gpu.limits().workgroup_size(), "threads a workgroup");
    if (std::ranges::any_of(launch.windows, &std::optional<Program::Window>::has_value)) {
      InvalidLaunch(launch, absl::StrFormat("a launch for %s has a window", adapter.kind));
    }
  }
}

void InvalidLaunch(const Program::Launch& launch, const std::string& how) {
  InvalidManifest(launch.Where() + how);
}

void RequireAtMost(const Program::Launch& launch, int64_t count, int64_t limit, const char* of) {
  if (count <= limit) return;
  InvalidLaunch(launch,
                absl::StrFormat("a kernel has %d %s, but the device allows %d", count, of, limit));
}

void RequireThreads(const GpuAdapter& adapter, const Program& program,
                    const Program::Launch& launch, int64_t limit) {
  const Program::Kernel& kernel = program.kernels[launch.kernel];
  if (kernel.threads <= limit) return;
  throw Error(absl::StatusCode::kFailedPrecondition,
              absl::StrFormat(
                  "%sthe kernel \"%s\" has %d threads a workgroup, but %s can give it "
                  "only %d; recompile with --target %s, which asks least, or use another device",
                  launch.Where(), kernel.name, kernel.threads, adapter.name, limit, adapter.kind));
}

void CompilerRefused(const GpuAdapter& adapter, const std::string& log) {
  std::string shown(absl::StripAsciiWhitespace(log));
  if (shown.size() > kMaxLogBytes) shown.replace(kMaxLogBytes, std::string::npos, "\n...");
  // A message that travels in a protobuf must be UTF-8, and a log need not be.
  std::ranges::replace_if(shown, [](char each) { return !absl::ascii_isascii(each); }, '?');
  throw Error(absl::StatusCode::kFailedPrecondition,
              absl::StrFormat("the driver of %s (%s) cannot compile the module; upgrade the "
                              "driver, or use another device. It says:\n%s",
                              adapter.name, adapter.gpu.driver(), shown));
}

}  // namespace ferry
