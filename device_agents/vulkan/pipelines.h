// A program's kernels as compute pipelines, made by way of the pipeline cache on disk.

#pragma once

#include <volk.h>

#include <cstdint>
#include <map>
#include <string_view>
#include <vector>

#include "device_agents/runtime/program.h"
#include "device_agents/vulkan/context.h"

namespace ferry::vulkan {

class Pipelines {
 public:
  // The interface of shader_abi.h, for some count of storage buffers.
  struct Layout {
    Owned<VkDescriptorSetLayout> set;
    Owned<VkPipelineLayout> pipeline;
  };

  static VkDescriptorType TypeOf(uint32_t binding) {
    return binding == 0 ? VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER : VK_DESCRIPTOR_TYPE_STORAGE_BUFFER;
  }

  // The program and its code have passed RequireShaders(). Throws Error.
  Pipelines(const Context& context, const Program& program, std::string_view code);

  VkPipeline PipelineOf(const Program::Launch& launch) const {
    return pipelines_[launch.kernel].get();
  }
  const Layout& LayoutOf(const Program::Launch& launch) const;

 private:
  std::map<uint32_t, Layout> layouts_;
  // One for each kernel; null if nothing launches it.
  std::vector<Owned<VkPipeline>> pipelines_;
};

}  // namespace ferry::vulkan
