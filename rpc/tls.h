// Certificates and keys in users' files. Functions here throw Error.

#pragma once

#include <memory>
#include <mutex>
#include <string>

namespace ferry {

// The paths of PEM files, as --tls-cert, --tls-key and --tls-ca give them. Any may be empty.
struct TlsFiles {
  // This end's own certificate, followed by any intermediate ones, and its key.
  std::string cert;
  std::string key;
  // The authorities that the other end's certificate must come from.
  std::string ca;

  bool empty() const { return cert.empty() && key.empty() && ca.empty(); }
};

// What those files hold.
struct TlsContents {
  std::string cert;
  std::string key;
  std::string ca;

  friend bool operator==(const TlsContents&, const TlsContents&) = default;
};

// Refuses files that are not what they should be, and a key that is not the certificate's.
TlsContents ReadTls(const TlsFiles& files);

// A server's files, which may be replaced while it runs. Safe to use from several threads.
class ServerTls {
 public:
  // The files must have a certificate.
  explicit ServerTls(TlsFiles files);

  // Whether clients must have certificates too.
  bool mutual() const { return !files_.ca.empty(); }
  // Reads the files again. While they are unfit, as when one of a pair has been replaced, this
  // gives the last that were fit. The pointer changes only when the contents do.
  std::shared_ptr<const TlsContents> Current();

 private:
  const TlsFiles files_;
  std::mutex mutex_;
  std::shared_ptr<const TlsContents> current_;
  TlsContents last_read_;
};

}  // namespace ferry
