#include "server/http/connection.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "device_agents/runtime/watchdog.h"

namespace ferry::http {
namespace {

constexpr absl::Duration kLinger = absl::Seconds(2);
// OpenSSL counts in ints.
constexpr size_t kMaxWriteBytes = 1 << 20;

}  // namespace

Connection::Connection(FileDescriptor socket)
    : socket_(std::move(socket)), tls_(nullptr, &SSL_free) {}

void Connection::Allow(absl::Duration time, size_t bytes_to_read) {
  const absl::Duration now = MonotonicTime();
  allowed_at_ns_ = absl::ToInt64Nanoseconds(now);
  deadline_ = now + time;
  bytes_allowed_ = bytes_to_read;
}

bool Connection::out_of_time() const { return MonotonicTime() >= deadline_; }

absl::Duration Connection::stalled_since() const {
  return waiting_ ? absl::Nanoseconds(allowed_at_ns_.load()) : absl::InfiniteDuration();
}

bool Connection::Await(int events) {
  pollfd wanted = {.fd = socket_.get(), .events = static_cast<int16_t>(events)};
  int ready = 0;
  waiting_ = true;
  while (ready <= 0 && !out_of_time()) {
    const int64_t left_ms = absl::ToInt64Milliseconds(deadline_ - MonotonicTime());
    ready = poll(&wanted, 1, static_cast<int>(std::max<int64_t>(left_ms, 1)));
    if (ready < 0 && errno != EINTR) break;
  }
  waiting_ = false;
  return ready > 0;
}

template <typename Call>
size_t Connection::Retry(int events, Call call) {
  while (!out_of_time()) {
    if (secure()) ERR_clear_error();
    const ssize_t count = call();
    if (count > 0) return count;
    if (secure()) {
      const int error = SSL_get_error(tls_.get(), static_cast<int>(count));
      if (error != SSL_ERROR_WANT_READ && error != SSL_ERROR_WANT_WRITE) break;
      events = error == SSL_ERROR_WANT_READ ? POLLIN : POLLOUT;
    } else if (count == 0 || (errno != EAGAIN && errno != EINTR)) {
      break;
    }
    if (!Await(events)) break;
  }
  return 0;
}

int Connection::Peek() {
  unsigned char byte = 0;
  return Retry(POLLIN, [&] { return recv(socket_.get(), &byte, 1, MSG_PEEK); }) > 0 ? byte : -1;
}

bool Connection::StartTls(SSL_CTX& context) {
  tls_.reset(SSL_new(&context));
  return secure() && SSL_set_fd(tls_.get(), socket_.get()) == 1 &&
         Retry(POLLIN, [&] { return SSL_accept(tls_.get()); }) > 0;
}

bool Connection::AwaitData() {
  if (!unread_.empty()) return true;
  const size_t count = Retry(POLLIN, [&] {
    return secure() ? SSL_read(tls_.get(), buffer_.data(), static_cast<int>(buffer_.size()))
                    : recv(socket_.get(), buffer_.data(), buffer_.size(), 0);
  });
  unread_ = {buffer_.data(), count};
  return count > 0;
}

size_t Connection::Read(char* data, size_t size) {
  if (out_of_bytes() || !AwaitData()) return 0;
  const size_t count = unread_.copy(data, std::min(size, bytes_allowed_));
  unread_.remove_prefix(count);
  bytes_allowed_ -= count;
  return count;
}

bool Connection::Write(std::string_view data) {
  while (!data.empty()) {
    const size_t size = std::min(data.size(), kMaxWriteBytes);
    const size_t count = Retry(POLLOUT, [&] {
      return secure() ? SSL_write(tls_.get(), data.data(), static_cast<int>(size))
                      : send(socket_.get(), data.data(), size, MSG_NOSIGNAL);
    });
    if (count == 0) return false;
    data.remove_prefix(count);
  }
  return true;
}

void Connection::Finish() {
  if (secure() && SSL_is_init_finished(tls_.get())) SSL_shutdown(tls_.get());
  shutdown(socket_.get(), SHUT_WR);
  Allow(kLinger);
  while (Await(POLLIN) && recv(socket_.get(), buffer_.data(), buffer_.size(), 0) > 0) {
  }
}

void Connection::Interrupt() { shutdown(socket_.get(), SHUT_RDWR); }

}  // namespace ferry::http
