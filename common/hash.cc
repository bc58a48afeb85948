#include "common/hash.h"

#include <openssl/sha.h>

#include <array>

#include "absl/strings/escaping.h"

namespace ferry {

std::string Sha256(std::string_view contents) {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  SHA256(reinterpret_cast<const unsigned char*>(contents.data()), contents.size(), digest.data());
  return absl::BytesToHexString({reinterpret_cast<const char*>(digest.data()), digest.size()});
}

}  // namespace ferry
