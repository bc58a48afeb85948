// Times a tiny run and an upload beside a bare gRPC stream, in turns. benchmarks/hub.py drives it.
//
//   ferry_transport echo
//   ferry_transport TINY.ferry LARGE.ferry ECHO_ADDRESS SERVER_ADDRESS...
//
// The first form is the bare server. The second prints, for each address, the median microseconds
// of a round trip and the median megabytes a second of an upload.

#include <grpcpp/grpcpp.h>

#include <cstring>
#include <functional>
#include <iostream>
#include <vector>

#include "common/file.h"
#include "common/hash.h"
#include "common/module_file.h"
#include "common/status.h"
#include "device_agents/runtime/statistics.h"
#include "device_agents/runtime/watchdog.h"
#include "proto/device_service.grpc.pb.h"
#include "rpc/protocol.h"
#include "rpc/remote.h"
#include "rpc/secrets.h"

namespace ferry {
namespace {

constexpr int kTurns = 9;
constexpr int kTripsInATurn = 500;

// Drops chunks, and answers anything else.
class Echo : public proto::DeviceService::Service {
  grpc::Status Session(
      grpc::ServerContext* /*context*/,
      grpc::ServerReaderWriter<proto::SessionReply, proto::SessionRequest>* stream) override {
    proto::SessionReply reply;
    reply.mutable_unloaded();
    for (proto::SessionRequest request; stream->Read(&request);) {
      if (!request.has_chunk()) stream->Write(reply);
    }
    return grpc::Status::OK;
  }
};

void ServeEcho() {
  Echo echo;
  int port = 0;
  grpc::ServerBuilder builder;
  builder.AddListeningPort("127.0.0.1:0", grpc::InsecureServerCredentials(), &port);
  const auto server = builder.RegisterService(&echo).BuildAndStart();
  std::cout << "listening on 127.0.0.1:" << port << '\n' << std::flush;
  server->Wait();
}

class Peer {
 public:
  virtual ~Peer() = default;

  virtual void RoundTrip() = 0;
  // How long it takes to send the blobs.
  virtual absl::Duration Upload(const Module& module) = 0;
};

class BarePeer : public Peer {
 public:
  explicit BarePeer(const std::string& address) {
    grpc::ChannelArguments direct;
    direct.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
    stub_ = proto::DeviceService::NewStub(
        grpc::CreateCustomChannel(address, grpc::InsecureChannelCredentials(), direct));
    stream_ = stub_->Session(&context_);
  }

  void RoundTrip() override {
    proto::SessionRequest request;
    request.mutable_unload();
    proto::SessionReply reply;
    if (!stream_->Write(request) || !stream_->Read(&reply)) Bug("the bare stream closed");
  }

  absl::Duration Upload(const Module& module) override {
    const absl::Duration start = MonotonicTime();
    proto::SessionRequest request;
    for (const Bytes& blob : module.blobs) {
      for (size_t at = 0; at < blob.size(); at += kChunkBytes) {
        request.mutable_chunk()->assign(blob.view().substr(at, kChunkBytes));
        stream_->Write(request);
      }
    }
    RoundTrip();
    return MonotonicTime() - start;
  }

 private:
  std::unique_ptr<proto::DeviceService::Stub> stub_;
  grpc::ClientContext context_;
  std::unique_ptr<grpc::ClientReaderWriter<proto::SessionRequest, proto::SessionReply>> stream_;
};

class FerryPeer : public Peer {
 public:
  FerryPeer(const std::string& address, const Module& tiny) {
    const std::unique_ptr<Server> server = OrThrow(Connect({address}));
    device_ = server->Open(OrThrow(server->ListDevices()).devices.at(0));
    executable_ = OrThrow(device_->Load(tiny, {.threads = 1}));
  }

  void RoundTrip() override { OrThrow(executable_->Run({&input_, 1}, {})); }

  absl::Duration Upload(const Module& module) override {
    return OrThrow(device_->Load(module, {.threads = 1}))->load_report().upload_time;
  }

 private:
  const Tensor input_ = Tensor::FromDoubles(DType::kFloat32, {1}, {1});
  std::unique_ptr<Device> device_;
  std::unique_ptr<Executable> executable_;
};

// Alters the weights, so that no cache has them. Returns their bytes.
size_t Freshen(Module& module) {
  size_t total = 0;
  for (int i = 0; i < module.manifest.blobs_size(); ++i) {
    Bytes& blob = module.blobs[i];
    if (blob.size() < kChunkBytes) continue;
    blob = Bytes::CopyOf(blob.view());
    const std::string mark = RandomHex(8);
    std::memcpy(blob.mutable_data(), mark.data(), mark.size());
    module.manifest.mutable_blobs(i)->set_hash(Sha256(blob.view()));
    total += blob.size();
  }
  return total;
}

void Measure(const std::vector<std::string>& arguments) {
  const Module tiny = OrThrow(ParseModule(OrThrow(MapFile(arguments.at(0)))));
  Module large = OrThrow(ParseModule(OrThrow(MapFile(arguments.at(1)))));
  std::vector<std::unique_ptr<Peer>> peers;
  peers.push_back(std::make_unique<BarePeer>(arguments.at(2)));
  for (size_t i = 3; i < arguments.size(); ++i) {
    peers.push_back(std::make_unique<FerryPeer>(arguments[i], tiny));
  }
  std::vector<std::vector<double>> trips_us(peers.size());
  std::vector<std::vector<double>> rates(peers.size());
  for (size_t turn = 0; turn < kTurns * peers.size(); ++turn) {
    for (int trip = 0; trip < kTripsInATurn; ++trip) {
      const absl::Duration start = MonotonicTime();
      peers[turn % peers.size()]->RoundTrip();
      trips_us[turn % peers.size()].push_back(absl::ToDoubleMicroseconds(MonotonicTime() - start));
    }
  }
  for (size_t turn = 0; turn < kTurns * peers.size(); ++turn) {
    const auto bytes = static_cast<double>(Freshen(large));
    const absl::Duration time = peers[turn % peers.size()]->Upload(large);
    rates[turn % peers.size()].push_back(bytes / absl::ToDoubleMicroseconds(time));
  }
  for (size_t i = 0; i < peers.size(); ++i) {
    std::cout << Median(trips_us[i]) << ' ' << Median(rates[i]) << '\n';
  }
}

}  // namespace
}  // namespace ferry

int main(int argc, char** argv) {
  const absl::Status status = ferry::Catch(
      [&] { argc == 2 ? ferry::ServeEcho() : ferry::Measure({argv + 1, argv + argc}); });
  if (!status.ok()) std::cerr << "error: " << status.message() << '\n';
  return status.ok() ? 0 : 1;
}
