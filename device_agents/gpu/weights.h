// A program's constants in device memory.

#pragma once

#include <cstdint>
#include <span>

#include "common/bytes.h"
#include "device_agents/gpu/memory_pool.h"
#include "device_agents/runtime/program.h"

namespace ferry {

class Weights {
 public:
  // Uploads every constant that a launch names. Throws Error.
  Weights(const GpuAdapter& adapter, GpuDriver& driver, const Program& program,
          std::span<const Bytes> blobs);

  // `buffer` is the index of such a constant.
  Region At(uint32_t buffer) const { return pool_.At(layout_.places[buffer]); }
  int64_t bytes() const { return pool_.bytes(); }

 private:
  MemoryPool pool_;
  BlockLayout layout_;
};

}  // namespace ferry
