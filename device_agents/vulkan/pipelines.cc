#include "device_agents/vulkan/pipelines.h"

#include <string>

#include "device_agents/gpu/support.h"
#include "device_agents/runtime/code_cache.h"
#include "device_agents/vulkan/shader_abi.h"

namespace ferry::vulkan {
namespace {

constexpr const char* kDoing = "making pipelines";

Pipelines::Layout MakeLayout(const Context& context, uint32_t storage_buffers) {
  const VolkDeviceTable& vk = context.vk();
  std::vector<VkDescriptorSetLayoutBinding> bindings;
  for (uint32_t i = 0; i <= storage_buffers; ++i) {
    bindings.push_back({.binding = i,
                        .descriptorType = Pipelines::TypeOf(i),
                        .descriptorCount = 1,
                        .stageFlags = VK_SHADER_STAGE_COMPUTE_BIT});
  }
  Pipelines::Layout layout;
  layout.set = context.Create(vk.vkCreateDescriptorSetLayout, vk.vkDestroyDescriptorSetLayout,
                              {.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO,
                               .bindingCount = storage_buffers + 1,
                               .pBindings = bindings.data()},
                              kDoing);
  const VkPushConstantRange constants{VK_SHADER_STAGE_COMPUTE_BIT, 0, sizeof(ShaderConstants)};
  layout.pipeline = context.Create(vk.vkCreatePipelineLayout, vk.vkDestroyPipelineLayout,
                                   {.sType = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                                    .setLayoutCount = 1,
                                    .pSetLayouts = &layout.set.get(),
                                    .pushConstantRangeCount = 1,
                                    .pPushConstantRanges = &constants},
                                   kDoing);
  return layout;
}

Owned<VkPipeline> MakePipeline(const Context& context, const Program::Kernel& kernel,
                               std::string_view code, VkPipelineLayout layout,
                               VkPipelineCache cache) {
  const VolkDeviceTable& vk = context.vk();
  const std::string doing = absl::StrFormat("compiling the kernel \"%s\"", kernel.name);
  const Owned<VkShaderModule> shader =
      context.Create(vk.vkCreateShaderModule, vk.vkDestroyShaderModule,
                     {.sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                      .codeSize = static_cast<size_t>(kernel.code_bytes),
                      .pCode = reinterpret_cast<const uint32_t*>(&code[kernel.code_offset])},
                     doing.c_str());
  const VkComputePipelineCreateInfo info{
      .sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
      .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                .module = shader.get(),
                .pName = "main"},
      .layout = layout};
  VkPipeline pipeline = VK_NULL_HANDLE;
  Check(vk.vkCreateComputePipelines(context.device(), cache, 1, &info, nullptr, &pipeline),
        doing.c_str());
  return {context.device(), pipeline, vk.vkDestroyPipeline};
}

// Empty if the driver cannot give it.
std::string ContentsOf(const Context& context, VkPipelineCache cache) {
  const auto get = context.vk().vkGetPipelineCacheData;
  size_t bytes = 0;
  if (get(context.device(), cache, &bytes, nullptr) != VK_SUCCESS) return "";
  std::string contents(bytes, '\0');
  if (get(context.device(), cache, &bytes, contents.data()) != VK_SUCCESS) return "";
  contents.resize(bytes);
  return contents;
}

}  // namespace

Pipelines::Pipelines(const Context& context, const Program& program, std::string_view code)
    : pipelines_(program.kernels.size()) {
  const CodeCache disk = CodeCache::Of(context.adapter().kind);
  const std::string key = context.adapter().identity + std::string(code);
  const std::string saved = disk.Load(key);
  const Owned<VkPipelineCache> cache =
      context.Create(context.vk().vkCreatePipelineCache, context.vk().vkDestroyPipelineCache,
                     {.sType = VK_STRUCTURE_TYPE_PIPELINE_CACHE_CREATE_INFO,
                      .initialDataSize = saved.size(),
                      .pInitialData = saved.empty() ? nullptr : saved.data()},
                     kDoing);

  for (const Program::Launch& launch : program.launches) {
    if (PipelineOf(launch) != VK_NULL_HANDLE) continue;
    const uint32_t count = BindingCount(launch);
    if (!layouts_.contains(count)) layouts_[count] = MakeLayout(context, count);
    pipelines_[launch.kernel] = MakePipeline(context, program.kernels[launch.kernel], code,
                                             layouts_[count].pipeline.get(), cache.get());
  }

  // Drivers may reorder what they were given, so only growth shows that there is more to save.
  const std::string contents = ContentsOf(context, cache.get());
  if (contents.size() > saved.size()) disk.Store(key, contents);
}

const Pipelines::Layout& Pipelines::LayoutOf(const Program::Launch& launch) const {
  return layouts_.at(BindingCount(launch));
}

}  // namespace ferry::vulkan
