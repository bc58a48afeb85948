// Takes from a worker all that a module has no need of. docs/security.md says what that promises.

#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace ferry {

struct Confinement {
  bool enabled = true;
  // The most private memory that one worker may have.
  int64_t memory_bytes = 0;
  // What a GPU's driver may read beyond the usual places.
  std::vector<std::string> driver_paths;
  // Files and folders that it is a gap for a module to be able to read.
  std::vector<std::string> secrets;
};

// For a worker that has one thread, before it sees a module for a device of this kind. Returns what
// the system would not do, each as what a module is then still able to.
std::vector<std::string> Confine(const std::string& kind, const Confinement& confinement);

// Once the module is loaded: an OpenCL driver may have needed to run a compiler until then.
void FinishConfining(const std::string& kind, const Confinement& confinement);

}  // namespace ferry
