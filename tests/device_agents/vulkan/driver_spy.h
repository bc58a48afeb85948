// Stands between the back end and the real driver, to count calls and to make them fail.

#pragma once

#include <volk.h>

#include <functional>
#include <map>
#include <string>
#include <type_traits>

#include "device_agents/vulkan/adapter.h"

namespace ferry::vulkan {

// There is one at a time, as Vulkan's functions have no room for a pointer to it.
class DriverSpy {
 public:
  DriverSpy() { current_ = this; }
  DriverSpy(const DriverSpy&) = delete;
  DriverSpy& operator=(const DriverSpy&) = delete;

  void Attach(Adapter& adapter) {
    adapter.load_functions = [this](VolkDeviceTable* table, VkDevice device) {
      volkLoadDeviceTable(table, device);
      WrapAll(*table);
      if (patch) patch(*table);
    };
  }

  // By the function's name. Only those of WrapAll() are here.
  std::map<std::string, int> calls;
  // Given each call that can fail. A failure is returned in place of the call.
  std::function<VkResult(const std::string& function)> intercept;
  // Changes the table of each logical device further.
  std::function<void(VolkDeviceTable&)> patch;

 private:
  template <auto kMember, typename Result, typename... Arguments>
  static void Wrap(Result (*&function)(Arguments...), const char* name) {
    static Result (*real)(Arguments...);
    static const std::string kName = name;
    real = function;
    function = [](Arguments... arguments) {
      ++current_->calls[kName];
      if constexpr (!std::is_void_v<Result>) {
        const VkResult result = current_->intercept ? current_->intercept(kName) : VK_SUCCESS;
        if (result != VK_SUCCESS) return result;
      }
      return real(arguments...);
    };
  }

  static void WrapAll(VolkDeviceTable& table) {
#define FERRY_WRAP(name) Wrap<&VolkDeviceTable::name>(table.name, #name)
    FERRY_WRAP(vkAllocateCommandBuffers);
    FERRY_WRAP(vkAllocateDescriptorSets);
    FERRY_WRAP(vkAllocateMemory);
    FERRY_WRAP(vkBeginCommandBuffer);
    FERRY_WRAP(vkBindBufferMemory);
    FERRY_WRAP(vkCmdCopyBuffer);
    FERRY_WRAP(vkCmdDispatch);
    FERRY_WRAP(vkCmdPipelineBarrier);
    FERRY_WRAP(vkCreateBuffer);
    FERRY_WRAP(vkCreateCommandPool);
    FERRY_WRAP(vkCreateComputePipelines);
    FERRY_WRAP(vkCreateDescriptorPool);
    FERRY_WRAP(vkCreateDescriptorSetLayout);
    FERRY_WRAP(vkCreateFence);
    FERRY_WRAP(vkCreatePipelineCache);
    FERRY_WRAP(vkCreatePipelineLayout);
    FERRY_WRAP(vkCreateQueryPool);
    FERRY_WRAP(vkCreateShaderModule);
    FERRY_WRAP(vkEndCommandBuffer);
    FERRY_WRAP(vkGetQueryPoolResults);
    FERRY_WRAP(vkMapMemory);
    FERRY_WRAP(vkQueueSubmit);
    FERRY_WRAP(vkResetFences);
    FERRY_WRAP(vkWaitForFences);
#undef FERRY_WRAP
  }

  static inline DriverSpy* current_ = nullptr;
};

}  // namespace ferry::vulkan
