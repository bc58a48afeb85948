// A client for tests to kill or stop: it benchmarks without end on the agent at the address given.

#include <climits>
#include <vector>

#include "common/status.h"
#include "rpc/remote.h"
#include "tests/device_agents/test_modules.h"

namespace ferry {
namespace {

int BenchForEver(const char* address) {
  const auto server = OrThrow(Connect({address}));
  const auto device = server->Open(OrThrow(server->ListDevices()).devices.front());
  const auto executable = OrThrow(device->Load(SlowModule(), {.threads = 1}));
  const std::vector inputs = {Tensor::FromInts(DType::kFloat32, {1}, {1})};
  return executable->Bench(inputs, {.runs = INT_MAX}, {}).ok() ? 0 : 1;
}

}  // namespace
}  // namespace ferry

int main(int argc, char** argv) { return argc == 2 ? ferry::BenchForEver(argv[1]) : 2; }
