// A logical device with its one queue, and ownership of what is made on it. Functions here throw
// DriverError.

#pragma once

#include <volk.h>

#include <array>
#include <functional>
#include <memory>
#include <span>
#include <type_traits>
#include <utility>

#include "device_agents/vulkan/adapter.h"
#include "device_agents/vulkan/result.h"

namespace ferry::vulkan {

// Destroys an object of a logical device, which must outlive it.
template <typename Handle>
class Owned {
 public:
  using Destroy = void(VKAPI_PTR*)(VkDevice, Handle, const VkAllocationCallbacks*);

  Owned() = default;
  Owned(VkDevice device, Handle handle, Destroy destroy)
      : device_(device), handle_(handle), destroy_(destroy) {}
  Owned(Owned&& other) noexcept { *this = std::move(other); }
  Owned& operator=(Owned&& other) noexcept {
    std::swap(device_, other.device_);
    std::swap(handle_, other.handle_);
    std::swap(destroy_, other.destroy_);
    return *this;
  }
  ~Owned() {
    if (handle_ != VK_NULL_HANDLE) destroy_(device_, handle_, nullptr);
  }

  const Handle& get() const { return handle_; }

 private:
  VkDevice device_ = VK_NULL_HANDLE;
  Handle handle_ = VK_NULL_HANDLE;
  Destroy destroy_ = nullptr;
};

// The device is idle except inside Run(), so any object may be destroyed at any other time.
class Context {
 public:
  // `adapter` must outlive it.
  explicit Context(const Adapter& adapter);
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;

  const Adapter& adapter() const { return adapter_; }
  const VolkDeviceTable& vk() const { return vk_; }
  VkDevice device() const { return device_.get(); }

  // `create` and `destroy` are a pair of the functions in vk().
  template <typename Info, typename Handle>
  Owned<Handle> Create(VkResult(VKAPI_PTR* create)(VkDevice, const Info*,
                                                   const VkAllocationCallbacks*, Handle*),
                       typename Owned<Handle>::Destroy destroy,
                       const std::type_identity_t<Info>& info, const char* doing) const {
    Handle handle = VK_NULL_HANDLE;
    Check(create(device(), &info, nullptr, &handle), doing);
    return {device(), handle, destroy};
  }

  Owned<VkCommandPool> MakeCommandPool() const;
  // A command buffer of what `record` puts in it. It belongs to `pool`.
  VkCommandBuffer Record(VkCommandPool pool,
                         const std::function<void(VkCommandBuffer)>& record) const;
  // Records that later work of the stages `to` waits for earlier work of the stages `from`, and
  // sees its writes. The stages may be compute, transfer and host.
  void Barrier(VkCommandBuffer commands, VkPipelineStageFlags from, VkPipelineStageFlags to) const;

  // Submits each batch apart, and waits for all. It calls `check` as each one ends; if that throws,
  // those not yet submitted never are.
  void Run(std::span<const VkCommandBuffer> batches, const std::function<void()>& check) const;

 private:
  const Adapter& adapter_;
  VolkDeviceTable vk_{};
  std::unique_ptr<VkDevice_T, std::function<void(VkDevice)>> device_;
  VkQueue queue_ = VK_NULL_HANDLE;
  std::array<Owned<VkFence>, kBatchesInFlight> fences_;
};

}  // namespace ferry::vulkan
