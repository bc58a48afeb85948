#include "device_agents/vulkan/adapter.h"

#include <algorithm>
#include <cstdlib>
#include <string_view>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "common/status.h"
#include "device_agents/runtime/blocks.h"
#include "device_agents/vulkan/result.h"

namespace ferry::vulkan {
namespace {

constexpr uint32_t kArmVendor = 0x13b5;
// Some drivers allow billions, which no kernel could use.
constexpr uint32_t kMaxBindings = 1024;

std::string VersionText(uint32_t version) {
  return absl::StrFormat("%d.%d", VK_API_VERSION_MAJOR(version), VK_API_VERSION_MINOR(version));
}

VkInstance CreateInstance() {
  // Mesa's layer for choosing a default GPU asks the display server, so it would make ids depend on
  // the desktop, and it prints errors on a machine that has none.
  setenv("NODEVICE_SELECT", "1", /*overwrite=*/0);
  if (volkInitialize() != VK_SUCCESS) {
    Fail("the loader, libvulkan.so.1, was not found; install it (on Debian, libvulkan1)");
  }
  if (const uint32_t version = volkGetInstanceVersion(); version < VK_API_VERSION_1_1) {
    Fail("the loader is for Vulkan %s, but 1.1 is needed; upgrade it", VersionText(version));
  }
  const VkApplicationInfo application{.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                      .pEngineName = "TensorFerry",
                                      .apiVersion = VK_API_VERSION_1_1};
  const VkInstanceCreateInfo info{.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                                  .pApplicationInfo = &application};
  VkInstance instance = VK_NULL_HANDLE;
  const VkResult result = vkCreateInstance(&info, nullptr, &instance);
  if (result == VK_ERROR_INCOMPATIBLE_DRIVER) {
    Fail("no driver was found; install the GPU's (on Debian, often mesa-vulkan-drivers)");
  }
  Check(result, "starting");
  volkLoadInstanceOnly(instance);
  return instance;
}

// volk holds the functions of one instance, so a process has only one.
VkInstance Instance() {
  static const VkInstance kInstance = CreateInstance();
  return kInstance;
}

std::vector<VkPhysicalDevice> PhysicalDevices() {
  const VkInstance instance = Instance();
  uint32_t count = 0;
  const VkResult counted = vkEnumeratePhysicalDevices(instance, &count, nullptr);
  // The loader answers with this error when every driver is for hardware that is not there.
  if (counted == VK_ERROR_INITIALIZATION_FAILED || (counted == VK_SUCCESS && count == 0)) {
    Fail("no driver found a device; install the GPU's driver, and check access to /dev/dri");
  }
  Check(counted, "listing devices");
  std::vector<VkPhysicalDevice> devices(count);
  Check(vkEnumeratePhysicalDevices(instance, &count, devices.data()), "listing devices");
  devices.resize(count);
  return devices;
}

GpuAdapter::Type TypeOf(VkPhysicalDeviceType type) {
  switch (type) {
    case VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU: return GpuAdapter::Type::kDiscrete;
    case VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU: return GpuAdapter::Type::kIntegrated;
    case VK_PHYSICAL_DEVICE_TYPE_CPU: return GpuAdapter::Type::kSoftware;
    default: return GpuAdapter::Type::kOther;
  }
}

bool HasExtension(VkPhysicalDevice device, std::string_view name) {
  uint32_t count = 0;
  Check(vkEnumerateDeviceExtensionProperties(device, nullptr, &count, nullptr), "listing devices");
  std::vector<VkExtensionProperties> extensions(count);
  Check(vkEnumerateDeviceExtensionProperties(device, nullptr, &count, extensions.data()),
        "listing devices");
  return std::ranges::any_of(extensions, [&](auto& each) { return each.extensionName == name; });
}

// `chained` is a structure that extends VkPhysicalDeviceProperties2.
template <typename Chained>
Chained Query(VkPhysicalDevice device, Chained chained) {
  VkPhysicalDeviceProperties2 properties{.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2,
                                         .pNext = &chained};
  vkGetPhysicalDeviceProperties2(device, &properties);
  return chained;
}

bool HasDotProduct(VkPhysicalDevice device) {
  if (!HasExtension(device, VK_KHR_SHADER_INTEGER_DOT_PRODUCT_EXTENSION_NAME)) return false;
  VkPhysicalDeviceShaderIntegerDotProductFeatures dot{
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_FEATURES};
  VkPhysicalDeviceFeatures2 features{.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2,
                                     .pNext = &dot};
  vkGetPhysicalDeviceFeatures2(device, &features);
  return dot.shaderIntegerDotProduct != 0;
}

std::string DriverName(VkPhysicalDevice device, const VkPhysicalDeviceProperties& properties) {
  if (!HasExtension(device, VK_KHR_DRIVER_PROPERTIES_EXTENSION_NAME)) {
    return absl::StrFormat("vendor %#x, version %#x", properties.vendorID,
                           properties.driverVersion);
  }
  // NOLINTBEGIN(bugprone-invalid-enum-default-initialization): the driver fills in its id.
  const auto driver = Query<VkPhysicalDeviceDriverProperties>(
      device, {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_DRIVER_PROPERTIES});
  // NOLINTEND(bugprone-invalid-enum-default-initialization)
  const std::string version = driver.driverInfo;
  return driver.driverName + (version.empty() ? "" : " " + version);
}

// Lavapipe ends loops early in Mesa 22, and does not in Mesa 25. Versions between count as capped.
int64_t LoopTrips(const std::string& driver) {
  if (!driver.starts_with("llvmpipe")) return 0;
  // "llvmpipe Mesa 22.3.6 (LLVM 15.0.6)".
  const std::vector<std::string> words = absl::StrSplit(driver, absl::ByAnyChar(" ."));
  int major = 0;
  return words.size() > 2 && absl::SimpleAtoi(words[2], &major) && major >= 25 ? 0 : 65535;
}

void Describe(const VkPhysicalDeviceProperties& properties, Adapter& adapter) {
  const VkPhysicalDevice device = adapter.handle;
  const auto allocations = Query<VkPhysicalDeviceMaintenance3Properties>(
      device, {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MAINTENANCE_3_PROPERTIES});
  adapter.SetAllocationLimit(allocations.maxMemoryAllocationSize);
  adapter.SetType(TypeOf(properties.deviceType));
  proto::GpuDescription& gpu = adapter.gpu;
  gpu.set_driver(DriverName(device, properties));
  gpu.set_fast_shared_memory(!gpu.software() && properties.vendorID != kArmVendor);
  VkPhysicalDeviceFeatures features;
  vkGetPhysicalDeviceFeatures(device, &features);
  if (features.shaderFloat64) gpu.add_features(kFloat64Feature);
  if (HasDotProduct(device)) gpu.add_features(kInt8DotFeature);

  const VkPhysicalDeviceLimits& has = properties.limits;
  proto::GpuLimits& limits = *gpu.mutable_limits();
  limits.set_workgroup_size(
      std::min(has.maxComputeWorkGroupInvocations, has.maxComputeWorkGroupSize[0]));
  limits.set_shared_bytes(has.maxComputeSharedMemorySize);
  // The scalars take one resource.
  limits.set_bindings(std::min({has.maxPerStageDescriptorStorageBuffers, kMaxBindings,
                                has.maxDescriptorSetStorageBuffers, has.maxPerStageResources - 1}));
  limits.set_binding_bytes(std::min<int64_t>(has.maxStorageBufferRange, limits.binding_bytes()) /
                           kGpuAlignment * kGpuAlignment);
  limits.set_loop_trips(LoopTrips(gpu.driver()));
}

// Takes the first queue that computes, unless only a later one has timestamps.
void ChooseQueue(Adapter& adapter) {
  uint32_t count = 0;
  vkGetPhysicalDeviceQueueFamilyProperties(adapter.handle, &count, nullptr);
  std::vector<VkQueueFamilyProperties> families(count);
  vkGetPhysicalDeviceQueueFamilyProperties(adapter.handle, &count, families.data());
  const auto merit = [](const VkQueueFamilyProperties& family) {
    if ((family.queueFlags & VK_QUEUE_COMPUTE_BIT) == 0) return 0;
    return family.timestampValidBits == 0 ? 1 : 2;
  };
  const auto best = std::ranges::max_element(families, {}, merit);
  if (best == families.end() || merit(*best) == 0) Fail("%s cannot compute", adapter.name);
  adapter.queue_family = best - families.begin();
  adapter.timestamp_bits = best->timestampValidBits;
}

Adapter MakeAdapter(VkPhysicalDevice device) {
  VkPhysicalDeviceProperties properties;
  vkGetPhysicalDeviceProperties(device, &properties);
  if (properties.apiVersion < VK_API_VERSION_1_1) {
    Fail("the driver of %s is for Vulkan %s, but 1.1 is needed; upgrade it", properties.deviceName,
         VersionText(properties.apiVersion));
  }
  Adapter adapter;
  adapter.handle = device;
  adapter.kind = adapter.target = "vulkan";
  adapter.name = properties.deviceName;
  Describe(properties, adapter);
  adapter.max_workgroups = properties.limits.maxComputeWorkGroupCount[0];
  adapter.shares_memory = adapter.takes_host_memory();
  adapter.scalars_in_memory = true;
  adapter.nanoseconds_per_tick = properties.limits.timestampPeriod;
  adapter.identity = absl::StrFormat("%x %x %x ", properties.vendorID, properties.deviceID,
                                     properties.driverVersion);
  adapter.identity.append(std::begin(properties.pipelineCacheUUID),
                          std::end(properties.pipelineCacheUUID));
  vkGetPhysicalDeviceMemoryProperties(device, &adapter.memory);
  ChooseQueue(adapter);
  return adapter;
}

bool FloorIsAsked() {
  const char* variable = std::getenv("FERRY_VULKAN_LIMITS");
  const std::string value = variable == nullptr ? "" : variable;
  if (!value.empty() && value != "floor") {
    Fail("FERRY_VULKAN_LIMITS is \"%s\"; set it to \"floor\", or unset it", value);
  }
  return !value.empty();
}

// To what Vulkan 1.1 guarantees. A cap on loops is a fault of the driver, so it stays.
void LowerToFloor(Adapter& adapter) {
  proto::GpuLimits& limits = *adapter.gpu.mutable_limits();
  limits.set_workgroup_size(128);
  limits.set_shared_bytes(16 << 10);
  limits.set_bindings(4);
  limits.set_binding_bytes(128 << 20);
  adapter.gpu.clear_features();
  adapter.max_workgroups = 65535;
  adapter.max_allocation_bytes = 1 << 30;
  adapter.shares_memory = false;
}

}  // namespace

Adapters<Adapter> FindAdapters() {
  return CollectAdapters<Adapter>([](const auto& add) {
    const bool floor = FloorIsAsked();
    for (const VkPhysicalDevice device : PhysicalDevices()) {
      add([&] {
        Adapter adapter = MakeAdapter(device);
        if (floor) LowerToFloor(adapter);
        return adapter;
      });
    }
  });
}

}  // namespace ferry::vulkan
