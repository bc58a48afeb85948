// The OpenCL back end: it builds a module's source and runs it, on any device of OpenCL 1.2.

#include "device_agents/gpu/driver.h"

#include <array>
#include <utility>

#include "common/bytes.h"
#include "device_agents/gpu/support.h"
#include "device_agents/opencl/adapter.h"
#include "device_agents/opencl/recording.h"

namespace ferry::opencl {
namespace {

constexpr const char* kOpening = "opening the device";

Owned<cl_context> MakeContext(const Adapter& adapter) {
  const std::array<cl_context_properties, 3> properties = {
      CL_CONTEXT_PLATFORM, reinterpret_cast<cl_context_properties>(adapter.platform), 0};
  return Create(kOpening, adapter.api.clCreateContext, adapter.api.clReleaseContext,
                properties.data(), 1, &adapter.handle, nullptr, nullptr);
}

// Each program has a context of its own.
class Driver final : public GpuDriver {
 public:
  Driver(const Adapter& adapter, const Program& program, std::string_view source)
      : adapter_(adapter),
        api_(adapter.api),
        context_(MakeContext(adapter)),
        queue_(Create(kOpening, api_.clCreateCommandQueue, api_.clReleaseCommandQueue,
                      context_.get(), adapter.handle, CL_QUEUE_PROFILING_ENABLE)),
        kernels_(adapter, context_.get(), program, source) {}

  Allocation Allocate(MemoryUse use, int64_t bytes) override {
    if (use != MemoryUse::kDevice) {
      const auto memory = std::make_shared<Bytes>(Bytes::Allocate(bytes));
      return {{.data = memory->mutable_data()}, memory};
    }
    Owned<cl_mem> buffer =
        Create(absl::StrFormat("taking %d bytes", bytes).c_str(), api_.clCreateBuffer,
               api_.clReleaseMemObject, context_.get(), CL_MEM_READ_WRITE, bytes, nullptr);
    const Region start{.allocation = AllocationOf(buffer.get())};
    return {start, std::move(buffer)};
  }

  void Upload(std::span<const Transfer> transfers) override { Copy(EnqueueUploads, transfers); }
  void Download(std::span<const Transfer> transfers) override { Copy(EnqueueDownloads, transfers); }

  std::unique_ptr<GpuRecording> Record(const Plan& plan, const Placement& placement,
                                       bool profiles) override {
    return std::make_unique<Recording>(adapter_, queue_.get(), kernels_, *plan.program, plan,
                                       placement, profiles);
  }

 private:
  void Copy(decltype(EnqueueUploads)* enqueue, std::span<const Transfer> transfers) const {
    const auto finish = [&](auto...) { Check(api_.clFinish(queue_.get()), "copying"); };
    RunBatches(1, [&](size_t) { enqueue(api_, queue_.get(), transfers); }, finish, finish);
  }

  const Adapter& adapter_;
  const Api& api_;
  const Owned<cl_context> context_;
  const Owned<cl_command_queue> queue_;
  const Kernels kernels_;
};

}  // namespace

std::unique_ptr<GpuDriver> Adapter::Open(const Program& program, std::string_view code) const {
  RequirePlainLaunches(*this, program);
  return std::make_unique<Driver>(*this, program, code);
}

}  // namespace ferry::opencl
