// What every local back end shares: checking inputs, caching plans, taking turns, and timing. A
// back end supplies only an Engine.

#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>

#include "absl/status/statusor.h"
#include "device_agents/runtime/device.h"
#include "device_agents/runtime/plan.h"
#include "device_agents/runtime/program.h"
#include "device_agents/runtime/watchdog.h"

namespace ferry {

// A program's code and weights on a device. Calls come one at a time, and throw Error.
class Engine {
 public:
  virtual ~Engine() = default;

  // Takes the memory that `plan` needs, or refuses it. Earlier plans can still run, even on
  // failure.
  virtual void Reserve(const Plan& plan) = 0;

  // Runs a reserved plan once, and returns the device's time for it. A steady run allocates
  // nothing. `step_times` is empty, or receives the time of each launch.
  virtual absl::Duration Execute(const Plan& plan, std::span<const Tensor> inputs,
                                 std::span<Tensor> outputs, Watchdog& watchdog,
                                 std::span<absl::Duration> step_times) = 0;

  // Each of Program::state has two buffers: a run reads the current one, and writes the other. The
  // tensors that Execute() gets for them have no elements.
  virtual void WriteState(size_t link, const Bytes& contents) = 0;
  virtual void ReadState(size_t link, Bytes& contents) = 0;
  // Makes what the last run wrote current.
  virtual void AdvanceState() = 0;

  // 0 for a GPU.
  virtual int threads() const = 0;
  // Weights and working memory.
  virtual int64_t held_bytes() const = 0;
};

// Device::Load() for the device that `device` describes. `make_engine` may throw Error, and its
// argument outlives its result.
absl::StatusOr<std::unique_ptr<Executable>> LoadExecutable(
    const Module& module, const proto::DeviceInfo& device, const LoadOptions& options,
    const std::function<std::unique_ptr<Engine>(const Program&)>& make_engine);

}  // namespace ferry
