// The launches of one plan as a CUDA graph, so that a run is copy, launch, copy and wait. Work that
// takes long is several graphs, between which it can be stopped.

#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "device_agents/cuda/context.h"
#include "device_agents/gpu/placement.h"
#include "device_agents/runtime/batches.h"

namespace ferry::cuda {

// These do not wait. A Region's allocation is its Address.
void EnqueueDownloads(const Api& api, Stream stream, std::span<const Transfer> transfers);
void EnqueueUploads(const Api& api, Stream stream, std::span<const Transfer> transfers);

// One dispatch, as the driver takes it.
class KernelCall {
 public:
  KernelCall(Function function, unsigned threads, const LaunchPart& dispatch,
             std::span<const Region> buffers, std::span<const int64_t> scalars);
  KernelCall(KernelCall&&) = default;

  size_t step() const { return step_; }
  const KernelNodeParams& node() const { return node_; }

 private:
  size_t step_;
  std::vector<Address> addresses_;
  std::vector<int32_t> numbers_;
  // These point into the vectors above them, which a move leaves where they are.
  std::vector<void*> parameters_;
  KernelNodeParams node_;
};

class Recording final : public GpuRecording {
 public:
  // As GpuDriver::Record(), in the current context. There is a function for each kernel.
  Recording(const Context& context, Stream stream, std::span<const Function> functions,
            const Program& program, const Plan& plan, const Placement& placement, bool profiles);

  absl::Duration Run(Watchdog& watchdog, std::span<absl::Duration> step_times) override;

 private:
  // A graph or, to profile, a single kernel: a driver before CUDA 11.1 has no events in graphs.
  struct Command {
    Owned<GraphExec> graph;
    std::optional<KernelCall> kernel;
    Owned<Event> end;
  };

  Owned<Event> MakeEvent() const;
  Owned<GraphExec> MakeGraph(std::span<const KernelCall> calls) const;
  void Submit(size_t batch) const;
  void Enqueue(const Command& command) const;
  void Await(size_t batch) const;
  absl::Duration ReadTimes(std::span<absl::Duration> step_times) const;
  absl::Duration Between(Event start, Event end) const;

  const Context& context_;
  const Api& api_;
  Stream stream_;
  const std::vector<Transfer> uploads_;
  const std::vector<Transfer> downloads_;
  const Owned<Event> start_;
  // Only a plan with no tasks has an empty one, and then it has no other.
  std::vector<std::vector<Command>> batches_;
};

}  // namespace ferry::cuda
