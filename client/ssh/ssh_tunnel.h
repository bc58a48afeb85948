// A board that has only an ssh server. One login, by the user's own ssh, finds out what the board
// is, copies an agent there if it lacks this one, starts it on loopback, and carries the calls.

#pragma once

#include <memory>
#include <string>

#include "rpc/remote.h"

namespace ferry {

inline constexpr std::string_view kSshScheme = "ssh://";

// For "ssh://[USER@]HOST[:PORT]"; throws Error if `address` is not that. The agent ends with the
// result, or with this process, however that ends.
std::shared_ptr<Tunnel> MakeSshTunnel(const std::string& address);

}  // namespace ferry
