#include "server/authority.h"

#include <arpa/inet.h>
#include <openssl/ec.h>
#include <openssl/x509v3.h>

#include <algorithm>
#include <array>
#include <utility>

#include "absl/strings/str_join.h"
#include "common/status.h"
#include "rpc/address.h"
#include "rpc/openssl.h"
#include "rpc/secrets.h"

namespace ferry {
namespace {

constexpr int kAuthorityDays = 20 * 365;
// A board with no clock of its own may start up some time in the past.
constexpr int kBackdatedDays = 7;

void Require(bool ok) {
  if (ok) return;
  std::array<char, 256> reason{};
  ERR_error_string_n(ERR_get_error(), reason.data(), reason.size());
  Bug("cannot make a certificate: %s", reason.data());
}

template <typename Write>
std::string ToPem(const Write& write) {
  const Bio bio(BIO_new(BIO_s_mem()));
  Require(write(bio.get()) == 1);
  std::string pem(BIO_ctrl_pending(bio.get()), '\0');
  BIO_read(bio.get(), pem.data(), static_cast<int>(pem.size()));
  return pem;
}

using Extensions = std::vector<std::pair<int, std::string>>;

// With no `authority`, the certificate signs itself.
std::string Sign(const KeyPair* authority, const std::string& key_pem, const std::string& name,
                 int days, Extensions extensions) {
  const PrivateKey key = ParsePrivateKey(key_pem);
  const Certificate issuer = authority != nullptr ? ParseCertificate(authority->cert) : nullptr;
  const PrivateKey issuer_key = ParsePrivateKey(authority != nullptr ? authority->key : key_pem);
  if (!key || !issuer_key || (authority != nullptr && !issuer)) {
    Fail("a key or the authority's certificate is damaged; restore the data folder's tls/");
  }
  const Certificate made(X509_new());
  X509* cert = made.get();
  X509* signer = issuer ? issuer.get() : cert;
  const std::string common_name = name.substr(0, ub_common_name);
  Require(X509_set_version(cert, X509_VERSION_3) == 1 &&
          ASN1_INTEGER_set_uint64(X509_get_serialNumber(cert),
                                  std::stoull(RandomHex(8), nullptr, 16) | 1) == 1 &&
          X509_time_adj_ex(X509_getm_notBefore(cert), -kBackdatedDays, 0, nullptr) != nullptr &&
          X509_time_adj_ex(X509_getm_notAfter(cert), days, 0, nullptr) != nullptr &&
          X509_set_pubkey(cert, key.get()) == 1 &&
          X509_NAME_add_entry_by_txt(X509_get_subject_name(cert), "CN", MBSTRING_UTF8,
                                     reinterpret_cast<const unsigned char*>(common_name.c_str()),
                                     -1, -1, 0) == 1 &&
          X509_set_issuer_name(cert, X509_get_subject_name(signer)) == 1);

  X509V3_CTX context{};
  X509V3_set_ctx(&context, signer, cert, nullptr, nullptr, 0);
  extensions.emplace_back(NID_subject_key_identifier, "hash");
  if (issuer) {
    extensions.insert(extensions.end(), {{NID_authority_key_identifier, "keyid"},
                                         {NID_basic_constraints, "critical,CA:FALSE"},
                                         {NID_key_usage, "critical,digitalSignature"}});
  }
  for (const auto& [nid, value] : extensions) {
    const std::unique_ptr<X509_EXTENSION, decltype(&X509_EXTENSION_free)> extension(
        X509V3_EXT_conf_nid(nullptr, &context, nid, value.c_str()), &X509_EXTENSION_free);
    Require(extension && X509_add_ext(cert, extension.get(), -1) == 1);
  }
  Require(X509_sign(cert, issuer_key.get(), EVP_sha256()) > 0);
  return ToPem([&](BIO* bio) { return PEM_write_bio_X509(bio, cert); });
}

std::string AlternativeName(const std::string& host) {
  std::array<unsigned char, sizeof(in6_addr)> bytes{};
  if (inet_pton(AF_INET, host.c_str(), bytes.data()) == 1 ||
      inet_pton(AF_INET6, host.c_str(), bytes.data()) == 1) {
    return "IP:" + host;
  }
  if (host.find('%') != std::string::npos || !Catch([&] { ParseAddress(host + ":1"); }).ok()) {
    Fail("--host: \"%s\" is neither a host's name nor an IP address; give it with no port", host);
  }
  return "DNS:" + host;
}

}  // namespace

std::string MakePrivateKey() {
  const PrivateKey key(EVP_PKEY_Q_keygen(nullptr, nullptr, "EC", "P-256"));
  Require(key != nullptr);
  return ToPem([&](BIO* bio) {
    return PEM_write_bio_PrivateKey(bio, key.get(), nullptr, nullptr, 0, nullptr, nullptr);
  });
}

KeyPair MakeAuthority() {
  const std::string key = MakePrivateKey();
  return {Sign(nullptr, key, "TensorFerry " + RandomHex(4), kAuthorityDays,
               {{NID_basic_constraints, "critical,CA:TRUE,pathlen:0"},
                {NID_key_usage, "critical,keyCertSign"}}),
          key};
}

std::string SignServer(const KeyPair& authority, const std::string& key,
                       const std::vector<std::string>& hosts, int days) {
  std::vector<std::string> names;
  for (const std::string& host : hosts) {
    const std::string name = AlternativeName(host);
    if (std::ranges::count(names, name) == 0) names.push_back(name);
  }
  return Sign(
      &authority, key, hosts.at(0), days,
      {{NID_ext_key_usage, "serverAuth"}, {NID_subject_alt_name, absl::StrJoin(names, ",")}});
}

std::string SignClient(const KeyPair& authority, const std::string& key, const std::string& name,
                       int days) {
  return Sign(&authority, key, name, days, {{NID_ext_key_usage, "clientAuth"}});
}

std::vector<std::string> HostsOf(const std::string& cert) {
  const Certificate parsed = ParseCertificate(cert);
  if (!parsed) return {};
  const std::unique_ptr<GENERAL_NAMES, decltype(&GENERAL_NAMES_free)> names(
      static_cast<GENERAL_NAMES*>(
          X509_get_ext_d2i(parsed.get(), NID_subject_alt_name, nullptr, nullptr)),
      &GENERAL_NAMES_free);
  std::vector<std::string> hosts;
  for (int i = 0; i < sk_GENERAL_NAME_num(names.get()); ++i) {
    int type = 0;
    const auto* value = static_cast<const ASN1_STRING*>(
        GENERAL_NAME_get0_value(sk_GENERAL_NAME_value(names.get(), i), &type));
    if (type != GEN_DNS && type != GEN_IPADD) continue;
    const auto* bytes = reinterpret_cast<const char*>(ASN1_STRING_get0_data(value));
    const int length = ASN1_STRING_length(value);
    std::array<char, INET6_ADDRSTRLEN> text{};
    if (type == GEN_DNS) {
      hosts.emplace_back(bytes, length);
    } else if (length == sizeof(in_addr) || length == sizeof(in6_addr)) {
      hosts.emplace_back(inet_ntop(length == sizeof(in_addr) ? AF_INET : AF_INET6, bytes,
                                   text.data(), text.size()));
    }
  }
  return hosts;
}

}  // namespace ferry
