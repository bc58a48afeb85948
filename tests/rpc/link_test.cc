// Addresses, connecting and versions, against servers that the tests make on loopback.

#include <gmock/gmock.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <cstdlib>
#include <string>

#include "common/file.h"
#include "common/status.h"
#include "rpc/address.h"
#include "rpc/connection.h"
#include "rpc/listener.h"
#include "rpc/protocol.h"
#include "rpc/remote.h"
#include "tests/common/errors.h"

namespace ferry {
namespace {

using absl::StatusCode;

// Has one device, and answers every request with the versions that it was given.
class FakeServer : public Service {
 public:
  explicit FakeServer(proto::Versions versions = OwnVersions(), const ListenOptions& options = {})
      : versions_(std::move(versions)),
        listener_(OrThrow(Listen(OrThrow(ListenAddress::Check("127.0.0.1:0", false)), *this,
                                 access_, options))) {}

  std::string address() const { return ToString(listener_->address()); }

  proto::ListDevicesReply ListDevices(const proto::ListDevicesRequest& /*request*/) override {
    proto::ListDevicesReply reply;
    *reply.mutable_versions() = versions_;
    reply.add_devices()->set_id("fake/cpu:0");
    return reply;
  }

  void Serve(ServerStream& stream) override {
    proto::SessionReply reply;
    *reply.mutable_hello() = versions_;
    for (proto::SessionRequest request; stream.Read(request);) {
      EXPECT_TRUE(request.has_hello());
      stream.Write(reply);
    }
  }

  proto::JobList ListJobs() override { return {}; }
  void CancelJob(const proto::Job& /*job*/, const std::string& /*user*/) override {}

