#include "server/http/port.h"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <memory>
#include <string>
#include <utility>

#include "common/status.h"
#include "rpc/daemon.h"
#include "server/http/conversation.h"

namespace ferry::http {
namespace {

// A browser opens up to six.
constexpr size_t kMaxConnections = 512;
// How long a finished connection may keep its descriptor.
constexpr int kSweepMilliseconds = 1000;
constexpr int kOn = 1;

FileDescriptor ListenOn(const ListenAddress& address) {
  address.RequireFree();
  const Address& numeric = address.numeric();
  const addrinfo hints{.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (getaddrinfo(numeric.host.c_str(), std::to_string(numeric.port).c_str(), &hints, &found) !=
      0) {
    Bug("%s is not a numeric address", ToString(numeric));
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(found, &freeaddrinfo);
  FileDescriptor listener(socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (!listener.valid() ||
      setsockopt(listener.get(), SOL_SOCKET, SO_REUSEADDR, &kOn, sizeof(kOn)) != 0 ||
      bind(listener.get(), found->ai_addr, found->ai_addrlen) != 0 ||
      listen(listener.get(), SOMAXCONN) != 0) {
    OrThrow(SystemError(errno, "cannot listen on " + ToString(address.given())));
  }
  return listener;
}

int PortOf(const FileDescriptor& listener) {
  // The port is at the same place in an address of either family.
  sockaddr_in6 bound{};
  socklen_t size = sizeof(bound);
  if (getsockname(listener.get(), reinterpret_cast<sockaddr*>(&bound), &size) != 0) {
    OrThrow(SystemError(errno, "cannot tell which port --http was given"));
  }
  return ntohs(bound.sin6_port);
}

}  // namespace

Port::Port(const ListenAddress& address, ServerTls* tls, Site& site)
    : address_(address.given()), site_(site) {
  // A certificate that OpenSSL refuses is an error now, and not at the first visit.
  if (tls != nullptr) tls_.emplace(*tls).Current();
  socket_ = ListenOn(address);
  address_.port = PortOf(socket_);
  acceptor_ = std::jthread([this](const std::stop_token& stop) { AcceptUntil(stop); });
}

Port::~Port() {
  acceptor_.request_stop();
  shutdown(socket_.get(), SHUT_RDWR);
}

void Port::AcceptUntil(const std::stop_token& stop) {
  while (!stop.stop_requested()) {
    pollfd wanted = {.fd = socket_.get(), .events = POLLIN};
    poll(&wanted, 1, kSweepMilliseconds);
    clients_.remove_if([](const Client& client) { return client.done.load(); });
    FileDescriptor socket(accept4(socket_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
    if (!socket.valid()) {
      // With no descriptor to spare, the connection stays queued and poll() would not wait.
      if (errno != EAGAIN) Sleep(absl::Milliseconds(50), stop);
      continue;
    }
    if (clients_.size() >= kMaxConnections && !MakeRoom()) continue;
    setsockopt(socket.get(), IPPROTO_TCP, TCP_NODELAY, &kOn, sizeof(kOn));
    Client& client = clients_.emplace_back(std::move(socket));
    const auto start = [&] { client.thread = std::jthread([this, &client] { Serve(client); }); };
    if (!Catch(start).ok()) clients_.pop_back();
  }
  for (Client& client : clients_) client.connection.Interrupt();
}

// Drops the client that has kept the hub waiting longest, so that slow ones cannot lock others out.
bool Port::MakeRoom() {
  const auto since = [](const Client& client) { return client.connection.stalled_since(); };
  const auto slowest = std::ranges::min_element(clients_, {}, since);
  if (since(*slowest) == absl::InfiniteDuration()) return false;
  slowest->connection.Interrupt();
  clients_.erase(slowest);
  return true;
}

void Port::Serve(Client& client) {
  const absl::Status status =
      Catch([&] { Converse(client.connection, tls_ ? &*tls_ : nullptr, site_); });
  if (!status.ok()) Log("warning: " + std::string(status.message()));
  client.connection.Finish();
  client.done = true;
}

}  // namespace ferry::http
