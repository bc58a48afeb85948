// What the tests of all GPU back ends share.

#pragma once

#include <gmock/gmock.h>

#include <cstdlib>
#include <functional>
#include <memory>
#include <numeric>
#include <optional>
#include <ostream>
#include <string>
#include <vector>

#include "device_agents/gpu/gpu_device.h"
#include "tests/common/errors.h"
#include "tests/device_agents/gpu/test_modules.h"

namespace ferry::gpu_test {

using Ints = std::vector<int32_t>;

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

inline Ints StateOf(Executable& executable) {
  const Tensor y = OrThrow(executable.ReadState(0, {}));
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

// For the tests of one back end, which may change the adapter before they load a module.
template <typename Adapter>
class BackEndTest : public testing::Test {
 protected:
  absl::StatusOr<std::unique_ptr<Executable>> TryLoad(const Module& module,
                                                      const LoadOptions& options = {}) {
    return MakeGpuDevice(std::make_shared<Adapter>(adapter_), "test/gpu:0", {})
        ->Load(module, options);
  }
  std::unique_ptr<Executable> Load(const ModuleBuilder& builder) {
    return OrThrow(TryLoad(builder.Build()));
  }

  Adapter adapter_;
};

struct GpuSetUp {
  friend void PrintTo(const GpuSetUp& set_up, std::ostream* out) { *out << set_up.name; }

  std::string name;
  // Gives the adapter, or fails or skips the test.
  std::function<void(std::shared_ptr<GpuAdapter>&)> open;
};

// The tests of runs_test.cc. Each back end instantiates them.
class AnyGpuTest : public testing::TestWithParam<GpuSetUp> {
 protected:
  void SetUp() override { GetParam().open(adapter_); }

  const std::string& kind() const { return adapter_->kind; }
  std::unique_ptr<Executable> Load(const ModuleBuilder& builder, const LoadOptions& options = {}) {
    return OrThrow(MakeGpuDevice(adapter_, "test/gpu:0", {})->Load(builder.Build(), options));
  }

  std::shared_ptr<GpuAdapter> adapter_;
};

}  // namespace ferry::gpu_test
