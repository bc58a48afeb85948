#include "server/http/tls_context.h"

#include <openssl/ssl.h>

#include <vector>

#include "common/status.h"
#include "rpc/openssl.h"

namespace ferry::http {
namespace {

void Require(bool succeeded) {
  if (succeeded) return;
  const char* reason = ERR_reason_error_string(ERR_peek_last_error());
  ERR_clear_error();
  Fail("cannot serve HTTPS with the hub's certificate: %s; give another with --tls-cert",
       reason != nullptr ? reason : "OpenSSL gives no reason");
}

std::vector<Certificate> AllCertificates(const std::string& pem) {
  std::vector<Certificate> all;
  const Bio text = BioOf(pem);
  while (Certificate next{PEM_read_bio_X509(text.get(), nullptr, nullptr, nullptr)}) {
    all.push_back(std::move(next));
  }
  ERR_clear_error();
  return all;
}

std::shared_ptr<SSL_CTX> MakeContext(const TlsContents& contents, bool mutual) {
  std::shared_ptr<SSL_CTX> owner(SSL_CTX_new(TLS_server_method()), &SSL_CTX_free);
  SSL_CTX* context = owner.get();
  Require(context != nullptr && SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION) == 1);
  // A resumed session would skip the check of its client's certificate.
  SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
  SSL_CTX_set_options(context, SSL_OP_NO_TICKET | SSL_OP_NO_RENEGOTIATION);
  SSL_CTX_set_num_tickets(context, 0);

  const std::vector<Certificate> chain = AllCertificates(contents.cert);
  Require(SSL_CTX_use_certificate(context, chain.at(0).get()) == 1);
  for (size_t i = 1; i < chain.size(); ++i) {
    Require(SSL_CTX_add1_chain_cert(context, chain[i].get()) == 1);
  }
  Require(SSL_CTX_use_PrivateKey(context, ParsePrivateKey(contents.key).get()) == 1);
  if (!mutual) return owner;

  for (const Certificate& authority : AllCertificates(contents.ca)) {
    Require(X509_STORE_add_cert(SSL_CTX_get_cert_store(context), authority.get()) == 1);
    // So that a browser knows which of its certificates to offer.
    Require(SSL_CTX_add_client_CA(context, authority.get()) == 1);
  }
  SSL_CTX_set_verify(context, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, nullptr);
  return owner;
}

}  // namespace

std::shared_ptr<SSL_CTX> TlsContext::Current() {
  const std::scoped_lock lock(mutex_);
  if (const std::shared_ptr<const TlsContents> now = tls_.Current(); now != contents_) {
    context_ = MakeContext(*now, tls_.mutual());
    contents_ = now;
  }
  return context_;
}

}  // namespace ferry::http
