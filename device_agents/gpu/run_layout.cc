#include "device_agents/gpu/run_layout.h"

#include <algorithm>
#include <map>
#include <optional>
#include <utility>

namespace ferry {
namespace {

using Kind = Program::Buffer::Kind;

// Fills in the launches and the scalars, and returns the bytes of the error words.
int64_t LayOutLaunches(const GpuAdapter& adapter, const Program& program, const Plan& plan,
                       RunLayout& layout) {
  std::map<std::vector<int64_t>, int64_t> offsets;  // Equal lists are sent once.
  int64_t error_bytes = 0;
  for (size_t step = 0; step < plan.launches.size(); ++step) {
    const Plan::Launch& launch = plan.launches[step];
    const auto end = static_cast<int64_t>(layout.scalars.size() * sizeof(int32_t));
    const auto [entry, added] = offsets.try_emplace(launch.scalars, end);
    if (added && adapter.scalars_in_memory) {
      layout.scalars.insert(layout.scalars.end(), launch.scalars.begin(), launch.scalars.end());
      layout.scalars.resize((end + ScalarBytes(launch)) / sizeof(int32_t));
    }
    layout.launches.push_back({.scalars = entry->second, .error_word = error_bytes});
    if (!program.launches[step].errors.empty()) error_bytes += kGpuAlignment;
  }
  return error_bytes;
}

}  // namespace

int64_t ScalarBytes(const Plan::Launch& launch) {
  return AlignBytes(std::max<int64_t>(launch.scalars.size(), 1) * sizeof(int32_t), kGpuAlignment);
}

RunLayout LayOutRun(const GpuAdapter& adapter, const Program& program, const Plan& plan) {
  RunLayout layout;
  std::vector<ArenaBuffer> host;
  std::vector<ArenaBuffer> device;
  const auto add = [&](RunLayout::Slot slot, std::optional<Lifetime> lifetime) {
    if (!lifetime) slot = {.bytes = slot.bytes};
    const bool on_host = slot.sent || slot.returned;
    slot.on_device = lifetime && !(on_host && adapter.shares_memory);
    // Staged copies come before the first launch and after the last.
    if (slot.sent) lifetime->first = 0;
    if (slot.returned) lifetime->last = static_cast<int>(program.launches.size());
    // An empty buffer must have something to bind.
    const int64_t room = std::max<int64_t>(slot.bytes, 1);
    host.push_back({.bytes = on_host ? room : 0});
    device.push_back(slot.on_device ? ArenaBuffer{room, *lifetime} : ArenaBuffer{});
    layout.slots.push_back(slot);
  };

  for (size_t i = 0; i < program.buffers.size(); ++i) {
    const Program::Buffer& buffer = program.buffers[i];
    add({.bytes = plan.buffer_bytes[i],
         .sent = buffer.kind == Kind::kInput,
         .returned = buffer.kind == Kind::kOutput},
        buffer.kind == Kind::kConstant || buffer.link ? std::nullopt : buffer.lifetime);
  }
  const int64_t error_bytes = LayOutLaunches(adapter, program, plan, layout);
  const Lifetime always{0, static_cast<int>(program.launches.size())};
  add({.bytes = static_cast<int64_t>(layout.scalars.size() * sizeof(int32_t)), .sent = true},
      always);
  add({.bytes = error_bytes, .sent = true, .returned = true}, always);

  layout.host = LayOutBlocks(std::move(host), adapter.max_allocation_bytes);
  layout.device = LayOutBlocks(std::move(device), adapter.max_allocation_bytes);
  return layout;
}

}  // namespace ferry
