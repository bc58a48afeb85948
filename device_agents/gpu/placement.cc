#include "device_agents/gpu/placement.h"

#include <algorithm>
#include <cstring>

namespace ferry {

std::vector<Region> Placement::ArgumentsOf(size_t step) const {
  const Program::Launch& launch = program_.launches[step];
  std::vector<Region> arguments;
  for (const uint32_t buffer : launch.buffers) arguments.push_back(Bound(buffer));
  if (!launch.errors.empty()) {
    arguments.push_back(Bound(layout_.errors_slot()) + layout_.launches[step].error_word);
  }
  return arguments;
}

Region Placement::ScalarsOf(size_t step) const {
  return Bound(layout_.scalars_slot()) + layout_.launches[step].scalars;
}

std::vector<Transfer> Placement::Uploads() const { return Transfers(/*up=*/true); }
std::vector<Transfer> Placement::Downloads() const { return Transfers(/*up=*/false); }

void Placement::Send(std::span<const Tensor> inputs) const {
  for (size_t i = 0; i < program_.buffers.size(); ++i) {
    if (!layout_.slots[i].sent) continue;
    std::copy_n(inputs[program_.buffers[i].index].bytes().data(), layout_.slots[i].bytes,
                OnHost(i).data);
  }
  std::ranges::copy(std::as_bytes(std::span(layout_.scalars)), OnHost(layout_.scalars_slot()).data);
  std::memset(OnHost(layout_.errors_slot()).data, 0, layout_.slots[layout_.errors_slot()].bytes);
}

void Placement::Receive(std::span<Tensor> outputs) const {
  ReportErrors();
  for (size_t i = 0; i < program_.buffers.size(); ++i) {
    if (!layout_.slots[i].returned) continue;
    std::copy_n(OnHost(i).data, layout_.slots[i].bytes,
                outputs[program_.buffers[i].index].mutable_data());
  }
}

Region Placement::Bound(size_t slot) const {
  const RunLayout::Slot& what = layout_.slots[slot];
  if (what.on_device) return memory_.device.At(layout_.device.places[slot]);
  if (what.sent || what.returned) return OnHost(slot);
  const Program::Buffer& buffer = program_.buffers[slot];
  return buffer.link ? memory_.state.At(buffer) : memory_.weights.At(program_.first_buffer + slot);
}

std::vector<Transfer> Placement::Transfers(bool up) const {
  std::vector<Transfer> transfers;
  for (size_t i = 0; i < layout_.slots.size(); ++i) {
    const RunLayout::Slot& slot = layout_.slots[i];
    if (!slot.on_device || slot.bytes == 0) continue;
    if (up && slot.sent) transfers.push_back({OnHost(i), Bound(i), slot.bytes});
    if (!up && slot.returned) transfers.push_back({Bound(i), OnHost(i), slot.bytes});
  }
  return transfers;
}

void Placement::ReportErrors() const {
  const std::byte* words = OnHost(layout_.errors_slot()).data;
  for (size_t step = 0; step < layout_.launches.size(); ++step) {
    const Program::Launch& launch = program_.launches[step];
    if (launch.errors.empty()) continue;
    uint32_t word = 0;
    std::memcpy(&word, words + layout_.launches[step].error_word, sizeof(word));
    if (word != 0) launch.Report(word);
  }
}

}  // namespace ferry
