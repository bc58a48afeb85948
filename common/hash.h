// The cryptographic hash that names blobs and sources.

#pragma once

#include <memory>
#include <string>
#include <string_view>

struct evp_md_ctx_st;

namespace ferry {

// SHA-256, as 64 lower-case hexadecimal digits.
std::string Sha256(std::string_view contents);

// The same, of contents that come in pieces.
class Sha256Stream {
 public:
  Sha256Stream();

  void Add(std::string_view piece);
  // Call it once, and add nothing afterwards.
  std::string Finish();

 private:
  std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> context_;
};

}  // namespace ferry
