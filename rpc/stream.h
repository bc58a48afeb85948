// One end of a bidirectional call, with gRPC out of sight.

#pragma once

#include <optional>
#include <utility>

#include "absl/time/time.h"
#include "proto/device_service.pb.h"
#include "rpc/protocol.h"

namespace ferry {

// For one thread at a time. Once a method has thrown, all that is left is to destroy it, which
// cancels the call.
template <typename Out, typename In>
class Stream {
 public:
  virtual ~Stream() = default;

  // False if the stream has closed. Reading then tells why.
  virtual bool Write(const Out& message, const WaitCheck& check) = 0;
  // The next message, if it comes within `wait`. Throws Error once the stream has closed.
  virtual std::optional<In> Poll(absl::Duration wait) = 0;

  In Read(const WaitCheck& check) {
    while (true) {
      check();
      if (std::optional<In> message = Poll(kCheckInterval)) return *std::move(message);
    }
  }
};

// The end of a session that leads it, whichever end dialled.
using ClientStream = Stream<proto::SessionRequest, proto::SessionReply>;

}  // namespace ferry
