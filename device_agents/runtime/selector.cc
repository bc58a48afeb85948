#include "device_agents/runtime/selector.h"

#include <algorithm>
#include <array>
#include <map>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "common/status.h"

namespace ferry {
namespace {

constexpr std::array<std::string_view, 4> kKinds = {"cpu", "vulkan", "cuda", "opencl"};

bool IsLabel(const std::string& term) { return term.find('=') != std::string::npos; }

bool GivesKind(const std::string& term) {
  return !IsLabel(term) &&
         (term.find_first_of("/:") != std::string::npos || std::ranges::count(kKinds, term) > 0);
}

bool Meets(const proto::DeviceInfo& device, const std::string& term) {
  if (IsLabel(term)) {
    const size_t equals = term.find('=');
    const auto label = device.labels().find(term.substr(0, equals));
    return label != device.labels().end() && label->second == term.substr(equals + 1);
  }
  const std::string& id = device.id();
  const std::string agent = AgentOf(id);
  if (!GivesKind(term)) return term == agent;
  return term == id || term == agent + "/" + device.kind() || agent + "/" + term == id ||
         term == device.kind();
}

bool MeetsAll(const proto::DeviceInfo& device, const std::vector<std::string>& terms) {
  return std::ranges::all_of(terms, [&](const std::string& term) { return Meets(device, term); });
}

std::vector<std::string> ParseTerms(const std::string& selector) {
  if (selector == "all") return {};
  if (selector.empty()) return {"cpu"};
  std::vector<std::string> terms = absl::StrSplit(selector, ',');
  for (const std::string& term : terms) {
    if (term.empty() || term.starts_with('=')) {
      Fail(
          "the device selector \"%s\" has an empty part; write it like cpu, board/cpu:0 or "
          "KEY=VALUE,cpu",
          selector);
    }
  }
  if (std::ranges::none_of(terms, GivesKind)) terms.emplace_back("cpu");
  return terms;
}

std::string Listing(std::span<const proto::DeviceInfo> devices,
                    std::span<const std::string> notes) {
  std::string text = devices.empty() ? "there are no devices" : "the devices are:";
  for (const proto::DeviceInfo& device : devices) {
    const std::map<std::string, std::string> labels(device.labels().begin(), device.labels().end());
    absl::StrAppendFormat(&text, "\n  %s (%s)%s%s", device.id(), device.name(),
                          labels.empty() ? "" : " ",
                          absl::StrJoin(labels, ",", absl::PairFormatter("=")));
  }
  for (const std::string& note : notes) text += "\nnote: " + note;
  return text;
}

}  // namespace

bool IsPlainName(const std::string& name) {
  return !name.empty() && std::ranges::all_of(name, [](char c) {
    return absl::ascii_isalnum(c) || c == '.' || c == '-' || c == '_';
  });
}

bool CanNameAgent(const std::string& name) {
  return IsPlainName(name) && name != "all" && !GivesKind(name);
}

std::string AgentOf(const std::string& id) { return id.substr(0, id.rfind('/')); }

std::string KindOf(const std::string& id) {
  const std::string last = id.substr(id.rfind('/') + 1);
  return last.substr(0, last.find(':'));
}

bool SelectorAllows(std::string_view selector, const std::string& kind) {
  const auto terms = Catch([&] { return ParseTerms(std::string(selector)); });
  return terms.ok() && std::ranges::all_of(*terms, [&](const std::string& term) {
           return !GivesKind(term) || KindOf(term) == kind;
         });
}

std::function<bool(const proto::DeviceInfo&)> DeviceMatcher(std::string_view selector) {
  const auto terms = Catch([&] { return ParseTerms(std::string(selector)); });
  return
      [terms](const proto::DeviceInfo& device) { return terms.ok() && MeetsAll(device, *terms); };
}

absl::StatusOr<std::vector<int>> SelectDevices(std::span<const proto::DeviceInfo> devices,
                                               std::string_view selector,
                                               std::span<const std::string> notes) {
  FERRY_ASSIGN_OR_RETURN(const std::vector<std::string> terms,
                         Catch([&] { return ParseTerms(std::string(selector)); }));
  std::vector<int> matches;
  for (int i = 0; i < std::ssize(devices); ++i) {
    if (MeetsAll(devices[i], terms)) matches.push_back(i);
  }
  if (matches.empty()) {
    return absl::NotFoundError(absl::StrFormat("no device matches \"%s\"; %s",
                                               selector.empty() ? "cpu" : selector,
                                               Listing(devices, notes)));
  }
  return matches;
}

absl::StatusOr<int> SelectDevice(std::span<const proto::DeviceInfo> devices,
                                 std::string_view selector, std::span<const std::string> notes) {
  FERRY_ASSIGN_OR_RETURN(const std::vector<int> matches, SelectDevices(devices, selector, notes));
  const auto idle = std::ranges::find_if(matches, [&](int i) { return !devices[i].busy(); });
  return idle == matches.end() ? matches.front() : *idle;
}

}  // namespace ferry
