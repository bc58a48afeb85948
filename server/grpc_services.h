// The gRPC services that a hub adds to a Listener's.

#pragma once

#include <memory>

#include "rpc/listener.h"
#include "server/hub.h"

namespace ferry {

std::unique_ptr<ExtraService> MakeHubService(Hub& hub);
std::unique_ptr<ExtraService> MakeModelService(Hub& hub);
// Stop the hub's catalogue before the listener, so that every request has its answer by then.
std::unique_ptr<ExtraService> MakeInferenceService(Hub& hub);
// Health and reflection, for any token.
std::unique_ptr<ExtraService> MakeStandardServices(Hub& hub);

}  // namespace ferry
