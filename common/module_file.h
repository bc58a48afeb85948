// The .ferry file, as docs/module-format.md describes it.

#pragma once

#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "common/bytes.h"
#include "common/module.h"

namespace ferry {

// Whether the contents start with a module's magic number.
bool LooksLikeModule(const Bytes& contents);

// The blobs share `contents`, and are not read: VerifyBlobs() finds damage inside them. Refuses a
// file that is truncated, damaged elsewhere, or of a newer format.
absl::StatusOr<Module> ParseModule(Bytes contents);

// Equal modules give equal files. A failure leaves the path as it was.
absl::Status SaveModule(const Module& module, const std::string& path);

// Checks that there is one blob for each that the manifest lists, of the size that it gives.
absl::Status CheckBlobSizes(const Module& module);

// These two need the library ferry_hash. The first checks each blob's size and hash, and the second
// does that to what ParseModule() gives.
absl::Status VerifyBlobs(const Module& module);
absl::StatusOr<Module> ParseVerifiedModule(Bytes contents);

}  // namespace ferry
