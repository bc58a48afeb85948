// OpenSSL's side of a hub's certificate. Functions here throw Error.

#pragma once

#include <memory>
#include <mutex>

#include "rpc/tls.h"

struct ssl_ctx_st;

namespace ferry::http {

// Safe to use from several threads.
class TlsContext {
 public:
  explicit TlsContext(ServerTls& tls) : tls_(tls) {}

  // For one handshake, with the files as they are now.
  std::shared_ptr<ssl_ctx_st> Current();

 private:
  ServerTls& tls_;
  std::mutex mutex_;
  std::shared_ptr<const TlsContents> contents_;
  std::shared_ptr<ssl_ctx_st> context_;
};

}  // namespace ferry::http
