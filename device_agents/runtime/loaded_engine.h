// An Engine with its program, its plans, and the turns that callers take at it.

#pragma once

#include <list>
#include <memory>
#include <mutex>

#include "device_agents/runtime/local_executable.h"

namespace ferry {

using EngineMaker = std::function<std::unique_ptr<Engine>(const Program&)>;

// Everything here throws Error.
class LoadedEngine {
 public:
  // `start` is when loading began.
  LoadedEngine(Program program, proto::DeviceInfo device, const std::string& target,
               const EngineMaker& make_engine, absl::Duration start);

  const Program& program() const { return program_; }
  const proto::DeviceInfo& device() const { return device_; }
  const LoadReport& report() const { return report_; }

  std::unique_lock<std::timed_mutex> AwaitTurn(absl::Duration limit, Watchdog& watchdog);

  // These are for whoever has the turn. A plan is of the program or one of its segments, has been
  // reserved, and is valid until the next is asked for.
  Engine& engine() { return *engine_; }
  const Plan& PlanFor(const Program& part, std::span<const Tensor> inputs,
                      bool outputs_given = false);

 private:
  const Program program_;
  const proto::DeviceInfo device_;
  const std::unique_ptr<Engine> engine_;
  const LoadReport report_;
  std::timed_mutex mutex_;
  std::list<Plan> plans_;  // The most recently used first.
};

// Requires that the caller's `outputs` have these shapes, and overlap nothing.
void RequireOutputs(std::span<const Port> ports, std::span<const Dims> dims,
                    std::span<const Tensor> inputs, std::span<const Tensor> outputs);

bool Overlap(const Bytes& a, const Bytes& b);

}  // namespace ferry
