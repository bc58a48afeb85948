// What the kernels of test_kernels.ptx do.

#include <algorithm>
#include <bit>

#include "tests/device_agents/cuda/fake_driver.h"

namespace ferry::fake_cuda {

void RunTestKernel(const KernelLaunch& launch) {
  const auto at = [&](size_t buffer, int64_t index) -> int32_t& {
    const uint64_t address = *static_cast<const uint64_t*>(launch.parameters[buffer]) + (4 * index);
    const auto holds = [&](std::span<std::byte> region) {
      return address - std::bit_cast<uintptr_t>(region.data()) <= region.size() - 4;
    };
    if (std::ranges::none_of(launch.memory, holds)) throw std::out_of_range("an illegal address");
    return *std::bit_cast<int32_t*>(address);
  };
  const auto number = [&](size_t index) {
    return *static_cast<const int32_t*>(launch.parameters.last(3)[index]);
  };
  const int64_t first = int64_t{number(0)} * launch.threads;
  const int64_t end =
      std::min<int64_t>(first + (int64_t{launch.blocks} * launch.threads), number(1));
  const int32_t size = number(2);
  for (int64_t i = first; i < end; ++i) {
    const int32_t x = at(0, i);
    if (launch.entry == "increment") at(1, i) = x + 1;
    if (launch.entry == "wild") at(1, i) = at(0, x);
    if (launch.entry == "add") at(1, i) = x + (size == 0 ? 0 : at(2, i % size));
    if (launch.entry == "gather") {
      if (x < 0 || x >= size) at(3, 0) = x < 0 ? 1 : 2;
      at(1, i) = at(2, std::clamp(x, 0, size - 1));
    }
  }
}

}  // namespace ferry::fake_cuda
