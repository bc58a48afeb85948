// The gRPC settings that clients and servers share.

#pragma once

#include <grpc/grpc.h>

#include <climits>
#include <utility>
#include <vector>

#include "rpc/protocol.h"

namespace ferry {

// A tunnel buffers megabytes, behind which a ping on a slow link would come too late. So over one
// there are no pings, and it is for the tunnel to find that its link has died.
inline std::vector<std::pair<const char*, int>> SharedChannelArguments(bool tunnelled) {
  return {
      {GRPC_ARG_MAX_RECEIVE_MESSAGE_LENGTH, kMaxMessageBytes},
      {GRPC_ARG_KEEPALIVE_TIME_MS, tunnelled ? INT_MAX : absl::ToInt64Milliseconds(kPingInterval)},
      {GRPC_ARG_KEEPALIVE_TIMEOUT_MS, absl::ToInt64Milliseconds(kPingTimeout)},
      // A session may be silent for hours, and its pings must be neither stopped nor punished.
      {GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0},
      {GRPC_ARG_HTTP2_MAX_PING_STRIKES, 0},
  };
}

}  // namespace ferry
