#include "server/http/probe.h"

#include <httplib.h>

#include <csignal>

#include "common/status.h"
#include "rpc/address.h"

namespace ferry::http {

void Probe(const std::string& address, const std::string& path, const std::string& token,
           const TlsFiles& tls, bool secure) {
  Address hub = Resolve(ParseAddress(address)).front();
  if (hub.host == "0.0.0.0") hub.host = "127.0.0.1";
  if (hub.host == "::") hub.host = "::1";
  if (!IsLoopback(hub)) Fail("a probe calls only this machine; give --http a loopback address");

  std::signal(SIGPIPE, SIG_IGN);
  httplib::Client client((secure ? "https://" : "http://") + ToString(hub), tls.cert, tls.key);
  if (!client.is_valid()) Fail("cannot use --tls-cert with --tls-key; check both");
  client.enable_server_certificate_verification(false);
  client.set_connection_timeout(2);
  client.set_read_timeout(2);
  if (!token.empty()) client.set_bearer_token_auth(token);
  const httplib::Result result = client.Get(path);
  if (result && result->status == 200) return;
  throw Error(absl::StatusCode::kUnavailable,
              result ? absl::StrFormat("the hub answers %d: %.500s", result->status, result->body)
                     : absl::StrFormat("nothing answers at %s; check --http, and whether the hub "
                                       "has TLS",
                                       ToString(hub)));
}

}  // namespace ferry::http
