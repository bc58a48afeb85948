// Copies to and from memory that the host cannot reach, through a small buffer that it can.

#pragma once

#include <cstdint>
#include <vector>

#include "common/bytes.h"
#include "device_agents/gpu/memory_pool.h"

namespace ferry {

class Staging {
 public:
  // `total_bytes` is about what will pass, in multiples of kGpuAlignment and not 0.
  Staging(const GpuAdapter& adapter, GpuDriver& driver, int64_t total_bytes);

  // The copy is complete only after Flush().
  void Upload(const Bytes& source, Region destination);
  void Flush();
  void Download(Region source, Bytes& destination);

 private:
  GpuDriver& driver_;
  MemoryPool buffer_;
  int64_t filled_ = 0;
  std::vector<Transfer> pending_;
};

}  // namespace ferry
