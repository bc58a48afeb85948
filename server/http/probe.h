// A health check from the hub's own machine, for supervisors that cannot send a token themselves.

#pragma once

#include <string>

#include "rpc/tls.h"

namespace ferry::http {

// Throws Error unless a GET of `path` gives 200. It calls only loopback, for which a wildcard
// address stands, and so does not check the certificate. `tls` is for the client's own, if any.
void Probe(const std::string& address, const std::string& path, const std::string& token,
           const TlsFiles& tls, bool secure);

}  // namespace ferry::http
