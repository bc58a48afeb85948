// What the shared part of the GPU back ends knows of a device, and how devices are listed.

#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "common/status.h"
#include "device_agents/runtime/plan.h"
#include "proto/device.pb.h"

namespace ferry {

class GpuDriver;

// Kernels index with int32.
inline constexpr int64_t kMaxBufferBytes = INT32_MAX;

// The feature of a GpuDescription.
inline constexpr const char* kFloat64Feature = "float64";
inline constexpr const char* kInt8DotFeature = "int8_dot";

// A physical device, as a back end is to use it. Nothing else asks the driver for these facts, so
// lowering one here makes the back end keep to it.
struct GpuAdapter {
  // In the order that devices are listed.
  enum class Type : uint8_t { kDiscrete, kIntegrated, kOther, kSoftware };

  virtual ~GpuAdapter() = default;

  // Compiles a program that has passed RequireSupported(). The adapter and the program outlive the
  // result. Throws Error.
  virtual std::unique_ptr<GpuDriver> Open(const Program& program, std::string_view code) const = 0;

  // Each also fills in what follows from it.
  void SetType(Type value);
  void SetAllocationLimit(uint64_t bytes);

  bool Has(std::string_view feature) const;
  // Its memory is the machine's main memory.
  bool takes_host_memory() const { return type == Type::kIntegrated || type == Type::kSoftware; }

  // As in DeviceInfo.
  std::string kind;
  std::string name;
  std::string target;
  proto::GpuDescription gpu;

  Type type = Type::kOther;
  // What a slow device of its type does.
  Pace pace;
  // In one dispatch.
  int64_t max_workgroups = 0;
  int64_t max_allocation_bytes = 0;
  // Kernels work in mapped memory, so nothing is staged.
  bool shares_memory = false;
  // Kernels read their scalars from memory, rather than as arguments.
  bool scalars_in_memory = false;
};

template <typename Adapter>
struct Adapters {
  // Discrete GPUs first and software last.
  std::vector<Adapter> usable;
  // As FoundDevices::notes, without the kind.
  std::vector<std::string> notes;
};

// Calls `search`, which calls its argument with a function that makes an Adapter, once for each
// device. What the search throws, or one of those functions, becomes a note.
template <typename Adapter, typename Search>
Adapters<Adapter> CollectAdapters(const Search& search) {
  Adapters<Adapter> found;
  const auto note_failure = [&](const auto& work) {
    if (const absl::Status status = Catch(work); !status.ok()) {
      found.notes.emplace_back(status.message());
    }
  };
  note_failure([&] {
    search([&](const auto& make) { note_failure([&] { found.usable.push_back(make()); }); });
  });
  std::ranges::stable_sort(found.usable, {}, &Adapter::type);
  return found;
}

}  // namespace ferry
