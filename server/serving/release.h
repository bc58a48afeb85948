// One version of a model, in memory: what its replicas load and warm up with.

#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "common/module.h"
#include "device_agents/runtime/signature.h"
#include "proto/model_service.pb.h"
#include "rpc/client_session.h"
#include "server/fleet.h"

namespace ferry::serving {

// It never changes. Functions here throw Error.
struct Release {
  // Refuses a sample that does not suit the module.
  Release(proto::ModelVersion given, Module compiled);

  bool batches() const { return version.max_batch() > 1; }
  bool Selects(const proto::DeviceInfo& device) const;

  // With no sample. Its number is 0 if it was made before it was stored.
  proto::ModelVersion version;
  Module module;
  Signature signature;
  CallOptions limits;
  // All the inputs, for a run. Absent if none was given, and no sizes that were tried suit it.
  std::optional<std::vector<Tensor>> sample;
  bool sample_is_made_up = true;
};

// A release, loaded on a device. `check` must outlive it.
class LoadedRelease {
 public:
  LoadedRelease(const Release& release, Fleet& fleet, const std::string& device,
                const WaitCheck& check);

  ClientSession& session() { return session_; }

 private:
  Fleet::Route route_;
  ClientSession session_;
};

}  // namespace ferry::serving
