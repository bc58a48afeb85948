#include "device_agents/runtime/variant.h"

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"

namespace ferry {
namespace {

std::vector<std::string> ExceededLimits(const proto::GpuLimits& needs,
                                        const proto::GpuLimits& has) {
  std::vector<std::string> exceeded;
  const auto compare = [&](int64_t needed, int64_t limit, const char* of) {
    if (needed > limit) exceeded.push_back(absl::StrFormat("%d %s (it has %d)", needed, of, limit));
  };
  compare(needs.workgroup_size(), has.workgroup_size(), "invocations a workgroup");
  compare(needs.shared_bytes(), has.shared_bytes(), "bytes of shared memory");
  compare(needs.bindings(), has.bindings(), "storage buffers");
  compare(needs.binding_bytes(), has.binding_bytes(), "bytes a binding");
  if (has.loop_trips() == 0) return exceeded;
  compare(needs.loop_trips(), has.loop_trips(), "trips of loops");
  if (needs.loop_trips() == 0) {
    exceeded.push_back(absl::StrFormat("loops of any length (its driver ends them after %d trips)",
                                       has.loop_trips()));
  }
  return exceeded;
}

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
  const bool gpu = device.has_gpu();
  const auto& features = gpu ? device.gpu().features() : cpu.features();
  std::vector<std::string> missing;
  if (gpu) missing = ExceededLimits(needs.limits(), device.gpu().limits());
  for (const std::string& feature : needs.features()) {
    if (std::ranges::count(features, feature) == 0) missing.push_back(feature);
  }
  if (missing.empty()) return std::nullopt;
  return absl::StrFormat("needs %s, which this %s lacks", absl::StrJoin(missing, ", "),
                         gpu ? "device" : "CPU");
}

// Of the variants that need as much as the first that runs, one may be for this very core.
int TunedForDevice(const proto::Manifest& manifest, int first, const proto::DeviceInfo& device) {
  const int features = manifest.variants(first).requirements().features_size();
  for (int i = first; i < manifest.variants_size(); ++i) {
    const proto::Variant& variant = manifest.variants(i);
    if (variant.target() == device.target() && variant.requirements().features_size() == features &&
        !Shortfall(variant.requirements(), device)) {
      return i;
    }
  }
  return first;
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
    if (!shortfall) return TunedForDevice(manifest, i, device);
    reasons.push_back(absl::StrFormat("its code for %s %s", variant.target(), *shortfall));
  }
  // A GPU's target says nothing of its limits.
  const char* other_cure = device.has_gpu() ? ", or give the model in place of the module" : "";
  return absl::FailedPreconditionError(absl::StrFormat(
      "%s (%s) cannot run the module: %s; recompile with --target %s%s", device.id(), device.name(),
      absl::StrJoin(reasons, "; "), device.target(), other_cure));
}

}  // namespace ferry
