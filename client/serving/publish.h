// Publishing a model at a hub. Functions here throw Error.

#pragma once

#include <string>
#include <vector>

#include "client/fleet.h"
#include "client/model.h"
#include "common/arrays/feeds.h"
#include "proto/model_service.pb.h"

namespace ferry {

struct Publication {
  // With no sample.
  proto::ModelVersion version;
  // Beside those of the devices that the selectors match.
  std::vector<std::string> targets;
  // With no targets.
  CompileOptions compile;
  // Either none, or all that the model needs.
  Feeds sample;
  // For the replicas to be warm.
  absl::Duration wait;
  // For its `on_upload` and `cancelled`.
  LoadOptions upload;
};

// Its connection. Refuses any other server.
std::shared_ptr<Connection> RequireHub(Server& server);

// Compiles, uploads, and returns once the hub serves it.
proto::ServedModel Publish(Server& hub, const Model& model, Publication publication);

}  // namespace ferry
