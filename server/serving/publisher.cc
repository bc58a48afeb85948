#include "server/serving/publisher.h"

#include <algorithm>
#include <utility>

#include "absl/time/clock.h"
#include "common/status.h"
#include "common/text.h"
#include "device_agents/runtime/selector.h"
#include "device_agents/runtime/watchdog.h"
#include "rpc/history.h"
#include "rpc/model_version.h"
#include "server/serving/independence.h"

namespace ferry::serving {
namespace {

using absl::StatusCode;

constexpr absl::Duration kPollInterval = absl::Milliseconds(5);

std::vector<proto::ReplicaInfo> ReplicasOf(Deployment& deployment) {
  const proto::ServedModel model = deployment.Describe();
  return {model.replicas().begin(), model.replicas().end()};
}

// The devices on which the version that is served now is ready.
std::set<std::string> ReadyDevices(Hub& hub, const std::string& name) {
  std::set<std::string> devices;
  if (const auto served = Catch([&] { return hub.models.Find(name); }); served.ok()) {
    for (const proto::ReplicaInfo& replica : ReplicasOf(**served)) {
      if (replica.state() == "ready") devices.insert(replica.device());
    }
  }
  return devices;
}

[[noreturn]] void NothingChanged(StatusCode code, const std::string& why) {
  throw Error(code, why + "; what is served has not changed");
}

// Returns a device on which it is ready. That is empty only if no device that it selects is online,
// and no earlier version is ready anywhere.
std::string AwaitWarm(Hub& hub, Deployment& deployment, int64_t wait_ns, const WaitCheck& check) {
  const absl::Duration wait = absl::Nanoseconds(wait_ns);
  const absl::Duration end = MonotonicTime() + wait;
  for (; !deployment.Count().settled(); absl::SleepFor(kPollInterval)) {
    check();
    if (MonotonicTime() < end) continue;
    NothingChanged(StatusCode::kUnavailable,
                   absl::StrFormat("the replicas were not warm within %s, which --wait can raise",
                                   absl::FormatDuration(wait)));
  }
  const std::set<std::string> before = ReadyDevices(hub, deployment.release().version.name());
  const std::vector<proto::ReplicaInfo> replicas = ReplicasOf(deployment);
  const auto ready = std::ranges::find(replicas, "ready", &proto::ReplicaInfo::state);
  for (const proto::ReplicaInfo& replica : replicas) {
    if (replica.state() != "unable") continue;
    if (ready != replicas.end() && !before.contains(replica.device())) continue;
    NothingChanged(StatusCode::kFailedPrecondition,
                   absl::StrFormat("%s is unable: %s", replica.device(), replica.reason()));
  }
  if (ready != replicas.end()) return ready->device();
  if (before.empty()) return "";
  NothingChanged(StatusCode::kFailedPrecondition,
                 "no device that it selects is online and undrained");
}

// What the fleet has that `release` selects, but that has no replica.
void AddAbsent(const Release& release, const proto::ListDevicesReply& fleet,
               const std::set<std::string>& drained, proto::ServedModel& model) {
  const auto add = [&](const proto::DeviceInfo& device, std::string_view reason) {
    if (!release.Selects(device) ||
        std::ranges::count(model.replicas(), device.id(), &proto::ReplicaInfo::device) > 0) {
      return;
    }
    proto::ReplicaInfo& replica = *model.add_replicas();
    replica.set_device(device.id());
    replica.set_state("unable");
    replica.set_reason(std::string(reason));
  };
  for (const proto::DeviceInfo& device : fleet.devices()) {
    const std::string agent = AgentOf(device.id());
    if (!drained.contains(agent)) continue;
    add(device, absl::StrFormat("drained; `ferry drain %s --undo` ends that", agent));
  }
  for (const proto::AgentInfo& agent : fleet.agents()) {
    for (const auto& device : agent.last_devices())
      add(device, std::string(Offline(agent).message()));
  }
}

proto::ServedModel Describe(Hub& hub, const Catalogue::Entry& entry,
                            const proto::ListDevicesReply& fleet) {
  proto::ServedModel model;
  *model.mutable_version() = entry.wanted;
  if (entry.active) {
    model = entry.active->Describe();
    AddAbsent(entry.active->release(), fleet, hub.models.Drained(), model);
  }
  std::ranges::sort(*model.mutable_replicas(), {}, &proto::ReplicaInfo::device);
  const std::string why =
      entry.incoming ? std::string(entry.incoming->WhyUnavailable().message()) : entry.trouble;
  if (!why.empty()) {
    model.set_trouble(
        absl::StrFormat("version %d has yet to take over: %s", entry.wanted.version(), why));
  }
  for (const int64_t version : StoredModels(hub.database).Versions(entry.wanted.name())) {
    model.add_versions(version);
  }
  return model;
}

proto::ServedModel Describe(Hub& hub, const std::shared_ptr<Deployment>& deployment) {
  return Describe(hub, {.wanted = deployment->release().version, .active = deployment},
                  hub.fleet.ListDevices({}));
}

}  // namespace

proto::ServedModel Publish(Hub& hub, const proto::PublishRequest& request, Module module,
                           const std::string& user, const WaitCheck& check) {
  proto::ModelVersion version = request.version();
  CheckModelVersion(version);
  version.set_version(0);
  version.set_time_ms(NowMilliseconds());
  version.set_user(user);
  version.set_module_hash(ModuleHash(module.manifest));
  version.clear_targets();
  for (const auto& variant : module.manifest.variants()) version.add_targets(variant.target());

  Release release(version, module);
  if (release.batches()) RequireRows(release);
  const std::shared_ptr<Deployment> deployment = hub.models.Prepare(std::move(release));
  const std::string device = AwaitWarm(hub, *deployment, request.wait_ns(), check);
  if (deployment->release().batches()) {
    if (device.empty()) {
      NothingChanged(StatusCode::kFailedPrecondition,
                     "--max-batch needs a device that is online, to check the model's rows on");
    }
    LoadedRelease loaded(deployment->release(), hub.fleet, device, check);
    RequireIndependentRows(deployment->release(), loaded.session());
  }
  check();
  hub.models.Change(
      [&](StoredModels& stored) { deployment->set_number(stored.Add(version, module)); },
      deployment);
  return Describe(hub, deployment);
}

proto::ServedModel Rollback(Hub& hub, const proto::RollbackRequest& request,
                            const WaitCheck& check) {
  const proto::ModelVersion version =
      StoredModels(hub.database).Read(request.name(), request.version());
  const std::shared_ptr<Deployment> deployment =
      hub.models.Prepare({version, hub.models.ReadModule(version.module_hash())});
  AwaitWarm(hub, *deployment, request.wait_ns(), check);
  hub.models.Change([&](StoredModels& stored) { stored.Serve(version.name(), version.version()); },
                    deployment);
  return Describe(hub, deployment);
}

void Unpublish(Hub& hub, const std::string& name) {
  hub.models.Change([&](StoredModels& stored) { stored.Remove(name); });
}

void Drain(Hub& hub, const proto::DrainRequest& request) {
  const std::string& agent = request.agent();
  if (!hub.models.Drained().contains(agent) &&
      std::ranges::count(hub.fleet.ListDevices({}).agents(), agent, &proto::AgentInfo::name) == 0) {
    OrThrow(NoSuchAgent(agent));
  }
  hub.models.Change([&](StoredModels& stored) { stored.SetDrained(agent, !request.undo()); });
}

proto::ModelList ListModels(Hub& hub) {
  const proto::ListDevicesReply fleet = hub.fleet.ListDevices({});
  proto::ModelList list;
  for (const auto& entry : hub.models.Entries()) *list.add_models() = Describe(hub, entry, fleet);
  return list;
}

}  // namespace ferry::serving
