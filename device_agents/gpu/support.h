// What a GPU can be asked to run. All else is refused here, before a driver sees it. Functions here
// throw Error, which names the node.

#pragma once

#include <cstdint>
#include <string>

#include "device_agents/gpu/adapter.h"
#include "device_agents/runtime/plan.h"
#include "device_agents/runtime/program.h"

namespace ferry {

// Kernels may reach memory in aligned pieces of this many bytes.
inline constexpr int64_t kBindingGrain = 16;

// The buffers of a launch: its arguments, and any error word.
uint32_t BindingCount(const Program::Launch& launch);

// The first checks all that needs no input.
void RequireSupported(const GpuAdapter& adapter, const Program& program);
void RequireSupported(const GpuAdapter& adapter, const Program& program, const Plan& plan);

// For a back end whose kernels take whole buffers, and are told the size of their workgroups.
void RequirePlainLaunches(const GpuAdapter& adapter, const Program& program);

// For the checks of one back end.
[[noreturn]] void InvalidLaunch(const Program::Launch& launch, const std::string& how);
void RequireAtMost(const Program::Launch& launch, int64_t count, int64_t limit, const char* of);
// `limit` is what the driver allows the compiled kernel, whose registers can make it less than the
// device's.
void RequireThreads(const GpuAdapter& adapter, const Program& program,
                    const Program::Launch& launch, int64_t limit);
// For code that a driver's compiler rejected, and said why in `log`.
[[noreturn]] void CompilerRefused(const GpuAdapter& adapter, const std::string& log);

}  // namespace ferry
