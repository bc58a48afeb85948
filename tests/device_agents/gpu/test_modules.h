// Hand-made GPU modules, so that the back ends are tested without the compiler. Each takes "x" and
// gives "y", both int32[n]. Kernels read their first buffer, x, and write their second, y:
//
//   increment  y[i] = x[i] + 1, one element a task
//   add        y[i] = x[i] + table[i % size], where the table is a third buffer
//   gather     y[i] = table[x[i]], with an error word
//
// The test kernels in each back end's folder have these, and some of their own.

#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "common/module.h"

namespace ferry::gpu_test {

// The buffers of x and y.
inline constexpr uint32_t kX = 0;
inline constexpr uint32_t kY = 1;

class ModuleBuilder {
 public:
  explicit ModuleBuilder(std::string kind);

  // Each returns the buffer's index.
  uint32_t Constant(const std::vector<int32_t>& values);
  uint32_t Temporary(const std::string& bytes = "4*n");

  // A launch over n elements, of a node that is named as the kernel is.
  proto::Launch& Launch(const std::string& kernel, const std::vector<uint32_t>& buffers,
                        int64_t size = 1);

  proto::Variant& variant() { return *manifest_.mutable_variants(0); }
  Module Build() const;

 private:
  void AddKernel(const std::string& name);
  uint32_t AddBuffer(const proto::Buffer& buffer, const std::string& bytes);

  std::string kind_;
  proto::Manifest manifest_;
  std::map<std::string, uint32_t> kernels_;
  std::string code_;
  std::string weights_;
};

// One launch of `kernel`, from x to y.
ModuleBuilder OneLaunch(const std::string& kind, const std::string& kernel);

// y = x + 100 * steps, with a constant and a temporary for each step.
ModuleBuilder Chain(const std::string& kind, int steps);

// y = x + 2, in two launches with one of no tasks between them.
ModuleBuilder WithAnIdleLaunch(const std::string& kind);

}  // namespace ferry::gpu_test
