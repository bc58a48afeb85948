#include "device_agents/opencl/recording.h"

#include <bit>
#include <utility>

namespace ferry::opencl {
namespace {

constexpr const char* kRunning = "running";

cl_mem BufferOf(const Region& region) {
  return std::bit_cast<cl_mem>(static_cast<uintptr_t>(region.allocation));
}

template <typename Value>
void SetArgument(const Api& api, cl_kernel kernel, cl_uint index, Value value) {
  // NOLINTNEXTLINE(bugprone-sizeof-expression): a cl_mem is a pointer, and is itself the value.
  Check(api.clSetKernelArg(kernel, index, sizeof(Value), static_cast<const void*>(&value)),
        "setting arguments");
}

}  // namespace

uint64_t AllocationOf(cl_mem buffer) { return std::bit_cast<uintptr_t>(buffer); }

void EnqueueUploads(const Api& api, cl_command_queue queue, std::span<const Transfer> transfers) {
  for (const auto& [from, to, bytes] : transfers) {
    Check(api.clEnqueueWriteBuffer(queue, BufferOf(to), /*blocking_write=*/CL_FALSE, to.offset,
                                   bytes, from.data, 0, nullptr, nullptr),
          "copying to the device");
  }
}

void EnqueueDownloads(const Api& api, cl_command_queue queue, std::span<const Transfer> transfers) {
  for (const auto& [from, to, bytes] : transfers) {
    Check(api.clEnqueueReadBuffer(queue, BufferOf(from), /*blocking_read=*/CL_FALSE, from.offset,
                                  bytes, to.data, 0, nullptr, nullptr),
          "copying from the device");
  }
}

Recording::Recording(const Adapter& adapter, cl_command_queue queue, const Kernels& kernels,
                     const Program& program, const Plan& plan, const Placement& placement,
                     bool profiles)
    : api_(adapter.api),
      queue_(queue),
      uploads_(placement.Uploads()),
      downloads_(placement.Downloads()),
      launches_(plan.launches.size()) {
  for (size_t step = 0; step < launches_.size(); ++step) {
    if (plan.launches[step].tasks == 0) continue;
    const Program::Launch& launch = program.launches[step];
    launches_[step] =
        Bind(kernels.Make(launch), placement.ArgumentsOf(step), plan.launches[step].scalars);
    launches_[step].threads = program.kernels[launch.kernel].threads;
  }
  // Events cost time, so a plain run has only those that it waits for or is timed by.
  for (const Batch& batch : CutIntoBatches(plan, adapter.pace, adapter.max_workgroups)) {
    std::vector<Command>& commands = batches_.emplace_back();
    for (const LaunchPart& dispatch : batch) {
      const bool first = batches_.size() == 1 && commands.empty();
      commands.push_back({dispatch, profiles || first || &dispatch == &batch.back()});
    }
  }
}

Recording::Launch Recording::Bind(Owned<cl_kernel> kernel, std::span<const Region> buffers,
                                  std::span<const int64_t> scalars) const {
  cl_uint index = 0;
  const auto add = [&](auto value) { SetArgument(api_, kernel.get(), index++, value); };
  for (const Region& buffer : buffers) {
    add(BufferOf(buffer));
    add(static_cast<cl_uint>(buffer.offset));
  }
  const cl_uint first_task_argument = index;
  add(cl_int{0});
  for (const int64_t scalar : scalars) add(static_cast<cl_int>(scalar));
  return {.kernel = std::move(kernel), .first_task_argument = first_task_argument};
}

absl::Duration Recording::Run(Watchdog& watchdog, std::span<absl::Duration> step_times) {
  const auto await = [&](size_t batch) {
    Await(batch);
    watchdog.Check();
  };
  RunBatches(
      batches_.size(), [&](size_t batch) { Submit(batch); }, await,
      [&] { Check(api_.clFinish(queue_), kRunning); });

  if (batches_.front().empty()) return absl::ZeroDuration();
  if (!step_times.empty()) {
    for (const std::vector<Command>& batch : batches_) {
      for (const Command& each : batch) step_times[each.dispatch.step] += Between(each, each);
    }
  }
  return Between(batches_.front().front(), batches_.back().back());
}

void Recording::Submit(size_t batch) {
  if (batch == 0) EnqueueUploads(api_, queue_, uploads_);
  for (Command& command : batches_[batch]) Enqueue(command);
  if (batch + 1 == batches_.size()) EnqueueDownloads(api_, queue_, downloads_);
  Check(api_.clFlush(queue_), kRunning);
}

void Recording::Enqueue(Command& command) {
  Launch& launch = launches_[command.dispatch.step];
  if (launch.first_task != command.dispatch.first_task) {
    launch.first_task = static_cast<cl_int>(command.dispatch.first_task);
    SetArgument(api_, launch.kernel.get(), launch.first_task_argument, launch.first_task);
  }
  const size_t items = command.dispatch.tasks * launch.threads;
  cl_event event = nullptr;
  Check(
      api_.clEnqueueNDRangeKernel(queue_, launch.kernel.get(), 1, nullptr, &items, &launch.threads,
                                  0, nullptr, command.has_event ? &event : nullptr),
      kRunning);
  command.event = {event, {api_.clReleaseEvent}};
}

void Recording::Await(size_t batch) const {
  if (batch + 1 == batches_.size()) Check(api_.clFinish(queue_), kRunning);
  if (batches_[batch].empty()) return;
  // Even after clFinish(), which need not tell of a kernel that failed.
  cl_event event = batches_[batch].back().event.get();
  Check(api_.clWaitForEvents(1, &event), kRunning);
}

absl::Duration Recording::Between(const Command& first, const Command& last) const {
  const auto get = api_.clGetEventProfilingInfo;
  const auto start = Query<cl_ulong>(get, first.event.get(), CL_PROFILING_COMMAND_START);
  const auto end = Query<cl_ulong>(get, last.event.get(), CL_PROFILING_COMMAND_END);
  return absl::Nanoseconds(end > start ? end - start : 0);
}

}  // namespace ferry::opencl
