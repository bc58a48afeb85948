// A program's state in device memory. Each link has two buffers, whose roles swap after a run, so
// that nothing is copied. Functions here throw Error.

#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "common/bytes.h"
#include "device_agents/gpu/memory_pool.h"
#include "device_agents/runtime/program.h"

namespace ferry {

class StateMemory {
 public:
  StateMemory(const GpuAdapter& adapter, GpuDriver& driver, size_t links);

  // Which buffer of each link is the current one.
  int side() const { return side_; }
  void Advance() { side_ = 1 - side_; }
  // Changes whenever a buffer moves, which spoils the recordings made before.
  int64_t generation() const { return generation_; }

  bool IsWritten(size_t link) const { return written_[link]; }
  void Write(size_t link, const Bytes& contents);
  void Read(size_t link, Bytes& contents);

  // These take an input or an output that has a link. An input keeps its contents.
  void Reserve(const Program::Buffer& buffer, int64_t bytes);
  Region At(const Program::Buffer& buffer) const {
    return pools_[SideOf(buffer)][*buffer.link].At({});
  }

  int64_t bytes() const;

 private:
  int SideOf(const Program::Buffer& buffer) const {
    return buffer.kind == Program::Buffer::Kind::kInput ? side_ : 1 - side_;
  }
  void Grow(MemoryPool& pool, int64_t bytes);

  const GpuAdapter& adapter_;
  GpuDriver& driver_;
  std::array<std::vector<MemoryPool>, 2> pools_;
  std::vector<bool> written_;
  int side_ = 0;
  int64_t generation_ = 0;
};

}  // namespace ferry
