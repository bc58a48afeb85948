#include "device_agents/runtime/variant.h"

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"

namespace ferry {
namespace {

std::optional<std::string> Shortfall(const proto::Requirements& needs,
                                     const proto::DeviceInfo& device) {
  if (needs.kind() != device.kind()) {
    return absl::StrFormat("needs a device of kind \"%s\"", needs.kind());
  }
  const proto::CpuDescription& cpu = device.cpu();
  if (needs.architecture() != cpu.architecture()) {
    return absl::StrFormat("needs the architecture \"%s\", not \"%s\"", needs.architecture(),
                           cpu.architecture());
  }
  std::vector<std::string> missing;
  for (const std::string& feature : needs.features()) {
    if (std::ranges::count(cpu.features(), feature) == 0) missing.push_back(feature);
  }
  if (missing.empty()) return std::nullopt;
  return absl::StrFormat("needs %s, which this CPU lacks", absl::StrJoin(missing, ", "));
}

}  // namespace

absl::StatusOr<int> ChooseVariant(const proto::Manifest& manifest,
                                  const proto::DeviceInfo& device) {
  if (manifest.variants().empty()) {
    return absl::InvalidArgumentError("the module holds code for no target; recompile it");
  }
  std::vector<std::string> reasons;
  for (int i = 0; i < manifest.variants_size(); ++i) {
    const proto::Variant& variant = manifest.variants(i);
    const std::optional<std::string> shortfall = Shortfall(variant.requirements(), device);
    if (!shortfall) return i;
    reasons.push_back(absl::StrFormat("its code for %s %s", variant.target(), *shortfall));
  }
  return absl::FailedPreconditionError(
      absl::StrFormat("%s (%s) cannot run the module: %s; recompile with --target %s", device.id(),
                      device.name(), absl::StrJoin(reasons, "; "), device.target()));
}

}  // namespace ferry
