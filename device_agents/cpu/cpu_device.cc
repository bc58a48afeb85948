#include "device_agents/cpu/cpu_device.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "common/cpu_models.h"
#include "common/host_cpu.h"
#include "common/parallel.h"
#include "common/status.h"
#include "device_agents/cpu/huge_pages.h"
#include "device_agents/cpu/processor.h"
#include "device_agents/cpu/shared_object.h"
#include "device_agents/cpu/thread_pool.h"
#include "device_agents/runtime/host_memory.h"
#include "device_agents/runtime/local_executable.h"

namespace ferry {
namespace {

using Kind = Program::Buffer::Kind;

constexpr int kMaxThreads = 1024;
constexpr int64_t kLargeWeights = 16 << 20;

// Roughly that of one core. It decides only how finely a launch is split.
constexpr Pace kCorePace = {.flops = 50, .bytes = 20};

// Kernels count in integers as wide as an address.
void RequireNativeCounts(const Plan& plan) {
  const auto fits = [](int64_t count) { return std::in_range<intptr_t>(count); };
  for (const Plan::Launch& launch : plan.launches) {
    if (fits(launch.tasks) && std::ranges::all_of(launch.scalars, fits)) continue;
    throw Error(absl::StatusCode::kResourceExhausted,
                "inputs of these shapes are too large for the device's 32-bit address space; use a "
                "64-bit system");
  }
}

class CpuEngine final : public Engine {
 public:
  CpuEngine(const Program& program, const std::vector<Bytes>& blobs, int threads,
            absl::Duration spin, const std::vector<int>& cores)
      : program_(program),
        code_(blobs[program.code_blob]),
        addresses_(program.buffers.size()),
        state_(program.state.size()),
        next_state_(program.state.size()),
        cores_(cores == PossibleCores() ? std::vector<int>() : cores),
        pool_(threads, spin, cores) {
    for (const Program::Kernel& kernel : program.kernels) {
      kernels_.push_back(code_.FindKernel(kernel.name));
    }
    for (const Program::Launch& launch : program.launches) {
      arguments_.emplace_back(launch.buffers.size());
    }
    LoadWeights(blobs);
  }

  void Reserve(const Plan& plan) override {
    RequireNativeCounts(plan);
    const int64_t bytes = ScratchOffset(plan, threads());
    const auto held = static_cast<int64_t>(workspace_.size());
    RequireMemory(AddBytes(std::max(bytes, held), plan.outputs_given ? 0 : plan.output_bytes), held,
                  "a run with inputs of these shapes");
    if (bytes > held) workspace_ = AllocateHugePages(bytes);
  }

  absl::Duration Execute(const Plan& plan, std::span<const Tensor> inputs,
                         std::span<Tensor> outputs, Watchdog& watchdog,
                         std::span<absl::Duration> step_times) override {
    const PinnedThread pinned(cores_);
    const absl::Duration start = MonotonicTime();
    const KernelFloatMode mode;
    BindBuffers(plan, inputs, outputs);
    absl::Duration last = start;
    for (size_t step = 0; step < plan.launches.size(); ++step) {
      Launch(plan, step, watchdog);
      if (step_times.empty()) continue;
      const absl::Duration now = MonotonicTime();
      step_times[step] = now - std::exchange(last, now);
    }
    watchdog.Check();
    return MonotonicTime() - start;
  }

  void WriteState(size_t link, const Bytes& contents) override {
    std::copy_n(contents.data(), contents.size(), RoomIn(state_[link], std::ssize(contents)));
  }
  void ReadState(size_t link, Bytes& contents) override {
    std::copy_n(state_[link].data(), contents.size(), contents.mutable_data());
  }
  void AdvanceState() override { state_.swap(next_state_); }

  int threads() const override { return pool_.threads(); }
  int64_t held_bytes() const override {
    return static_cast<int64_t>(weights_.size() + workspace_.size());
  }

 private:
  // The workspace holds the arena, then each thread's scratch.
  static int64_t ScratchOffset(const Plan& plan, int thread) {
    const int64_t stride = AlignBytes(plan.scratch_bytes, kSharingDistance);
    int64_t offset = AlignBytes(plan.arena.bytes, kSharingDistance);
    for (int i = 0; i < thread; ++i) offset = AddBytes(offset, stride);
    return offset;
  }

  static std::byte* RoomIn(Bytes& buffer, int64_t bytes) {
    if (std::ssize(buffer) < bytes) buffer = Bytes::Allocate(bytes);
    return buffer.mutable_data();
  }

  void LoadWeights(const std::vector<Bytes>& blobs) {
    std::map<uint32_t, int64_t> offsets;  // Of the blobs that this variant uses.
    int64_t bytes = 0;
    for (const Program::Buffer& buffer : program_.buffers) {
      if (buffer.kind == Kind::kConstant && offsets.try_emplace(buffer.index, bytes).second) {
        bytes += AlignBytes(static_cast<int64_t>(blobs[buffer.index].size()), Bytes::kAlignment);
      }
    }
    RequireMemory(bytes, 0, "the model's weights");
    weights_ = AllocateHugePages(bytes);
    // Most of the time goes on the system's clearing of pages, which a second thread shares.
    const std::vector<std::pair<uint32_t, int64_t>> copies(offsets.begin(), offsets.end());
    ForEachInParallel(copies.size(), /*threads=*/bytes > kLargeWeights ? 2 : 1, [&](size_t i) {
      CopyBlob(blobs[copies[i].first], weights_.mutable_data() + copies[i].second);
    });
    for (size_t i = 0; i < addresses_.size(); ++i) {
      const Program::Buffer& buffer = program_.buffers[i];
      if (buffer.kind != Kind::kConstant) continue;
      addresses_[i] = weights_.mutable_data() + offsets[buffer.index] + buffer.offset;
    }
  }

