// The calls of the device service as a client makes them, with gRPC out of sight. Functions here
// throw Error, with kUnavailable when the server cannot be reached or the link breaks.

#pragma once

#include <memory>

#include "proto/device_service.pb.h"
#include "rpc/protocol.h"
#include "rpc/remote.h"

namespace ferry {

// One session's stream, for one thread at a time. Once a method has thrown, all that is left is to
// destroy it, which cancels the session.
class ClientStream {
 public:
  virtual ~ClientStream() = default;

  // False if the stream has closed. Read() then tells why.
  virtual bool Write(const proto::SessionRequest& request, const WaitCheck& check) = 0;
  virtual proto::SessionReply Read(const WaitCheck& check) = 0;
};

// Connects when it is used, and again after a lost link. Safe to use from several threads.
class Connection {
 public:
  virtual ~Connection() = default;

  virtual proto::ListDevicesReply ListDevices() = 0;
  // Nothing has been sent on the result, which must not outlive this object.
  virtual std::unique_ptr<ClientStream> OpenStream(const WaitCheck& check) = 0;
};

std::unique_ptr<Connection> MakeConnection(const ConnectOptions& options);

}  // namespace ferry
