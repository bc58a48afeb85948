// The gRPC settings that clients and servers share.

#pragma once

#include <grpc/grpc.h>
#include <grpc/support/log.h>

#include <climits>
#include <cstdio>
#include <string_view>
#include <utility>
#include <vector>

#include "common/environment.h"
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

// gRPC logs each failed handshake, and what it says reaches the user in an error anyway.
inline void QuietenGrpc() {
  if (!Environment("GRPC_VERBOSITY").empty()) return;
  gpr_set_log_function([](gpr_log_func_args* log) {
    if (!std::string_view(log->message).starts_with("assertion failed")) return;
    std::fprintf(stderr, "gRPC: %s:%d: %s\n", log->file, log->line, log->message);
  });
}

}  // namespace ferry
