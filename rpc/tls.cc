#include "rpc/tls.h"

#include <fstream>
#include <utility>

#include "common/file.h"
#include "common/status.h"
#include "rpc/daemon.h"
#include "rpc/openssl.h"

namespace ferry {
namespace {

// Several times a system's whole list of authorities.
constexpr size_t kMaxPemBytes = 4 << 20;

// Reads rather than maps, as whatever renews a certificate may truncate its file.
std::string ReadPem(const std::string& path) {
  if (path.empty()) return "";
  std::ifstream file(path, std::ios::binary);
  if (!file) OrThrow(SystemError(errno, "cannot read " + path));
  std::string text;
  for (char c = 0; file.get(c); text += c) {
    if (text.size() == kMaxPemBytes) Fail("%s is too large to be a PEM file", path);
  }
  return text;
}

TlsContents ReadAll(const TlsFiles& files) {
  return {ReadPem(files.cert), ReadPem(files.key), ReadPem(files.ca)};
}

Certificate RequireCertificate(const std::string& pem, const char* flag, const std::string& path) {
  Certificate certificate = ParseCertificate(pem);
  if (!certificate) Fail("%s: %s holds no certificate in PEM form", flag, path);
  return certificate;
}

void Check(const TlsFiles& files, const TlsContents& contents) {
  if (files.cert.empty() != files.key.empty())
    Fail("give both --tls-cert and --tls-key, or neither");
  if (!files.ca.empty()) RequireCertificate(contents.ca, "--tls-ca", files.ca);
  if (files.cert.empty()) return;
  const Certificate certificate = RequireCertificate(contents.cert, "--tls-cert", files.cert);
  const PrivateKey key = ParsePrivateKey(contents.key);
  if (!key) Fail("--tls-key: %s holds no unencrypted private key in PEM form", files.key);
  if (X509_check_private_key(certificate.get(), key.get()) != 1) {
    ERR_clear_error();
    Fail("--tls-key: %s is not the key of the certificate in %s", files.key, files.cert);
  }
}

}  // namespace

TlsContents ReadTls(const TlsFiles& files) {
  TlsContents contents = ReadAll(files);
  Check(files, contents);
  return contents;
}

ServerTls::ServerTls(TlsFiles files) : files_(std::move(files)), last_read_(ReadTls(files_)) {
  if (files_.cert.empty())
    Fail("a server that is given --tls-ca needs --tls-cert and --tls-key too");
  current_ = std::make_shared<TlsContents>(last_read_);
  if (X509_cmp_current_time(X509_get0_notAfter(ParseCertificate(last_read_.cert).get())) < 0) {
    Log("warning: the certificate in " + files_.cert + " has expired; clients will refuse it");
  }
}

std::shared_ptr<const TlsContents> ServerTls::Current() {
  const std::scoped_lock lock(mutex_);
  const absl::StatusOr<TlsContents> read = Catch([&] { return ReadAll(files_); });
  if (!read.ok() || *read == last_read_) return current_;
  last_read_ = *read;
  if (const absl::Status status = Catch([&] { Check(files_, *read); }); status.ok()) {
    current_ = std::make_shared<TlsContents>(*read);
    Log("reloaded the certificate in " + files_.cert);
  } else {
    Log("warning: kept the certificate that was in use: " + std::string(status.message()));
  }
  return current_;
}

}  // namespace ferry
