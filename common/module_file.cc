#include "common/module_file.h"

#include <array>
#include <bit>
#include <cstring>
#include <string_view>
#include <utility>

#include "common/checksum.h"
#include "common/file.h"
#include "common/status.h"
#include "common/version.h"

namespace ferry {
namespace {

// The high bit and the line ending show up a transfer that took the file for text.
constexpr std::array<char, 8> kMagic = {'\x89', 'F', 'E', 'R', 'R', 'Y', '\r', '\n'};

struct Header {
  std::array<char, 8> magic;
  uint32_t version;
  uint32_t manifest_bytes;
  uint64_t manifest_checksum;
};
static_assert(sizeof(Header) == 24 && std::endian::native == std::endian::little);

// What one message to an agent holds.
constexpr uint32_t kMaxManifestBytes = 64 << 20;

size_t PaddingAfter(uint64_t offset) { return -offset % Bytes::kAlignment; }

[[noreturn]] void Damaged(const std::string& how) {
  Fail("the module is damaged: %s; copy it again, or recompile it", how);
}

// Takes the parts of a file in order.
class Reader {
 public:
  explicit Reader(Bytes contents) : contents_(std::move(contents)) {}

  Bytes Take(uint64_t count, const std::string& part) {
    if (count > remaining()) {
      Fail(
          "the module is truncated: it ends after %d bytes, within %s; copy it again, or recompile "
          "it",
          contents_.size(), part);
    }
    return contents_.Slice(std::exchange(offset_, offset_ + count), count);
  }

  size_t offset() const { return offset_; }
  size_t remaining() const { return contents_.size() - offset_; }

 private:
  Bytes contents_;
  size_t offset_ = 0;
};

proto::Manifest ReadManifest(Reader& reader) {
  Header header{};
  std::memcpy(&header, reader.Take(sizeof(header), "its header").data(), sizeof(header));
  if (header.version == 0) Damaged("its format version is 0");
  if (header.version > kModuleFormatVersion) {
    Unsupported(
        "the module has format version %d, but TensorFerry %s here reads only up to version %d; "
        "upgrade TensorFerry here, or recompile the model with this version",
        header.version, Version(), kModuleFormatVersion);
  }
  if (header.manifest_bytes > kMaxManifestBytes)
    Damaged("its manifest is over the limit of 64 MiB");
  const Bytes encoded = reader.Take(header.manifest_bytes, "its manifest");
  if (Checksum(encoded.view()) != header.manifest_checksum) {
    Damaged("its manifest fails its checksum");
  }
  proto::Manifest manifest;
  if (!manifest.ParseFromArray(encoded.data(), static_cast<int>(encoded.size()))) {
    Damaged("its manifest cannot be decoded");
  }
  return manifest;
}

Bytes ReadBlob(Reader& reader, uint64_t size, size_t index) {
  const std::string part = absl::StrFormat("blob %d", index);
  const Bytes padding = reader.Take(PaddingAfter(reader.offset()), part);
  if (padding.view().find_first_not_of('\0') != std::string_view::npos) {
    Damaged("the padding before " + part + " is not zero");
  }
  const Bytes blob = reader.Take(size, part);
  const bool aligned = reinterpret_cast<uintptr_t>(blob.data()) % Bytes::kAlignment == 0;
  return aligned ? blob : Bytes::CopyOf(blob.view());
}

}  // namespace

bool LooksLikeModule(const Bytes& contents) {
  return contents.view().starts_with({kMagic.data(), kMagic.size()});
}

absl::StatusOr<Module> ParseModule(Bytes contents) {
  return Catch([&] {
    if (!LooksLikeModule(contents)) Fail("not a TensorFerry module; `ferry compile` makes one");
    Reader reader(std::move(contents));
    Module module{.manifest = ReadManifest(reader)};
    for (const proto::BlobInfo& info : module.manifest.blobs()) {
      module.blobs.push_back(ReadBlob(reader, info.bytes(), module.blobs.size()));
    }
    if (reader.remaining() != 0) {
      Damaged(absl::StrFormat("%d stray bytes follow its end", reader.remaining()));
    }
    return module;
  });
}

absl::Status SaveModule(const Module& module, const std::string& path) {
  FERRY_RETURN_IF_ERROR(CheckBlobSizes(module));
  std::string manifest;
  if (!module.manifest.SerializeToString(&manifest) || manifest.size() > kMaxManifestBytes) {
    return absl::InvalidArgumentError(
        "the module's manifest is over the limit of 64 MiB; compile for fewer targets");
  }
  const Header header{kMagic, kModuleFormatVersion, static_cast<uint32_t>(manifest.size()),
                      Checksum(manifest)};

  FERRY_ASSIGN_OR_RETURN(AtomicFile file, AtomicFile::Create(path));
  FERRY_RETURN_IF_ERROR(file.Write({reinterpret_cast<const char*>(&header), sizeof(header)}));
  FERRY_RETURN_IF_ERROR(file.Write(manifest));
  uint64_t offset = sizeof(header) + manifest.size();
  for (const Bytes& blob : module.blobs) {
    const std::string padding(PaddingAfter(offset), '\0');
    FERRY_RETURN_IF_ERROR(file.Write(padding));
    FERRY_RETURN_IF_ERROR(file.Write(blob.view()));
    offset += padding.size() + blob.size();
  }
  return file.Commit();
}

absl::Status CheckBlobSizes(const Module& module) {
  return Catch([&] {
    const auto& listed = module.manifest.blobs();
    if (std::cmp_not_equal(listed.size(), module.blobs.size())) {
      Damaged(
          absl::StrFormat("it lists %d blobs but holds %d", listed.size(), module.blobs.size()));
    }
    for (int i = 0; i < listed.size(); ++i) {
      if (listed[i].bytes() != module.blobs[i].size()) {
        Damaged(absl::StrFormat("blob %d has %d bytes instead of %d", i, module.blobs[i].size(),
                                listed[i].bytes()));
      }
    }
  });
}

}  // namespace ferry
