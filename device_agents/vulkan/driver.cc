// The Vulkan back end: it runs a module's shaders on any device of Vulkan 1.1.

#include "device_agents/gpu/driver.h"

#include "device_agents/vulkan/adapter.h"
#include "device_agents/vulkan/memory.h"
#include "device_agents/vulkan/recording.h"
#include "device_agents/vulkan/support.h"

namespace ferry::vulkan {
namespace {

// Each program has a logical device of its own.
class Driver final : public GpuDriver {
 public:
  Driver(const Adapter& adapter, const Program& program, std::string_view code)
      : context_(adapter), pipelines_(context_, program, code) {}

  Allocation Allocate(MemoryUse use, int64_t bytes) override {
    return AllocateBuffer(context_, use, bytes);
  }

  void Upload(std::span<const Transfer> transfers) override { Copy(transfers); }
  void Download(std::span<const Transfer> transfers) override { Copy(transfers); }

  std::unique_ptr<GpuRecording> Record(const Plan& plan, const Placement& placement,
                                       bool profiles) override {
    return std::make_unique<Recording>(context_, pipelines_, *plan.program, plan, placement,
                                       profiles);
  }

 private:
  // Every run starts with the barrier that its kernels need after this.
  void Copy(std::span<const Transfer> transfers) const {
    constexpr VkPipelineStageFlags kTransfer = VK_PIPELINE_STAGE_TRANSFER_BIT;
    const Owned<VkCommandPool> pool = context_.MakeCommandPool();
    const VkCommandBuffer batch = context_.Record(pool.get(), [&](VkCommandBuffer commands) {
      context_.Barrier(commands, VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | kTransfer, kTransfer);
      RecordCopies(context_, commands, transfers);
      context_.Barrier(commands, kTransfer, VK_PIPELINE_STAGE_HOST_BIT);
    });
    context_.Run({&batch, 1}, [] {});
  }

  const Context context_;
  const Pipelines pipelines_;
};

}  // namespace

std::unique_ptr<GpuDriver> Adapter::Open(const Program& program, std::string_view code) const {
  RequireShaders(*this, program, code);
  return std::make_unique<Driver>(*this, program, code);
}

}  // namespace ferry::vulkan
