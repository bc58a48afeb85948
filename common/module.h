// A compiled module: a manifest, and the blobs of code and weights that it names.

#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "common/bytes.h"
#include "proto/module.pb.h"

namespace ferry {

// The newest file format that this build reads, and the one that it writes.
inline constexpr uint32_t kModuleFormatVersion = 1;

struct Module {
  proto::Manifest manifest;
  // One for each of manifest.blobs(), in order, each aligned to Bytes::kAlignment.
  std::vector<Bytes> blobs;
};

}  // namespace ferry
