#include "device_agents/cuda/recording.h"

#include <utility>

namespace ferry::cuda {
namespace {

constexpr const char* kRecording = "building a graph";
constexpr const char* kRunning = "running";

Address AddressOf(const Region& region) { return region.allocation + region.offset; }

}  // namespace

void EnqueueUploads(const Api& api, Stream stream, std::span<const Transfer> transfers) {
  for (const auto& [from, to, bytes] : transfers) {
    api.Check(api.cuMemcpyHtoDAsync(AddressOf(to), from.data, bytes, stream),
              "copying to the device");
  }
}

void EnqueueDownloads(const Api& api, Stream stream, std::span<const Transfer> transfers) {
  for (const auto& [from, to, bytes] : transfers) {
    api.Check(api.cuMemcpyDtoHAsync(to.data, AddressOf(from), bytes, stream),
              "copying from the device");
  }
}

KernelCall::KernelCall(Function function, unsigned threads, const LaunchPart& dispatch,
                       std::span<const Region> buffers, std::span<const int64_t> scalars)
    : step_(dispatch.step), numbers_{static_cast<int32_t>(dispatch.first_task)} {
  for (const Region& buffer : buffers) addresses_.push_back(AddressOf(buffer));
  for (const int64_t scalar : scalars) numbers_.push_back(static_cast<int32_t>(scalar));
  for (Address& address : addresses_) parameters_.push_back(&address);
  for (int32_t& number : numbers_) parameters_.push_back(&number);
  node_ = {.function = function,
           .grid_x = static_cast<unsigned>(dispatch.tasks),
           .block_x = threads,
           .parameters = parameters_.data()};
}

Recording::Recording(const Context& context, Stream stream, std::span<const Function> functions,
                     const Program& program, const Plan& plan, const Placement& placement,
                     bool profiles)
    : context_(context),
      api_(context.api()),
      stream_(stream),
      uploads_(placement.Uploads()),
      downloads_(placement.Downloads()),
      start_(MakeEvent()) {
  const Adapter& adapter = context.adapter();
  for (const Batch& batch : CutIntoBatches(plan, adapter.pace, adapter.max_workgroups)) {
    std::vector<KernelCall> calls;
    for (const LaunchPart& dispatch : batch) {
      const uint32_t kernel = program.launches[dispatch.step].kernel;
      calls.emplace_back(functions[kernel], program.kernels[kernel].threads, dispatch,
                         placement.ArgumentsOf(dispatch.step),
                         plan.launches[dispatch.step].scalars);
    }
    std::vector<Command>& commands = batches_.emplace_back();
    if (profiles) {
      for (KernelCall& call : calls) commands.push_back({.kernel = std::move(call)});
    } else if (!calls.empty()) {
      commands.push_back({.graph = MakeGraph(calls)});
    }
    for (Command& command : commands) command.end = MakeEvent();
  }
}

Owned<Event> Recording::MakeEvent() const {
  return context_.Create(kRecording, api_.cuEventCreate, api_.cuEventDestroy, /*flags=*/0);
}

// Node by node, as capturing a stream would make other threads' calls to the driver fail meanwhile.
Owned<GraphExec> Recording::MakeGraph(std::span<const KernelCall> calls) const {
  const Owned<Graph> graph =
      context_.Create(kRecording, api_.cuGraphCreate, api_.cuGraphDestroy, /*flags=*/0);
  GraphNode last = nullptr;
  for (const KernelCall& call : calls) {
    const GraphNode before = last;
    api_.Check(api_.cuGraphAddKernelNode(&last, graph.get(), before ? &before : nullptr,
                                         before ? 1 : 0, &call.node()),
               kRecording);
  }
  return context_.Create(kRecording, api_.cuGraphInstantiate, api_.cuGraphExecDestroy, graph.get(),
                         /*error_node=*/nullptr, /*log=*/nullptr, /*log_bytes=*/0);
}

absl::Duration Recording::Run(Watchdog& watchdog, std::span<absl::Duration> step_times) {
  const Context::Current current(context_);
  const auto await = [&](size_t batch) {
    Await(batch);
    watchdog.Check();
  };
  RunBatches(
      batches_.size(), [&](size_t batch) { Submit(batch); }, await,
      [&] { api_.Check(api_.cuStreamSynchronize(stream_), kRunning); });
  return ReadTimes(step_times);
}

void Recording::Submit(size_t batch) const {
  if (batch == 0) {
    EnqueueUploads(api_, stream_, uploads_);
    api_.Check(api_.cuEventRecord(start_.get(), stream_), kRunning);
  }
  for (const Command& command : batches_[batch]) Enqueue(command);
  if (batch + 1 == batches_.size()) EnqueueDownloads(api_, stream_, downloads_);
}

void Recording::Enqueue(const Command& command) const {
  if (command.graph) {
    api_.Check(api_.cuGraphLaunch(command.graph.get(), stream_), kRunning);
  } else {
    const KernelNodeParams& call = command.kernel->node();
    api_.Check(api_.cuLaunchKernel(call.function, call.grid_x, call.grid_y, call.grid_z,
                                   call.block_x, call.block_y, call.block_z,
                                   call.dynamic_shared_bytes, stream_, call.parameters, call.extra),
               kRunning);
  }
  api_.Check(api_.cuEventRecord(command.end.get(), stream_), kRunning);
}

void Recording::Await(size_t batch) const {
  api_.Check(batch + 1 == batches_.size()
                 ? api_.cuStreamSynchronize(stream_)
                 : api_.cuEventSynchronize(batches_[batch].back().end.get()),
             kRunning);
}

absl::Duration Recording::ReadTimes(std::span<absl::Duration> step_times) const {
  Event last = start_.get();
  for (const std::vector<Command>& batch : batches_) {
    for (const Command& command : batch) {
      if (command.kernel) step_times[command.kernel->step()] += Between(last, command.end.get());
      last = command.end.get();
    }
  }
  return last == start_.get() ? absl::ZeroDuration() : Between(start_.get(), last);
}

absl::Duration Recording::Between(Event start, Event end) const {
  float milliseconds = 0;
  api_.Check(api_.cuEventElapsedTime(&milliseconds, start, end), "reading the time");
  return absl::Milliseconds(milliseconds);
}

}  // namespace ferry::cuda
