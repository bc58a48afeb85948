// One client's socket, plain or encrypted, on which every wait has a deadline.

#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>

#include "absl/time/time.h"
#include "common/file.h"

struct ssl_ctx_st;
struct ssl_st;

namespace ferry::http {

// For one thread, but for Interrupt() and stalled_since().
class Connection {
 public:
  // The socket must not block.
  explicit Connection(FileDescriptor socket);

  // Limits what follows as a whole, so that a client gains no time by sending a byte now and then.
  void Allow(absl::Duration time, size_t bytes_to_read = 0);
  bool out_of_time() const;
  bool out_of_bytes() const { return bytes_allowed_ == 0; }

  // These fail when a limit is reached or the connection is lost.
  // The first byte that the client sends, which stays unread; or -1.
  int Peek();
  bool StartTls(ssl_ctx_st& context);
  bool AwaitData();
  // The count of bytes read, which is 0 on failure.
  size_t Read(char* data, size_t size);
  bool Write(std::string_view data);

  // Discards what the client is still sending, for a moment. Closing at once would reset the
  // connection, and could lose a refusal on its way there.
  void Finish();
  // Makes any wait fail, now and from now on.
  void Interrupt();

  bool secure() const { return tls_ != nullptr; }
  // While it waits for the client, the time of the last Allow() on the monotonic clock; otherwise
  // infinite.
  absl::Duration stalled_since() const;

 private:
  bool Await(int events);
  // Repeats a call on the socket, which needs `events`, or on the TLS session until it gives a
  // count above 0. Gives 0 on failure.
  template <typename Call>
  size_t Retry(int events, Call call);

  FileDescriptor socket_;
  std::unique_ptr<ssl_st, void (*)(ssl_st*)> tls_;
  absl::Duration deadline_;
  size_t bytes_allowed_ = 0;
  std::atomic<int64_t> allowed_at_ns_ = 0;
  std::atomic<bool> waiting_ = false;
  std::array<char, 16 << 10> buffer_;
  // Of buffer_.
  std::string_view unread_;
};

}  // namespace ferry::http
