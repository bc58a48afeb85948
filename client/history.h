// Where a command's benchmarks are recorded.

#pragma once

#include <functional>
#include <memory>

#include "rpc/history.h"
#include "rpc/remote.h"

namespace ferry {

// The hub's, if `fleet` is one; else the user's own on this machine. `cancelled` may be empty.
// Throws Error.
std::unique_ptr<History> OpenHistory(Server& fleet, const std::function<bool()>& cancelled);

}  // namespace ferry
