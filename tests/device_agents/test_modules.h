// Hand-made modules for the host's CPU, so that the runtime and the agent are tested without the
// compiler. Unless it says otherwise, each takes "x" and gives "y", both float32[n].

#pragma once

#include <cstdint>
#include <vector>

#include "common/module.h"

namespace ferry {

// y = x, bit for bit.
Module CopyModule();

// The same for uint8[n], whose size need not be a multiple of four.
Module CopyBytesModule();

// y[i] = x[i] + weights[i % weights.size()], in two launches with a temporary between them. Blob 0
// is the code, and blob 1 the weights.
Module AddModule(const std::vector<float>& weights);

// y[i] = table[x[i]], where x is int64[n]. An index outside the table sets the error word, which
// reads: node "lookup": an index is out of range.
Module GatherModule(const std::vector<float>& table);

// y = x, taking about a millisecond for each element, in tasks that can be stopped between.
Module SlowModule();

// Makes the system call that x, an int64[n], describes; test_kernels.cc says how.
Module SystemCallModule();

// Its kernel raises SIGSEGV.
Module CrashModule();

// Its kernel never returns, so only ending the process stops it.
Module SpinModule();

}  // namespace ferry
