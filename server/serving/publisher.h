// The work of proto/model_service.proto. Functions here throw Error.

#pragma once

#include <string>

#include "server/hub.h"

namespace ferry::serving {

// Each of these two waits for the replicas with `check`.
proto::ServedModel Publish(Hub& hub, const proto::PublishRequest& request, Module module,
                           const std::string& user, const WaitCheck& check);
proto::ServedModel Rollback(Hub& hub, const proto::RollbackRequest& request,
                            const WaitCheck& check);

void Unpublish(Hub& hub, const std::string& name);
void Drain(Hub& hub, const proto::DrainRequest& request);

// Devices that are offline or drained are listed as replicas that are unable.
proto::ModelList ListModels(Hub& hub);

}  // namespace ferry::serving
