// Sha256() for the embedded runtime. OpenSSL is too large for it, and on ARM installs a signal
// handler to probe the processor.

#include <sha2.h>

#include <array>

#include "absl/strings/escaping.h"
#include "common/hash.h"

namespace ferry {

std::string Sha256(std::string_view contents) {
  SHA2_CTX context;
  SHA256Init(&context);
  SHA256Update(&context, reinterpret_cast<const uint8_t*>(contents.data()), contents.size());
  std::array<uint8_t, SHA256_DIGEST_LENGTH> digest{};
  SHA256Final(digest.data(), &context);
  return absl::BytesToHexString({reinterpret_cast<const char*>(digest.data()), digest.size()});
}

}  // namespace ferry
