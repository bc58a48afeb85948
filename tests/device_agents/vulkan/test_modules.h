// Hand-made Vulkan modules, so that the back end is tested without the compiler. Each takes "x" and
// gives "y", both int32[n]. The kernels of test_shaders.comp read their first buffer, x, and write
// their second, y:
//
//   increment  y[i] = x[i] + 1, one element a task
//   wide       the same, with 256 invocations
//   roomy      the same, through 16,400 bytes of shared memory
//   double     the same, in float64
//   count      y[i] = x[i], by a loop of so many trips
//   add        y[i] = x[i] + table[i % size], where the table is a third buffer
//   gather     y[i] = table[x[i]], with an error word

#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "common/module.h"

namespace ferry::vulkan {

class ModuleBuilder {
 public:
  static constexpr uint32_t kX = 0;
  static constexpr uint32_t kY = 1;

  ModuleBuilder();

  // Each returns the buffer's index.
  uint32_t Constant(const std::vector<int32_t>& values);
  uint32_t Temporary(const std::string& bytes = "4*n");

  // A launch over n elements, of a node that is named as the kernel is.
  proto::Launch& Launch(const std::string& kernel, const std::vector<uint32_t>& buffers,
                        int64_t size = 1);

  proto::Variant& variant() { return *manifest_.mutable_variants(0); }
  Module Build() const;

 private:
  uint32_t AddBuffer(const proto::Buffer& buffer, const std::string& bytes);

  proto::Manifest manifest_;
  std::map<std::string, uint32_t> kernels_;
  std::string code_;
  std::string weights_;
};

// One launch of `kernel`, from x to y.
ModuleBuilder OneLaunch(const std::string& kernel);

}  // namespace ferry::vulkan
