// libFuzzer's entry points. The first argument is --NAME, of a target.

#include <csignal>
#include <cstdint>
#include <cstdio>
#include <cstdlib>

#include "tests/fuzz/targets.h"

namespace {

const ferry::fuzz::Target& TheTarget(const char* name = "") {
  static const ferry::fuzz::Target target = ferry::fuzz::MakeTarget(name);
  return target;
}

}  // namespace

// NOLINTBEGIN(readability-non-const-parameter): libFuzzer declares these.
extern "C" int LLVMFuzzerInitialize(int* argc, char*** argv) {
  std::signal(SIGPIPE, SIG_IGN);
  TheTarget(*argc > 1 ? (*argv)[1] + 2 : "");
  return 0;
}
// NOLINTEND(readability-non-const-parameter)

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const absl::Status status = TheTarget()({reinterpret_cast<const char*>(data), size});
  if (!absl::IsInternal(status)) return 0;
  std::fprintf(stderr, "%s\n", status.ToString().c_str());
  std::abort();
}
