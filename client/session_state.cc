#include "client/session_state.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_join.h"
#include "common/status.h"
#include "device_agents/runtime/signature.h"

namespace ferry {
namespace {

uint32_t PlaceOf(const std::vector<Port>& ports, const std::string& name, const char* side) {
  const Port* port = FindPort(ports, name);
  if (port == nullptr) {
    Fail("the state names the %s \"%s\", but the model's %ss are: %s", side, name, side,
         Describe(ports));
  }
  return port - ports.data();
}

Tensor FirstValue(const Port& input, SymbolValues sizes) {
  if (input.default_value) return *input.default_value;
  for (const std::string& symbol : SymbolsOf({input})) sizes.emplace(symbol, 0);
  Tensor zeros(input.dtype, OutputDims(input, sizes));
  std::fill_n(zeros.mutable_data(), zeros.bytes().size(), std::byte{0});
  return zeros;
}

}  // namespace

std::vector<StateLink> LinksOf(const StateNames& names, const ModelInterface& interface) {
  std::vector<StateLink> links;
  for (const auto& [input, output] : names) {
    links.push_back(
        {PlaceOf(interface.inputs, input, "input"), PlaceOf(interface.outputs, output, "output")});
    if (interface.inputs[links.back().input].needs_value) {
      Fail("the value of input \"%s\" decides a shape, so it cannot be state", input);
    }
  }
  return links;
}

SessionState::SessionState(const StateNames& names, const std::vector<Port>& inputs,
                           const CallOptions& options)
    : inputs_(inputs), options_(options) {
  for (const auto& [input, output] : names) entries_.push_back({*FindPort(inputs, input), output});
}

void SessionState::Reset() {
  for (Entry& entry : entries_) entry = {entry.input, entry.output};
}

void SessionState::Set(const Feeds& values) {
  for (const auto& [input, value] : values) Find(input);
  CheckFeeds(inputs_, values);
  for (const auto& [input, value] : values) {
    Entry& entry = entries_[Find(input)];
    // What Get() gives before any run leaves its sizes open.
    const bool is_first = value.elements() == 0 && value == FirstValue(entry.input, {});
    entry.value = is_first ? std::nullopt : std::optional(value.Copy());
    entry.on_device = false;
  }
}

Tensor SessionState::Get(const std::string& input) {
  const size_t link = Find(input);
  const Entry& entry = entries_[link];
  if (entry.on_device) return OrThrow(holder_->ReadState(link, options_));
  return (entry.value ? *entry.value : FirstValue(entry.input, {})).Copy();
}

const std::string* SessionState::InputFedBy(const std::string& output) const {
  const auto found = std::ranges::find(entries_, output, &Entry::output);
  return found == entries_.end() ? nullptr : &found->input.name;
}

void SessionState::Exchange(Feeds& feeds) {
  const Feeds given = feeds;
  for (const Entry& entry : entries_) {
    if (entry.value) feeds.emplace(entry.input.name, *entry.value);
  }
  const SymbolValues sizes = CheckFeeds(inputs_, feeds);
  for (const Entry& entry : entries_) {
    if (!feeds.contains(entry.input.name)) feeds[entry.input.name] = FirstValue(entry.input, sizes);
  }
  // Nothing changes for a call that is refused.
  RequireAllInputs(inputs_, feeds);
  for (Entry& entry : entries_) {
    if (given.contains(entry.input.name)) Set({*given.find(entry.input.name)});
    if (!entry.value) entry.value = feeds.at(entry.input.name);
  }
}

void SessionState::MoveTo(std::shared_ptr<Executable> executable) {
  for (Entry& entry : entries_) {
    if (!entry.on_device || executable == holder_) continue;
    entry.value = Get(entry.input.name);
    entry.on_device = false;
  }
  holder_ = std::move(executable);
  for (size_t link = 0; link < entries_.size(); ++link) {
    Entry& entry = entries_[link];
    if (entry.on_device) continue;
    OrThrow(holder_->WriteState(link, *entry.value, options_));
    entry.value = Tensor::ShapeOnly(entry.input.dtype, entry.value->dims());
    entry.on_device = true;
  }
}

void SessionState::Advance(const std::vector<Port>& outputs, const SymbolValues& symbols) {
  for (Entry& entry : entries_) {
    const Port& output = *FindPort(outputs, entry.output);
    const bool found = std::ranges::any_of(output.shape, DependsOnData);
    entry.value = Tensor::ShapeOnly(
        entry.input.dtype, found ? Get(entry.input.name).dims() : OutputDims(output, symbols));
  }
}

size_t SessionState::Find(const std::string& input) const {
  std::vector<std::string> names;
  for (const Entry& entry : entries_) names.push_back(entry.input.name);
  const auto found = std::ranges::find(names, input);
  if (found == names.end()) {
    Fail("the session has no state \"%s\"; it has: %s", input,
         names.empty() ? "none" : absl::StrJoin(names, ", "));
  }
  return found - names.begin();
}

}  // namespace ferry
