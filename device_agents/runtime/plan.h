// A program with numbers for its sizes: all that a run needs to know for one set of input shapes.

#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "common/tensor.h"
#include "device_agents/runtime/arena.h"
#include "device_agents/runtime/program.h"

namespace ferry {

struct Plan {
  // No count here is negative.
  struct Launch {
    std::vector<int64_t> scalars;
    int64_t tasks = 0;
    int64_t flops = 0;
    int64_t bytes = 0;
    bool has_scratch = false;
  };

  // What it is a plan of: a whole program, or a segment.
  const Program* program = nullptr;
  std::vector<Dims> input_dims;
  std::vector<Dims> output_dims;
  int64_t input_bytes = 0;
  int64_t output_bytes = 0;
  // The first run with this plan was into the caller's tensors, so its outputs needed no memory.
  bool outputs_given = false;
  // One for each of the program's buffers.
  std::vector<int64_t> buffer_bytes;
  // Has an offset for each of the program's buffers; only those of temporaries mean anything.
  ArenaLayout arena;
  // The most that any launch needs for each thread.
  int64_t scratch_bytes = 0;
  // One for each of the program's.
  std::vector<Launch> launches;
};

// What a processor does in a nanosecond.
struct Pace {
  double flops = 1;
  double bytes = 1;
};

double GuessNanoseconds(const Plan::Launch& launch, const Pace& pace);

// Throws Error if the inputs do not suit the program.
Plan MakePlan(const Program& program, std::span<const Tensor> inputs);

// Whether MakePlan() would give `plan` for these inputs too. It allocates nothing.
bool PlanFits(const Program& program, const Plan& plan, std::span<const Tensor> inputs);

}  // namespace ferry
