// Where everything but the weights and the state lies during a run of one plan.

#pragma once

#include <cstdint>
#include <vector>

#include "device_agents/gpu/adapter.h"
#include "device_agents/runtime/blocks.h"
#include "device_agents/runtime/plan.h"
#include "device_agents/runtime/program.h"

namespace ferry {

// It has a slot for each of the program's buffers, then one for the scalars of all launches, and
// one for their error words. Those two travel as inputs and outputs do.
struct RunLayout {
  struct Slot {
    int64_t bytes = 0;
    // The host writes it before the run, or reads it afterwards. It then has a place in `host`.
    bool sent = false;
    bool returned = false;
    // It has a place in `device`, and kernels use that one.
    bool on_device = false;
  };

  // Offsets in the last two slots.
  struct Launch {
    int64_t scalars = 0;
    int64_t error_word = 0;
  };

  size_t scalars_slot() const { return slots.size() - 2; }
  size_t errors_slot() const { return slots.size() - 1; }

  std::vector<Slot> slots;
  BlockLayout host;
  BlockLayout device;
  std::vector<Launch> launches;
  // The contents of their slot, which is empty without GpuAdapter::scalars_in_memory.
  std::vector<int32_t> scalars;
};

// The bytes that the binding of a launch's scalars covers.
int64_t ScalarBytes(const Plan::Launch& launch);

// The plan has passed RequireSupported().
RunLayout LayOutRun(const GpuAdapter& adapter, const Program& program, const Plan& plan);

}  // namespace ferry
