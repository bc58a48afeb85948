// The kernels of one plan with their arguments set, so that a run only enqueues them.

#pragma once

#include <span>
#include <vector>

#include "device_agents/gpu/placement.h"
#include "device_agents/opencl/kernels.h"
#include "device_agents/runtime/batches.h"

namespace ferry::opencl {

// A Region's allocation is its cl_mem. One of MemoryUse::kExchange is plain memory, and has none.
uint64_t AllocationOf(cl_mem buffer);

// These do not wait.
void EnqueueDownloads(const Api& api, cl_command_queue queue, std::span<const Transfer> transfers);
void EnqueueUploads(const Api& api, cl_command_queue queue, std::span<const Transfer> transfers);

class Recording final : public GpuRecording {
 public:
  // As GpuDriver::Record(). The queue is in order, and profiles.
  Recording(const Adapter& adapter, cl_command_queue queue, const Kernels& kernels,
            const Program& program, const Plan& plan, const Placement& placement, bool profiles);

  absl::Duration Run(Watchdog& watchdog, std::span<absl::Duration> step_times) override;

 private:
  struct Launch {
    // Null if it has no tasks.
    Owned<cl_kernel> kernel;
    size_t threads = 0;
    cl_uint first_task_argument = 0;
    // The value of that argument, which changes only if the launch is cut up.
    cl_int first_task = 0;
  };

  struct Command {
    LaunchPart dispatch;
    bool has_event = false;
    // Of the latest run.
    Owned<cl_event> event;
  };

  Launch Bind(Owned<cl_kernel> kernel, std::span<const Region> buffers,
              std::span<const int64_t> scalars) const;
  void Submit(size_t batch);
  void Enqueue(Command& command);
  void Await(size_t batch) const;
  absl::Duration Between(const Command& first, const Command& last) const;

  const Api& api_;
  const cl_command_queue queue_;
  const std::vector<Transfer> uploads_;
  const std::vector<Transfer> downloads_;
  std::vector<Launch> launches_;
  // Only a plan with no tasks has an empty one, and then it has no other.
  std::vector<std::vector<Command>> batches_;
};

}  // namespace ferry::opencl
