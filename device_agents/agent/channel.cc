#include "device_agents/agent/channel.h"

#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <cstring>

namespace ferry {
namespace {

// A message is its length, and then itself.
using Length = uint32_t;

// One byte, with room for descriptors to ride on it.
struct DescriptorMessage {
  explicit DescriptorMessage(size_t count) {
    if (count > Channel::kMaxDescriptors) Bug("%d descriptors in one message", count);
    header.msg_controllen = CMSG_SPACE(count * sizeof(int));
  }

  char byte = 0;
  iovec payload{.iov_base = &byte, .iov_len = 1};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(Channel::kMaxDescriptors * sizeof(int))> control{};
  msghdr header{.msg_iov = &payload, .msg_iovlen = 1, .msg_control = control.data()};
};

[[noreturn]] void OutOfResources(const char* what, int error) {
  throw Error(absl::StatusCode::kResourceExhausted,
              absl::StrFormat("the agent cannot %s: %s", what, std::strerror(error)));
}

}  // namespace

std::pair<FileDescriptor, FileDescriptor> MakeSocketPair() {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    OutOfResources("open a socket", errno);
  }
  return {FileDescriptor(ends[0]), FileDescriptor(ends[1])};
}

void Channel::Await(int16_t event) {
  pollfd wanted{.fd = socket_.get(), .events = event};
  const int limit = check_ ? static_cast<int>(absl::ToInt64Milliseconds(kCheckInterval)) : -1;
  // What has already arrived comes before any reason to stop.
  while (poll(&wanted, 1, limit) <= 0) {
    if (check_) check_();
  }
}

template <typename Call>
size_t Channel::Transfer(int16_t event, Call call) {
  while (true) {
    const ssize_t count = call();
    if (count > 0) return count;
    if (count == 0 || errno == EPIPE || errno == ECONNRESET) throw ChannelClosed();
    if (errno != EAGAIN && errno != EINTR) OutOfResources("talk to a worker", errno);
    Await(event);
  }
}

void Channel::Send(const google::protobuf::MessageLite& message) {
  buffer_.assign(sizeof(Length), '\0');
  message.AppendToString(&buffer_);
  const Length length = buffer_.size() - sizeof(Length);
  std::memcpy(buffer_.data(), &length, sizeof(length));
  SendBytes(buffer_);
}

void Channel::Receive(google::protobuf::MessageLite& message) {
  Length length = 0;
  ReceiveBytes(&length, sizeof(length));
  // A worker runs the module's code, which may have overwritten anything.
  const bool plausible = length <= kMaxMessageBytes + kChunkBytes;
  if (plausible) {
    buffer_.resize(length);
    ReceiveBytes(buffer_.data(), length);
  }
  if (!plausible || !message.ParseFromString(buffer_)) {
    throw Error(absl::StatusCode::kAborted, "the module corrupted its worker process");
  }
}

void Channel::SendBytes(std::string_view bytes) {
  while (!bytes.empty()) {
    bytes.remove_prefix(Transfer(POLLOUT, [&] {
      return send(socket_.get(), bytes.data(), bytes.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
    }));
  }
}

void Channel::ReceiveBytes(void* data, size_t size) {
  for (size_t at = 0; at < size;) {
    at += Transfer(POLLIN, [&] {
      return recv(socket_.get(), static_cast<char*>(data) + at, size - at, MSG_DONTWAIT);
    });
  }
}

void Channel::SendDescriptors(std::span<const int> descriptors) {
  DescriptorMessage message(descriptors.size());
  cmsghdr* rights = CMSG_FIRSTHDR(&message.header);
  rights->cmsg_level = SOL_SOCKET;
  rights->cmsg_type = SCM_RIGHTS;
  rights->cmsg_len = CMSG_LEN(descriptors.size_bytes());
  std::memcpy(CMSG_DATA(rights), descriptors.data(), descriptors.size_bytes());
  Transfer(POLLOUT,
           [&] { return sendmsg(socket_.get(), &message.header, MSG_DONTWAIT | MSG_NOSIGNAL); });
}

std::vector<FileDescriptor> Channel::ReceiveDescriptors(size_t count) {
  DescriptorMessage message(count);
  Transfer(POLLIN, [&] {
    return recvmsg(socket_.get(), &message.header, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
  });
  std::vector<FileDescriptor> received;
  if (const cmsghdr* rights = CMSG_FIRSTHDR(&message.header)) {
    for (size_t at = 0; CMSG_LEN(at) < rights->cmsg_len; at += sizeof(int)) {
      int descriptor = -1;
      std::memcpy(&descriptor, CMSG_DATA(rights) + at, sizeof(descriptor));
      received.emplace_back(descriptor);
    }
  }
  if (received.size() != count) OutOfResources("pass a descriptor to a worker", EMFILE);
  return received;
}

}  // namespace ferry
