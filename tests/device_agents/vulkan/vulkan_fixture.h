// The first Vulkan device, under validation and behind a spy.

#pragma once

#include <gmock/gmock.h>

#include <memory>
#include <string>

#include "device_agents/vulkan/adapter.h"
#include "tests/device_agents/gpu/gpu_fixture.h"
#include "tests/device_agents/vulkan/driver_spy.h"
#include "tests/device_agents/vulkan/validation.h"

namespace ferry::gpu_test {

using vulkan::Adapter;
using vulkan::DriverSpy;
using vulkan::FindAdapters;

inline constexpr const char* kKind = "vulkan";

class VulkanTest : public BackEndTest<Adapter> {
 protected:
  void SetUp() override {
    FERRY_NEEDS_VULKAN();
    const ScopedVariable variable("FERRY_VULKAN_LIMITS", limits_);
    adapter_ = FindAdapters().usable.at(0);
    spy_.Attach(adapter_);
  }

  std::string limits_;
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

}  // namespace ferry::gpu_test
