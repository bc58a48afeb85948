// The first Vulkan device, under validation and behind a spy.

#pragma once

#include <gmock/gmock.h>

#include <cstdlib>
#include <memory>
#include <numeric>
#include <vector>

#include "device_agents/vulkan/adapter.h"
#include "device_agents/vulkan/vulkan_device.h"
#include "tests/common/errors.h"
#include "tests/device_agents/vulkan/driver_spy.h"
#include "tests/device_agents/vulkan/test_modules.h"
#include "tests/device_agents/vulkan/validation.h"

namespace ferry::vulkan {

using Ints = std::vector<int32_t>;

inline constexpr uint32_t kX = ModuleBuilder::kX;
inline constexpr uint32_t kY = ModuleBuilder::kY;

inline Ints Ramp(int count, int first = 0) {
  Ints values(count);
  std::iota(values.begin(), values.end(), first);
  return values;
}

inline std::vector<Tensor> Feed(const Ints& x) {
  Tensor tensor(DType::kInt32, {std::ssize(x)});
  std::ranges::copy(x, tensor.AsMutable<int32_t>().begin());
  return {tensor};
}

inline Ints Outcome(Executable& executable, const Ints& x) {
  const Tensor y = OrThrow(executable.Run(Feed(x), {})).outputs.at(0);
  return {y.As<int32_t>().begin(), y.As<int32_t>().end()};
}

// Sets an environment variable for a while.
class ScopedVariable {
 public:
  ScopedVariable(const char* name, const std::string& value) : name_(name) {
    if (const char* old = std::getenv(name)) old_ = old;
    setenv(name, value.c_str(), /*overwrite=*/1);
  }
  ScopedVariable(const ScopedVariable&) = delete;
  ScopedVariable& operator=(const ScopedVariable&) = delete;
  ~ScopedVariable() { old_ ? setenv(name_, old_->c_str(), /*overwrite=*/1) : unsetenv(name_); }

 private:
  const char* name_;
  std::optional<std::string> old_;
};

class VulkanTest : public testing::Test {
 protected:
  void SetUp() override {
    FERRY_NEEDS_VULKAN();
    const ScopedVariable variable("FERRY_VULKAN_LIMITS", limits_);
    adapter_ = FindAdapters().usable.at(0);
    spy_.Attach(adapter_);
  }

  absl::StatusOr<std::unique_ptr<Executable>> TryLoad(const Module& module) {
    return MakeDevice(adapter_, "test/vulkan:0", {})->Load(module, {});
  }
  std::unique_ptr<Executable> Load(const ModuleBuilder& builder) {
    return OrThrow(TryLoad(builder.Build()));
  }

  std::string limits_;
  Adapter adapter_;
  DriverSpy spy_;
};

class VulkanFloorTest : public VulkanTest {
 protected:
  VulkanFloorTest() { limits_ = "floor"; }
};

// Runs with the device's own limits, and again at the floor, where memory is staged.
class VulkanBothWaysTest : public VulkanTest, public testing::WithParamInterface<bool> {
 protected:
  VulkanBothWaysTest() { limits_ = GetParam() ? "floor" : ""; }
};

}  // namespace ferry::vulkan
