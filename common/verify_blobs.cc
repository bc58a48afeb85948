// The part of module_file.h that needs a cryptographic hash.

#include <utility>

#include "common/hash.h"
#include "common/module_file.h"
#include "common/parallel.h"
#include "common/status.h"

namespace ferry {

absl::Status VerifyBlobs(const Module& module) {
  FERRY_RETURN_IF_ERROR(CheckBlobSizes(module));
  std::vector<std::string> hashes(module.blobs.size());
  ForEachInParallel(hashes.size(), /*threads=*/4,
                    [&](size_t i) { hashes[i] = Sha256(module.blobs[i].view()); });
  for (int i = 0; i < module.manifest.blobs_size(); ++i) {
    if (hashes[i] != module.manifest.blobs(i).hash()) {
      return absl::InvalidArgumentError(absl::StrFormat(
          "the module is damaged: blob %d does not match its hash; copy it again, or recompile it",
          i));
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<Module> ParseVerifiedModule(Bytes contents) {
  FERRY_ASSIGN_OR_RETURN(Module module, ParseModule(std::move(contents)));
  FERRY_RETURN_IF_ERROR(VerifyBlobs(module));
  return module;
}

}  // namespace ferry
