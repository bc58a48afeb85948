// The CUDA back end: the driver compiles a module's PTX, and runs it on any GPU from sm_53 on.

#include "device_agents/gpu/driver.h"

#include <array>
#include <bit>
#include <string>
#include <vector>

#include "device_agents/cuda/adapter.h"
#include "device_agents/cuda/recording.h"
#include "device_agents/gpu/support.h"

namespace ferry::cuda {
namespace {

constexpr const char* kLoading = "loading the kernels";
constexpr uintptr_t kLogBytes = 8192;

bool IsRefusal(Result result) {
  return result == Result::kInvalidPtx || result == Result::kUnsupportedPtxVersion ||
         result == Result::kNoBinaryForGpu || result == Result::kJitCompilerNotFound;
}

// The driver keeps what it compiles in a cache of its own.
Owned<CodeModule> Compile(const Context& context, std::string_view ptx) {
  const Api& api = context.api();
  const std::string text(ptx);
  std::vector<char> log(kLogBytes + 1);
  std::array options = {JitOption::kErrorLogBuffer, JitOption::kErrorLogBufferSizeBytes};
  // A number stands in the place of a pointer.
  std::array<void*, 2> values = {log.data(), std::bit_cast<void*>(kLogBytes)};
  CodeModule module = nullptr;
  const Result result =
      api.cuModuleLoadDataEx(&module, text.c_str(), options.size(), options.data(), values.data());
  if (IsRefusal(result) || (result != Result::kSuccess && log.front() != '\0')) {
    CompilerRefused(context.adapter(), api.Describe(result) + "\n" + log.data());
  }
  api.Check(result, kLoading);
  return context.Own(module, api.cuModuleUnload);
}

// Each program has a stream of its own.
class Driver final : public GpuDriver {
 public:
  Driver(const Adapter& adapter, const Program& program, std::string_view ptx)
      : api_(adapter.api),
        program_(program),
        context_(adapter),
        functions_(program.kernels.size()) {
    const Context::Current current(context_);
    stream_ = context_.Create("opening the device", api_.cuStreamCreate, api_.cuStreamDestroy,
                              kStreamNonBlocking);
    if (!program.launches.empty()) module_ = Compile(context_, ptx);
    for (const Program::Launch& launch : program.launches) {
      if (functions_[launch.kernel] == nullptr) functions_[launch.kernel] = FindFunction(launch);
    }
  }

  Allocation Allocate(MemoryUse use, int64_t bytes) override {
    const Context::Current current(context_);
    const std::string doing = absl::StrFormat("taking %d bytes", bytes);
    if (use != MemoryUse::kDevice) {
      Owned<void*> pinned =
          context_.Create(doing.c_str(), api_.cuMemAllocHost, api_.cuMemFreeHost, bytes);
      const Region start{.data = static_cast<std::byte*>(pinned.get())};
      return {start, std::move(pinned)};
    }
    Address address = 0;
    api_.Check(api_.cuMemAlloc(&address, bytes), doing.c_str());
    const auto free = [this, address](const void*) { api_.cuMemFree(address); };
    return {{.allocation = address}, context_.Own<const void*>(this, free)};
  }

  void Upload(std::span<const Transfer> transfers) override { Copy(EnqueueUploads, transfers); }
  void Download(std::span<const Transfer> transfers) override { Copy(EnqueueDownloads, transfers); }

  std::unique_ptr<GpuRecording> Record(const Plan& plan, const Placement& placement,
                                       bool profiles) override {
    const Context::Current current(context_);
    return std::make_unique<Recording>(context_, stream_.get(), functions_, *plan.program, plan,
                                       placement, profiles);
  }

 private:
  void Copy(decltype(EnqueueUploads)* enqueue, std::span<const Transfer> transfers) const {
    const Context::Current current(context_);
    const auto wait = [&](auto...) {
      api_.Check(api_.cuStreamSynchronize(stream_.get()), "copying");
    };
    RunBatches(1, [&](size_t) { enqueue(api_, stream_.get(), transfers); }, wait, wait);
  }

  Function FindFunction(const Program::Launch& launch) const {
    const std::string& name = program_.kernels[launch.kernel].name;
    Function function = nullptr;
    const Result result = api_.cuModuleGetFunction(&function, module_.get(), name.c_str());
    if (result == Result::kNotFound) {
      InvalidLaunch(launch, absl::StrFormat("the code has no kernel \"%s\"", name));
    }
    api_.Check(result, kLoading);
    int threads = 0;
    api_.Check(api_.cuFuncGetAttribute(&threads, FunctionAttribute::kMaxThreadsPerBlock, function),
               kLoading);
    RequireThreads(context_.adapter(), program_, launch, threads);
    return function;
  }

  const Api& api_;
  const Program& program_;
  const Context context_;
  Owned<Stream> stream_;
  Owned<CodeModule> module_;
  // One for each kernel; null if nothing launches it.
  std::vector<Function> functions_;
};

}  // namespace

std::unique_ptr<GpuDriver> Adapter::Open(const Program& program, std::string_view code) const {
  RequirePlainLaunches(*this, program);
  return std::make_unique<Driver>(*this, program, code);
}

}  // namespace ferry::cuda
