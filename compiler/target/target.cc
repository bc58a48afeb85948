#include "compiler/target/target.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "common/host_cpu.h"
#include "compiler/target/families.h"

namespace ferry {
namespace {

// A board stands for its fastest cores, under a 64-bit system.
constexpr auto kOtherNames = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"rpi3", "aarch64:cortex-a53"},
    {"rpi4", "aarch64:cortex-a72"},
    {"rpi5", "aarch64:cortex-a76"},
    {"rk3588", "aarch64:cortex-a76"},
    {"jetson-orin", "aarch64:cortex-a78ae"},
    {"jetson-nano", "aarch64:cortex-a57"},
    {"graviton2", "aarch64:neoverse-n1"},
    {"graviton3", "aarch64:neoverse-v1"},
    {"graviton4", "aarch64:neoverse-v2"},
    {"arm64", "aarch64"},
    {"armhf", "armv7"},
    {"cuda", "cuda:sm_53"},
});

constexpr size_t kNearestNames = 4;
constexpr size_t kLongestName = 64;

std::vector<Target> NamedTargets() {
  std::vector<Target> targets = NamedCpuTargets();
  std::ranges::move(NamedGpuTargets(), std::back_inserter(targets));
  return targets;
}

// The fewest characters to insert, delete or replace.
size_t EditDistance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char c : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j < row.size(); ++j) {
      const size_t replaced = diagonal + (c == b[j - 1] ? 0 : 1);
      diagonal = std::exchange(row[j], std::min({replaced, row[j] + 1, row[j - 1] + 1}));
    }
  }
  return row.back();
}

std::string NearestNames(std::string_view unknown) {
  const std::string wanted = absl::AsciiStrToLower(std::string(unknown.substr(0, kLongestName)));
  std::vector<std::string> names = {"host"};
  for (const Target& target : NamedTargets()) names.push_back(target.name);
  for (const auto& [name, meaning] : kOtherNames) names.emplace_back(name);
  // Those that hold the word, such as a core's name alone, come first.
  std::ranges::stable_sort(names, {}, [&](const std::string& name) {
    return std::pair(name.find(wanted) == std::string::npos, EditDistance(name, wanted));
  });
  return absl::StrJoin(names.begin(), names.begin() + kNearestNames, ", ");
}

}  // namespace

bool Target::Has(std::string_view feature) const {
  return std::ranges::find(features, feature) != features.end();
}

absl::StatusOr<Target> ParseTarget(std::string_view name) {
  if (name == "host") return CpuTargetFor(DescribeHostCpu());
  for (const auto& [other_name, meaning] : kOtherNames) {
    if (name == other_name) name = meaning;
  }
  for (const Target& target : NamedTargets()) {
    if (target.name == name) return target;
  }
  return absl::InvalidArgumentError(absl::StrFormat(
      "unknown target \"%s\"; the nearest are %s. A target is host, x86-64-v2, x86-64-v3, "
      "x86-64-v4, aarch64[:CORE], armv7[:CORE], riscv64, a board, vulkan, opencl, or one such as "
      "cuda:sm_87",
      name, NearestNames(name)));
}

absl::StatusOr<Target> TargetFor(const proto::DeviceInfo& device) {
  return device.has_cpu() ? CpuTargetFor(device.cpu()) : GpuTargetFor(device);
}

}  // namespace ferry