  void BindBuffers(const Plan& plan, std::span<const Tensor> inputs, std::span<Tensor> outputs) {
    for (size_t i = 0; i < plan.buffer_bytes.size(); ++i) {
      const Program::Buffer& buffer = plan.program->buffers[i];
      void*& address = addresses_[plan.program->first_buffer + i];
      if (buffer.link) {
        Bytes& memory = (buffer.kind == Kind::kInput ? state_ : next_state_)[*buffer.link];
        address = RoomIn(memory, plan.buffer_bytes[i]);
        continue;
      }
      switch (buffer.kind) {
        case Kind::kInput:
          address = const_cast<std::byte*>(inputs[buffer.index].bytes().data());
          break;
        case Kind::kOutput: address = outputs[buffer.index].mutable_data(); break;
        case Kind::kTemporary: address = workspace_.mutable_data() + plan.arena.offsets[i]; break;
        case Kind::kConstant: break;
      }
    }
    scratch_ = workspace_.mutable_data() + ScratchOffset(plan, 0);
    scratch_stride_ = ScratchOffset(plan, 1) - ScratchOffset(plan, 0);
  }

  void Launch(const Plan& plan, size_t step, Watchdog& watchdog) {
    const size_t place = plan.program->first_launch + step;
    const Program::Launch& launch = program_.launches[place];
    const Plan::Launch& sizes = plan.launches[step];
    std::vector<void*>& arguments = arguments_[place];
    for (size_t i = 0; i < arguments.size(); ++i) {
      // Most are as in the last run, and a needless store would evict them from the workers'
      // caches.
      void* address = addresses_[launch.buffers[i]];
      if (arguments[i] != address) arguments[i] = address;
    }
    for (int thread = 0; sizes.has_scratch && thread < threads(); ++thread)
      std::fill_n(scratch_ + (thread * scratch_stride_), sizeof(int64_t), std::byte{0});
    alignas(kSharingDistance) uint32_t error = 0;
    // All that a worker reads is in this closure, so that it fetches one cache line.
    const auto body = [kernel = kernels_[launch.kernel], buffers = arguments.data(),
                       scalars = sizes.scalars.data(), scratch = scratch_, stride = scratch_stride_,
                       &error](int64_t begin, int64_t end, int thread) {
      kernel(buffers, scalars, begin, end, scratch + (thread * stride), &error);
    };
    pool_.Run(sizes.tasks, GuessNanoseconds(sizes, kCorePace), body, [&] { watchdog.Check(); });
    if (error != 0) launch.Report(error);
  }

  const Program& program_;
  SharedObject code_;
  std::vector<KernelFunction> kernels_;
  Bytes weights_;
  Bytes workspace_;
  std::vector<void*> addresses_;  // Of each buffer.
  std::vector<Bytes> state_, next_state_;
  std::vector<std::vector<void*>> arguments_;  // Of each launch.
  std::byte* scratch_ = nullptr;
  int64_t scratch_stride_ = 0;
  const std::vector<int> cores_;  // Empty if any will do, which spares a run its system calls.
  ThreadPool pool_;
};

class CpuDevice final : public Device {
 public:
  CpuDevice(const std::string& agent_name, const std::map<std::string, std::string>& labels,
            const CpuOptions& options)
      : spin_(options.spin) {
    info_.set_id(agent_name + "/cpu:0");
    info_.set_kind("cpu");
    *info_.mutable_cpu() = DescribeHostCpu(options.cores);
    info_.set_name(HostCpuName(info_.cpu()));
    info_.set_target(BestTargetName(info_.cpu()));
    info_.mutable_labels()->insert(labels.begin(), labels.end());
  }

  const proto::DeviceInfo& info() const override { return info_; }

  absl::StatusOr<std::unique_ptr<Executable>> Load(const Module& module,
                                                   const LoadOptions& options) override {
    if (options.threads < 0 || options.threads > kMaxThreads) {
      return absl::InvalidArgumentError(absl::StrFormat(
          "the count of threads is %d, but must be from 1 to %d, or 0 for all cores",
          options.threads, kMaxThreads));
    }
    const int threads = options.threads == 0 ? info_.cpu().cores() : options.threads;
    const std::vector<int> cores(info_.cpu().core_ids().begin(), info_.cpu().core_ids().end());
    return LoadExecutable(module, info_, options, [&](const Program& program) {
      return std::make_unique<CpuEngine>(program, module.blobs, threads, spin_, cores);
    });
  }

 private:
  absl::Duration spin_;
  proto::DeviceInfo info_;
};

}  // namespace

std::unique_ptr<Device> MakeCpuDevice(const std::string& agent_name,
                                      const std::map<std::string, std::string>& labels,
                                      const CpuOptions& options) {
  return std::make_unique<CpuDevice>(agent_name, labels, options);
}

}  // namespace ferry
