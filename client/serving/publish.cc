#include "client/serving/publish.h"

#include <utility>

#include "client/tune/records.h"
#include "common/status.h"
#include "rpc/model_version.h"
#include "rpc/stash.h"

namespace ferry {
namespace {

// Offline ones too. With a target named, a selector may be for devices that have yet to join.
std::vector<Match> DevicesFor(Server& hub, const Publication& publication) {
  std::vector<Match> devices;
  for (const std::string& selector : publication.version.selectors()) {
    const auto matches = SelectAll(hub, {selector});
    if (absl::IsNotFound(matches.status()) && !publication.targets.empty()) continue;
    for (Match& match : OrThrow(matches)) devices.push_back(std::move(match));
  }
  return devices;
}

Module ModuleFor(const Model& model, const std::vector<Match>& devices, Publication& publication) {
  CompileOptions& options = publication.compile;
  if (const Module* module = std::get_if<Module>(&model.contents)) {
    if (!publication.targets.empty() || !options.dims.empty()) {
      Fail("a module is compiled already; leave out --target and --dim, or give the model");
    }
    OrThrow(PrecisionOf(*module, options.precision == Precision::kFloat16 ? "fp16" : "fp32"));
    return *module;
  }
  for (const Match& match : devices) options.targets.push_back(TunedTarget(match.device));
  for (const std::string& name : publication.targets) {
    options.targets.push_back(TunedTarget(name));
  }
  return OrThrow(Compile(std::get<ModelSource>(model.contents), options));
}

// An input whose value decides a shape is compiled in, and the rest are the sample.
void TakeSample(const std::vector<Port>& inputs, Publication& publication) {
  if (!publication.sample.empty()) RequireAllInputs(inputs, publication.sample);
  CheckFeeds(inputs, publication.sample);
  for (const Port& input : inputs) {
    const auto feed = publication.sample.find(input.name);
    if (feed == publication.sample.end()) continue;
    if (input.needs_value) publication.compile.fixed_inputs.insert(*feed);
    if (input.needs_value || input.default_value) continue;
    proto::TensorData& message = *publication.version.add_sample();
    message.set_dtype(Name(feed->second.dtype()));
    message.mutable_dims()->Add(feed->second.dims().begin(), feed->second.dims().end());
    message.mutable_data()->assign(feed->second.bytes().view());
  }
}

}  // namespace

std::shared_ptr<Connection> RequireHub(Server& server) {
  if (!server.is_hub()) Fail("only a hub serves models; give --server a ferry-server's address");
  return server.connection();
}

proto::ServedModel Publish(Server& hub, const Model& model, Publication publication) {
  const std::shared_ptr<Connection> connection = RequireHub(hub);
  TakeSample(model.interface.inputs, publication);
  CheckModelVersion(publication.version);
  const Module module = ModuleFor(model, DevicesFor(hub, publication), publication);

  proto::PublishRequest request;
  *request.mutable_version() = std::move(publication.version);
  *request.mutable_manifest() = module.manifest;
  request.set_wait_ns(absl::ToInt64Nanoseconds(publication.wait));
  proto::ServedModel served;
  WithStashed(*connection, module, publication.upload, CheckFor(publication.upload.cancelled), [&] {
    served =
        connection->Call<proto::ServedModel>("ModelService/Publish", request, publication.wait);
  });
  return served;
}

}  // namespace ferry
