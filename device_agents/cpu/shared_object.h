// A module's code, loaded into this process without touching a file system.

#pragma once

#include <memory>
#include <string>

#include "common/bytes.h"
#include "common/file.h"
#include "device_agents/cpu/kernel_abi.h"

namespace ferry {

class SharedObject {
 public:
  // Throws Error if `image` is not a shared object for this machine.
  explicit SharedObject(const Bytes& image);

  // Valid while this lives. Throws Error if there is no such kernel.
  KernelFunction FindKernel(const std::string& name) const;

 private:
  struct Unloader {
    void operator()(void* handle) const;
  };

  // The loader knows an object by its path, which holds this descriptor's number. So it is declared
  // first, to be closed last.
  FileDescriptor file_;
  std::unique_ptr<void, Unloader> handle_;
};

}  // namespace ferry
