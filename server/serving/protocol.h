// The Open Inference Protocol, whichever port it comes by. Functions here throw Error.

#pragma once

#include <functional>
#include <future>
#include <memory>

#include "proto/inference.pb.h"
#include "server/hub.h"

namespace ferry::serving {

// It is not draining, and has had the time to find replicas for its models.
bool ServerReady(Hub& hub);
// False too for a model that does not exist.
bool ModelReady(Hub& hub, const inference::ModelRequest& request);

inference::ServerMetadataResponse ServerMetadata();
inference::ModelMetadataResponse ModelMetadata(Hub& hub, const inference::ModelRequest& request);
inference::ModelConfigResponse ModelConfig(Hub& hub, const inference::ModelRequest& request);
inference::ModelStatisticsResponse ModelStatistics(Hub& hub,
                                                   const inference::ModelRequest& request);
inference::RepositoryIndexResponse RepositoryIndex(Hub& hub, bool only_ready);

using Inferred = absl::StatusOr<inference::ModelInferResponse>;

// Neither blocks nor throws. `done` is called once, on any thread, and must not block. `timeout`
// limits the wait for a replica.
void Infer(Hub& hub, const std::shared_ptr<const inference::ModelInferRequest>& request,
           absl::Duration timeout, const std::function<void(Inferred)>& done);
std::future<Inferred> Infer(Hub& hub,
                            const std::shared_ptr<const inference::ModelInferRequest>& request);

}  // namespace ferry::serving
