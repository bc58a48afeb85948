// How much of the machine this process may use, as Linux reports it under /proc and /sys. Each
// function looks for those two in the folder `root`, so that tests can describe a machine.

#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace ferry {

// `count`, or the CPU quota of the process's cgroups, rounded up, if that is less.
int UsableCores(int count, const std::string& root = "");

// The whole machine's, whatever limits the process.
int64_t PhysicalMemory();

// The bytes that the process could still take before the machine, its cgroup or its own limit on
// data runs out.
std::optional<int64_t> AvailableMemory(const std::string& root = "");

// The size of a core's data cache at `level`, counting from 1.
std::optional<int64_t> DataCacheBytes(int core, int level, const std::string& root = "");

}  // namespace ferry
