// The one suite that every back end passes. Each test runs once for each kind of device.

#pragma once

#include <gtest/gtest.h>

#include <span>
#include <string>
#include <vector>

#include "tests/backends/differential.h"

namespace ferry {

class Backend : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override;

  const std::vector<Target>& targets() const { return targets_; }

  // PoCL takes about a second to build each module, and emulators are slow. So unless
  // FERRY_TEST_EVERYTHING is set, these get each case on one target only, and fewer random graphs.
  bool samples() const;

  // On each target, compiled once for its symbols and once for each set of their values.
  void ExpectRight(const std::string& text, const std::vector<SymbolValues>& sizes = {{}});
  void ExpectRightOn(const std::string& text, const std::vector<Tensor>& inputs);

 private:
  // All of them, or when sampling each in its turn.
  std::span<const Target> TargetsForCase();

  std::vector<Target> targets_;
  size_t cases_ = 0;
};

// For what only GPUs have to get right.
class GpuBackend : public Backend {};
// For the limits that only Vulkan has: windows onto large tensors, and a cap on loops.
class VulkanBackend : public Backend {};

}  // namespace ferry
