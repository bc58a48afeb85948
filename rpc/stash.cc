#include "rpc/stash.h"

#include <vector>

#include "absl/strings/match.h"
#include "common/status.h"
#include "rpc/client_session.h"

namespace ferry {
namespace {

constexpr const char* kNotStashed = "the module was not stashed at this hub";
// A balancer that routes each call by itself may take several to reach the same hub again.
constexpr int kMaxCalls = 100;

}  // namespace

void WithStashed(Connection& hub, const Module& module, const LoadOptions& options,
                 const WaitCheck& check, const std::function<void()>& call) {
  ClientSession session(hub.OpenStream(check), check);
  session.Stash(module, options);
  for (int calls = 1;; ++calls) {
    const absl::Status status = Catch(call);
    if (calls == kMaxCalls || !absl::StrContains(status.message(), kNotStashed)) {
      return OrThrow(status);
    }
  }
}

Module MapStashed(BlobCache& cache, const proto::Manifest& manifest, const WaitCheck& check) {
  const std::vector<proto::BlobInfo> blobs(manifest.blobs().begin(), manifest.blobs().end());
  const auto lease = cache.Reserve(blobs, check);
  if (!lease->missing().empty()) throw Error(absl::StatusCode::kFailedPrecondition, kNotStashed);
  return lease->Map(manifest);
}

}  // namespace ferry
