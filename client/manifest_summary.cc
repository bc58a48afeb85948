#include "client/manifest_summary.h"

#include <set>

#include "absl/strings/str_cat.h"
#include "device_agents/runtime/signature.h"

namespace ferry {
namespace {

uint64_t BlobBytes(const proto::Manifest& manifest, uint32_t blob) {
  if (blob >= manifest.blobs_size()) InvalidManifest(absl::StrCat("it has no blob ", blob));
  return manifest.blobs(blob).bytes();
}

Size SizeOrZero(const std::string& text) { return text.empty() ? Size() : ParseSize(text); }

void CollectSerial(const proto::Block& block, std::vector<SerialSummary>& found) {
  for (const proto::Action& action : block.actions()) {
    if (action.has_call()) continue;
    std::string name = action.routine().name();
    if (action.has_branch()) name = "if";
    if (action.has_loop()) name = "loop";
    found.push_back({name, {action.nodes().begin(), action.nodes().end()}});
    CollectSerial(action.branch().then_block(), found);
    CollectSerial(action.branch().else_block(), found);
    CollectSerial(action.loop().body(), found);
  }
}

}  // namespace

std::vector<KernelSummary> KernelsOf(const proto::Variant& variant) {
  std::vector<KernelSummary> kernels;
  for (const proto::Step& step : variant.program()) {
    if (!step.has_launch()) continue;
    const proto::Launch& launch = step.launch();
    if (launch.kernel() >= variant.kernels_size()) {
      InvalidManifest(absl::StrCat("it has no kernel ", launch.kernel()));
    }
    kernels.push_back({.name = variant.kernels(launch.kernel()).name(),
                       .nodes = {launch.nodes().begin(), launch.nodes().end()},
                       .flops = SizeOrZero(launch.flops()),
                       .bytes = SizeOrZero(launch.bytes())});
  }
  return kernels;
}

std::vector<SerialSummary> SerialOperatorsOf(const proto::Variant& variant) {
  std::vector<SerialSummary> found;
  for (const proto::Step& step : variant.program()) CollectSerial(step.control().main(), found);
  return found;
}

uint64_t CodeBytes(const proto::Manifest& manifest, const proto::Variant& variant) {
  return BlobBytes(manifest, variant.code_blob());
}

uint64_t WeightBytes(const proto::Manifest& manifest, const proto::Variant& variant) {
  std::set<uint32_t> blobs;
  for (const proto::Buffer& buffer : variant.buffers()) {
    if (buffer.has_constant()) blobs.insert(buffer.constant().blob());
  }
  uint64_t bytes = 0;
  for (const uint32_t blob : blobs) bytes += BlobBytes(manifest, blob);
  return bytes;
}

}  // namespace ferry
