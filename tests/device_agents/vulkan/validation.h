// Runs a test program's Vulkan work under the Khronos validation layer, with synchronization
// validation on. Link ferry_vulkan_validation, and start each test that uses Vulkan, or its
// SetUp(), with FERRY_NEEDS_VULKAN(). From then on any message of the layer fails the test that
// caused it, also from a process that the test starts. No test may open Vulkan before the first
// such line.

#pragma once

#include <gtest/gtest.h>

#include <optional>
#include <string>

namespace ferry {

// The first call turns the layer on, gives the process an empty FERRY_CACHE_DIR unless it has one,
// and opens Vulkan. Returns what is missing, if there is no device or no layer; when CI is set,
// that also fails the test.
std::optional<std::string> StartValidatedVulkan();

// The messages that have not yet failed a test, and now will not.
std::string TakeValidationMessages();

}  // namespace ferry

#define FERRY_NEEDS_VULKAN() \
  if (const auto ferry_missing = ::ferry::StartValidatedVulkan()) GTEST_SKIP() << *ferry_missing
