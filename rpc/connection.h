// Calls to a server, with gRPC out of sight. Functions here throw Error, with kUnavailable when the
// server cannot be reached or the link breaks.

#pragma once

#include <memory>
#include <string>

#include "proto/hub_service.pb.h"
#include "rpc/remote.h"
#include "rpc/stream.h"

namespace ferry {

// An agent's ends of its calls to a hub.
using JoinStream = Stream<proto::AgentMessage, proto::HubMessage>;
using AttachStream = Stream<proto::SessionReply, proto::SessionRequest>;

// Connects when it is used, and again after a lost link. Safe to use from several threads. Nothing
// has been sent on a stream that it opens, which must not outlive it.
class Connection {
 public:
  virtual ~Connection() = default;

  // `method` is one of proto/'s unary ones: "DeviceService/ListJobs", or the whole path of one of
  // another package. `patience` is how long it may rightly take.
  virtual void Call(const std::string& method, const google::protobuf::MessageLite& request,
                    google::protobuf::MessageLite& reply, absl::Duration patience) = 0;
  virtual std::unique_ptr<ClientStream> OpenStream(const WaitCheck& check) = 0;
  virtual std::unique_ptr<JoinStream> Join(const WaitCheck& check) = 0;
  virtual std::unique_ptr<AttachStream> Attach(const std::string& ticket,
                                               const WaitCheck& check) = 0;

  template <typename Reply = proto::Signal>
  Reply Call(const std::string& method, const google::protobuf::MessageLite& request,
             absl::Duration patience = absl::ZeroDuration()) {
    Reply reply;
    Call(method, request, reply, patience);
    return reply;
  }
};

// Reads the TLS files, and refuses to send a token in the clear to another machine.
std::unique_ptr<Connection> MakeConnection(const ConnectOptions& options);

}  // namespace ferry
