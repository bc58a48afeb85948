// A board that has only an ssh server. One login, by the user's own ssh, finds out what the board
// is, copies an agent there if it lacks this one, starts it on loopback, and carries the calls.

#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "rpc/remote.h"

namespace ferry {

inline constexpr std::string_view kSshScheme = "ssh://";

// Each may be empty, and is called on the thread that opens the tunnel.
struct LoginHooks {
  // True ends the login with kCancelled.
  std::function<bool()> cancelled;
  // Told how the agent's copy is going.
  std::function<void(int64_t sent_bytes, int64_t total_bytes)> on_copy;
};

// For "ssh://[USER@]HOST[:PORT]"; throws Error if `address` is not that. The agent ends with the
// result, or with this process, however that ends.
std::shared_ptr<Tunnel> MakeSshTunnel(const std::string& address, LoginHooks hooks);

}  // namespace ferry
