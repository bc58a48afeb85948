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

// Who waits for an answer. They hold one of the hub's exchanges until they have sent it on.
struct Asker {
  Caller caller;
  // On the wait for a replica.
  absl::Duration timeout = absl::InfiniteDuration();
  // May be null.
  std::shared_ptr<const std::atomic<bool>> has_gone;
};

// Neither blocks nor throws. `done` is called once, on any thread, and must not block.
void Infer(Hub& hub, const std::shared_ptr<const inference::ModelInferRequest>& request,
           const Asker& asker, const std::function<void(Inferred)>& done);
std::future<Inferred> Infer(Hub& hub,
                            const std::shared_ptr<const inference::ModelInferRequest>& request,
                            const Asker& asker);

}  // namespace ferry::serving
