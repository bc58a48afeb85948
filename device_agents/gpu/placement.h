// A plan's buffers in a program's memory: where kernels find them, and how they travel.

#pragma once

#include <cstddef>
#include <span>
#include <utility>
#include <vector>

#include "common/tensor.h"
#include "device_agents/gpu/memory_pool.h"
#include "device_agents/gpu/run_layout.h"
#include "device_agents/gpu/state_memory.h"
#include "device_agents/gpu/weights.h"

namespace ferry {

// What all the plans of a program share.
struct ProgramMemory {
  Weights weights;
  // Behind RunLayout::host and RunLayout::device.
  MemoryPool host;
  MemoryPool device;
  StateMemory state;
};

class Placement {
 public:
  // The pools must hold `layout`. This is spoiled when they grow, and finds the state on the side
  // where it is now.
  Placement(const Program& program, const ProgramMemory& memory, RunLayout layout)
      : program_(program), memory_(memory), layout_(std::move(layout)) {}

  // A launch's buffers, whole, and then its error word if it has one.
  std::vector<Region> ArgumentsOf(size_t step) const;
  // Only with GpuAdapter::scalars_in_memory.
  Region ScalarsOf(size_t step) const;

  // What the device must copy before the first launch, and after the last.
  std::vector<Transfer> Uploads() const;
  std::vector<Transfer> Downloads() const;

  // The host's part, before and after a run. Receive() throws the Error of the first launch that
  // set its error word.
  void Send(std::span<const Tensor> inputs) const;
  void Receive(std::span<Tensor> outputs) const;

 private:
  Region OnHost(size_t slot) const { return memory_.host.At(layout_.host.places[slot]); }
  // Where kernels find it.
  Region Bound(size_t slot) const;
  std::vector<Transfer> Transfers(bool up) const;
  void ReportErrors() const;

  const Program& program_;
  const ProgramMemory& memory_;
  const RunLayout layout_;
};

}  // namespace ferry
