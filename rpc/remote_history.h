// The history that a hub keeps.

#pragma once

#include <memory>

#include "rpc/connection.h"
#include "rpc/history.h"

namespace ferry {

// `check` is called while a module is uploaded.
std::unique_ptr<History> OpenRemoteHistory(std::shared_ptr<Connection> hub, WaitCheck check);

}  // namespace ferry
