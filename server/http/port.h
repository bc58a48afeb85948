// The hub's HTTP port: accepts connections, and gives each a thread. Functions here throw Error.

#pragma once

#include <atomic>
#include <list>
#include <optional>
#include <thread>
#include <utility>

#include "common/file.h"
#include "rpc/listener.h"
#include "server/http/connection.h"
#include "server/http/message.h"
#include "server/http/tls_context.h"

namespace ferry::http {

class Port {
 public:
  // Serves from now on. `tls` is null for no encryption. It and the site must outlive the port.
  Port(const ListenAddress& address, ServerTls* tls, Site& site);
  Port(const Port&) = delete;
  Port& operator=(const Port&) = delete;
  // Cuts every connection, and waits for the site's calls to return.
  ~Port();

  // The host as given, and the port that is in use.
  const Address& address() const { return address_; }

 private:
  struct Client {
    explicit Client(FileDescriptor socket) : connection(std::move(socket)) {}

    Connection connection;
    std::atomic<bool> done = false;
    std::jthread thread;
  };

  void AcceptUntil(const std::stop_token& stop);
  bool MakeRoom();
  void Serve(Client& client);

  Address address_;
  Site& site_;
  std::optional<TlsContext> tls_;
  FileDescriptor socket_;
  // Only for the acceptor.
  std::list<Client> clients_;
  std::jthread acceptor_;
};

}  // namespace ferry::http
