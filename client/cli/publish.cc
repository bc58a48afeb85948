// ferry publish, rollback, unpublish and drain: the commands that change what a hub serves.

#include "client/serving/publish.h"

#include <algorithm>

#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "client/cli/calibrate.h"
#include "client/cli/commands.h"
#include "client/cli/inputs.h"
#include "client/cli/interrupt.h"
#include "client/cli/options.h"
#include "client/serving/json.h"
#include "common/status.h"
#include "common/text.h"

namespace ferry::cli {
namespace {

// A service must not hang on one request, so unlike a run's these have defaults.
constexpr absl::Duration kTimeout = absl::Seconds(60);
constexpr absl::Duration kQueueTimeout = absl::Seconds(30);

absl::Duration DelayOf(const ServingFlags& flags) {
  if (flags.max_delay.empty()) return absl::Milliseconds(flags.max_batch > 1 ? 1 : 0);
  if (flags.max_batch < 2) Fail("--max-delay is the wait for a batch, and needs --max-batch");
  double milliseconds = 0;
  absl::Duration delay;
  if (absl::SimpleAtod(flags.max_delay, &milliseconds)) return absl::Milliseconds(milliseconds);
  if (absl::ParseDuration(flags.max_delay, &delay)) return delay;
  Fail("--max-delay: \"%s\" is not a time; write it like 2ms or 500us", flags.max_delay);
}

proto::ModelVersion VersionOf(const Flags& flags, const SessionOptions& shared) {
  proto::ModelVersion version;
  version.set_name(Printable(flags.serving.name));
  version.set_source(shared.load.title);
  for (const std::string& selector : flags.devices) version.add_selectors(Printable(selector));
  version.set_threads(flags.threads);
  version.set_max_batch(flags.serving.max_batch);
  version.set_max_delay_ns(absl::ToInt64Nanoseconds(DelayOf(flags.serving)));
  version.set_max_queue(flags.serving.max_queue);
  *version.mutable_limits() = ToLimits(
      {.timeout = flags.timeout > 0 ? shared.call.timeout : kTimeout,
       .queue_timeout = flags.queue_timeout > 0 ? shared.call.queue_timeout : kQueueTimeout});
  return version;
}

void ShowServed(const proto::ServedModel& model, const Flags& flags, Console& console) {
  std::vector<std::string> ready;
  for (const proto::ReplicaInfo& replica : model.replicas()) {
    if (replica.state() == "ready") {
      ready.push_back(replica.device());
    } else {
      console.Warning(
          absl::StrFormat("%s is %s: %s", replica.device(), replica.state(), replica.reason()));
    }
  }
  if (ready.empty()) console.Warning("requests will fail until a device that it selects joins");
  if (flags.json) return console.Result(ModelJson(model));
  console.Result(Printable(absl::StrFormat(
                     "serving %s version %d, for %s, on %s", model.version().name(),
                     model.version().version(), absl::StrJoin(model.version().targets(), ", "),
                     ready.empty() ? "no device" : absl::StrJoin(ready, ", "))) +
                 "\n");
}

}  // namespace

void PublishCommand(const Flags& flags, Console& console) {
  const SessionOptions shared = SessionOptionsOf(flags, console);
  Publication publication = {
      .version = VersionOf(flags, shared),
      .targets = flags.targets,
      .compile = CompileOptionsOf(flags, console),
      .wait = absl::Seconds(flags.serving.wait),
      .upload = {.on_upload = shared.load.on_upload, .cancelled = Interrupted}};
  const Model model = OrThrow(OpenModel(flags.models.front()));
  publication.sample = FeedsFor(model, shared.dims, ReadInputs(flags), console);
  const std::unique_ptr<Server> hub = RequireServer(flags, console);
  ShowServed(Publish(*hub, AtPrecision(model, flags, console), std::move(publication)), flags,
             console);
}

void RollbackCommand(const Flags& flags, Console& console) {
  const absl::Duration wait = absl::Seconds(flags.serving.wait);
  proto::RollbackRequest request;
  request.set_name(Printable(flags.ids.front()));
  request.set_version(flags.serving.version);
  request.set_wait_ns(absl::ToInt64Nanoseconds(wait));
  const auto hub = RequireHub(*RequireServer(flags, console));
  ShowServed(hub->Call<proto::ServedModel>("ModelService/Rollback", request, wait), flags, console);
}

void UnpublishCommand(const Flags& flags, Console& console) {
  const auto hub = RequireHub(*RequireServer(flags, console));
  for (const std::string& name : flags.ids) {
    proto::UnpublishRequest request;
    request.set_name(Printable(name));
    hub->Call("ModelService/Unpublish", request);
    console.Result("unpublished " + request.name() + "\n");
  }
}

void DrainCommand(const Flags& flags, Console& console) {
  const auto hub = RequireHub(*RequireServer(flags, console));
  for (const std::string& agent : flags.ids) {
    proto::DrainRequest request;
    request.set_agent(Printable(agent));
    request.set_undo(flags.serving.undo);
    hub->Call("ModelService/Drain", request);
    console.Result(request.agent() + (request.undo() ? " serves again\n" : " is drained\n"));
  }
  if (flags.serving.undo) return;
  const auto list = hub->Call<proto::ModelList>("ModelService/ListModels", proto::Signal());
  for (const proto::ServedModel& model : list.models()) {
    if (std::ranges::count(model.replicas(), "ready", &proto::ReplicaInfo::state) > 0) continue;
    console.Warning("model " + model.version().name() + " has no replica that is ready");
  }
}

}  // namespace ferry::cli
