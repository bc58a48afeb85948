// A Unix socket between two of the agent's processes. Functions here throw Error, or ChannelClosed.

#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "common/file.h"
#include "common/status.h"
#include "google/protobuf/message_lite.h"
#include "rpc/protocol.h"

namespace ferry {

// The other end has closed the socket, or died.
class ChannelClosed : public Error {
 public:
  ChannelClosed() : Error(absl::StatusCode::kAborted, "a process of the agent has ended") {}
};

// Two connected ends.
std::pair<FileDescriptor, FileDescriptor> MakeSocketPair();

// Carries messages, bare bytes and descriptors, which the receiver must take in the order sent.
class Channel {
 public:
  // Calls `check`, if there is one, during every wait.
  explicit Channel(FileDescriptor socket, WaitCheck check = nullptr)
      : socket_(std::move(socket)), check_(std::move(check)) {}

  void Send(const google::protobuf::MessageLite& message);
  void Receive(google::protobuf::MessageLite& message);

  void SendBytes(std::string_view bytes);
  void ReceiveBytes(void* data, size_t size);

  static constexpr size_t kMaxDescriptors = 2;
  // Threads may share a channel for this alone, as the descriptors travel in one piece.
  void SendDescriptors(std::span<const int> descriptors);
  std::vector<FileDescriptor> ReceiveDescriptors(size_t count);

  int socket() const { return socket_.get(); }

 private:
  // Repeats a system call that does not block until it moves something, and returns how much.
  template <typename Call>
  size_t Transfer(int16_t event, Call call);
  void Await(int16_t event);

  FileDescriptor socket_;
  WaitCheck check_;
  std::string buffer_;
};

}  // namespace ferry
