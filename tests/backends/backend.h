// The one suite that every back end passes. Each test runs once for each kind of device.

#pragma once

#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "tests/backends/differential.h"

namespace ferry {

class Backend : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override;

  const std::vector<Target>& targets() const { return targets_; }

  // On each target, compiled once for its symbols and once for each set of their values.
  void ExpectRight(const std::string& text, const std::vector<SymbolValues>& sizes = {{}}) const;
  void ExpectRightOn(const std::string& text, const std::vector<Tensor>& inputs) const;

 private:
  std::vector<Target> targets_;
};

// For what only GPUs have to get right.
class GpuBackend : public Backend {};

}  // namespace ferry
