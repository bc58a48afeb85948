#include "rpc/blob_transfer.h"

#include <cstring>
#include <utility>
#include <vector>

#include "common/hash.h"
#include "common/module_file.h"
#include "common/status.h"
#include "device_agents/runtime/variant.h"
#include "rpc/protocol.h"

namespace ferry {

void KeepVariantFor(const proto::DeviceInfo& device, proto::Manifest& manifest) {
  proto::Variant variant = manifest.variants(OrThrow(ChooseVariant(manifest, device)));
  std::vector<bool> used(manifest.blobs_size());
  const auto use = [&](uint32_t blob) {
    if (blob < used.size()) used[blob] = true;
  };
  use(variant.code_blob());
  for (const proto::Buffer& buffer : variant.buffers()) {
    if (buffer.has_constant()) use(buffer.constant().blob());
  }
  for (int index = 0; index < manifest.blobs_size(); ++index) {
    if (used[index]) continue;
    manifest.mutable_blobs(index)->set_hash(Sha256(""));
    manifest.mutable_blobs(index)->set_bytes(0);
  }
  manifest.clear_variants();
  *manifest.add_variants() = std::move(variant);
}

Module AssembleModule(
    proto::Manifest manifest,
    const std::function<std::string(const std::string& hash, int64_t piece)>& read_piece) {
  Module module{.manifest = std::move(manifest)};
  for (const proto::BlobInfo& blob : module.manifest.blobs()) {
    Bytes& bytes = module.blobs.emplace_back(Bytes::Allocate(blob.bytes()));
    for (int64_t piece = 0, at = 0; at < std::ssize(bytes); ++piece) {
      const std::string data = read_piece(blob.hash(), piece);
      CheckChunk(data, std::ssize(bytes) - at);
      std::memcpy(bytes.mutable_data() + at, data.data(), data.size());
      at += std::ssize(data);
    }
  }
  OrThrow(VerifyBlobs(module));
  return module;
}

}  // namespace ferry