 private:
  proto::Versions versions_;
  Access access_;
  std::unique_ptr<Listener> listener_;
};

// A loopback port that nothing else can take, and that refuses connections until listen().
struct ReservedPort {
  ReservedPort() {
    sockaddr_in name{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof(name);
    EXPECT_EQ(bind(socket.get(), reinterpret_cast<sockaddr*>(&name), size), 0);
    getsockname(socket.get(), reinterpret_cast<sockaddr*>(&name), &size);
    address = "127.0.0.1:" + std::to_string(ntohs(name.sin_port));
  }

  FileDescriptor socket{::socket(AF_INET, SOCK_STREAM, 0)};
  std::string address;
};

TEST(AddressTest, PrintsWhatItParses) {
  for (const char* text : {"127.0.0.1:7070", "[::1]:0", "board-3.lab:65535"}) {
    EXPECT_EQ(ToString(ParseAddress(text)), text);
  }
  EXPECT_EQ(ParseAddress("[::1]:80").host, "::1");
}

TEST(AddressTest, RefusesAnythingButHostAndPort) {
  for (const char* text : {"", "7070", ":7070", "host", "host:", "host:65536", "host:-1", "host:+1",
                           "::1:80", "[host]:80", "http://host:80", "a b:80"}) {
    ExpectError(Catch([&] { ParseAddress(text); }), StatusCode::kInvalidArgument, {"HOST:PORT"});
  }
}

// Checking an address binds and contacts nothing.
TEST(ListenAddressTest, NeedsInsecureBeyondLoopback) {
  for (const char* text : {"0.0.0.0:1", "0:1", "[::]:1", "192.0.2.1:1", "128.0.0.1:1",
                           "[::ffff:192.0.2.127]:1", "[2001:db8::1]:1"}) {
    ExpectError(ListenAddress::Check(text, /*allowed=*/false), StatusCode::kInvalidArgument,
                {text, "--insecure"});
    EXPECT_TRUE(ListenAddress::Check(text, /*allowed=*/true).ok()) << text;
  }
  for (const char* text : {"127.0.0.1:1", "127.9.8.7:1", "127.1:1", "[::1]:1", "localhost:1",
                           "[::ffff:127.0.0.1]:1"}) {
    EXPECT_TRUE(ListenAddress::Check(text, /*allowed=*/false).ok()) << text;
  }
}

TEST(ConnectTest, SaysWhatToDoWhenNothingListens) {
  const ReservedPort port;
  ExpectError(Connect({port.address, absl::Milliseconds(200)}), StatusCode::kUnavailable,
              {port.address, "refused", "ferry-agent --listen"});
}

TEST(ConnectTest, GivesUpOnAServerThatNeverAnswers) {
  const ReservedPort port;
  ASSERT_EQ(listen(port.socket.get(), 1), 0);
  ExpectError(Connect({port.address, absl::Milliseconds(200)}), StatusCode::kUnavailable,
              {port.address, "no answer"});
}

TEST(ConnectTest, IgnoresAProxyInTheEnvironment) {
  const ReservedPort proxy;
  const FakeServer server;
  setenv("grpc_proxy", ("http://" + proxy.address).c_str(), /*overwrite=*/1);
  setenv("no_grpc_proxy", "", /*overwrite=*/1);
  EXPECT_EQ(Connect({server.address()}).status(), absl::OkStatus());
  unsetenv("grpc_proxy");
  unsetenv("no_grpc_proxy");
}

TEST(ListenerTest, EndsACallThatOutgrowsItsBuffersAndGoesOn) {
  proto::ListDevicesRequest request;
  request.mutable_pick()->resize(kMaxMessageBytes - 100);
  const auto send_to = [&](const FakeServer& server) {
    return Catch(
        [&] { MakeConnection({server.address()})->Call("DeviceService/ListDevices", request); });
  };
  EXPECT_EQ(send_to(FakeServer()), absl::OkStatus());
  const FakeServer small(OwnVersions(), {.buffer_bytes = 8 << 20});
  ExpectError(send_to(small), StatusCode::kResourceExhausted, {small.address()});
  EXPECT_EQ(Connect({small.address()}).status(), absl::OkStatus());
}

proto::Versions VersionsOf(const std::string& release, uint32_t oldest, uint32_t newest) {
  proto::Versions versions = OwnVersions();
  versions.set_release(release);
  versions.set_oldest_protocol(oldest);
  versions.set_protocol(newest);
  return versions;
}

TEST(VersionsTest, ARefusalNamesBothVersionsAndTheSideToUpgrade) {
  const std::string own = OwnVersions().release();
  ExpectError(Connect({FakeServer(VersionsOf("99.0.0", 98, 99)).address()}),
              StatusCode::kFailedPrecondition, {own, "99.0.0", "upgrade the client"});
  ExpectError(Connect({FakeServer(VersionsOf("0.0.1", 0, 0)).address()}),
              StatusCode::kFailedPrecondition, {own, "0.0.1", "upgrade the server"});
}

TEST(VersionsTest, ANewerServerThatStillSpeaksOurProtocolIsAccepted) {
  EXPECT_EQ(Connect({FakeServer(VersionsOf("99.0.0", 1, 99)).address()}).status(),
            absl::OkStatus());
}

TEST(VersionsTest, AModuleIsNotSentToAServerThatCannotReadIt) {
  proto::Versions old = OwnVersions();
  old.set_module_format(0);
  const FakeServer fake(old);
  const auto server = OrThrow(Connect({fake.address()}));
  ExpectError(server->Open(OrThrow(server->ListDevices()).devices[0])->Load({}, {}),
              StatusCode::kFailedPrecondition, {"has format", "up to 0", "upgrade the server"});
}

TEST(PackTensorsTest, KeepsAMessageUnderOneChunk) {
  const auto filled = [](int64_t size, char byte) {
    return Tensor(DType::kUInt8, {size}, Bytes::CopyOf(std::string(size, byte)));
  };
  const std::vector tensors = {filled(kChunkBytes + 1, 'a'), filled(kChunkBytes - 1, 'b'),
                               filled(0, 'c'), filled(2, 'd'),
                               Tensor::FromInts(DType::kBool, {}, {1})};
  TensorMessages messages;
  const std::vector<Bytes> following = PackTensors(tensors, messages);
  EXPECT_THAT(FollowingSizes(messages), testing::ElementsAre(kChunkBytes + 1, 2));
  EXPECT_TRUE(UnpackTensors(messages, following) == tensors);
}

}  // namespace
}  // namespace ferry
