// The inference of server/serving/protocol.h. A request is checked whole before it is queued, so
// that one of the wrong form never joins a batch.

#include <algorithm>
#include <utility>

#include "common/status.h"
#include "rpc/inference_tensors.h"
#include "server/serving/protocol.h"

namespace ferry::serving {
namespace {

using inference::ModelInferRequest;
using Parameters = google::protobuf::Map<std::string, inference::InferParameter>;

// No message of protobuf's can have twice this.
constexpr int64_t kMaxAnswerBytes = int64_t{1} << 30;

void RequireAnswerFits(double bytes) {
  if (bytes <= kMaxAnswerBytes) return;
  Fail("the outputs would have %.0f bytes, but the limit is %d; send smaller inputs", bytes,
       kMaxAnswerBytes);
}

// Ignoring one of these would give another answer than was asked for.
void RefuseExtensions(const Parameters& parameters) {
  for (const char* name : {"classification", "shared_memory_region"}) {
    if (parameters.count(name) == 0) continue;
    Fail("the hub does not have the parameter \"%s\"; send and ask for plain tensors", name);
  }
}

absl::Duration TimeoutOf(const ModelInferRequest& request) {
  const auto timeout = request.parameters().find("timeout");
  if (timeout == request.parameters().end()) return absl::InfiniteDuration();
  const double microseconds = static_cast<double>(timeout->second.int64_param()) +
                              static_cast<double>(timeout->second.uint64_param()) +
                              timeout->second.double_param();
  return microseconds > 0 ? absl::Microseconds(microseconds) : absl::InfiniteDuration();
}

std::vector<Tensor> InputsOf(const std::shared_ptr<const ModelInferRequest>& request,
                             const Signature& signature) {
  for (const inference::InferTensor& input : request->inputs()) {
    RefuseExtensions(input.parameters());
    const Port* port = FindPort(signature.inputs(), input.name());
    if (port == nullptr) {
      Fail("the model has no input %s; its inputs are: %s", Quoted(input.name()),
           Describe(signature.inputs()));
    }
    if (input.datatype() != DatatypeOf(port->dtype)) {
      Fail("input %s has the datatype %s, but the model expects %s", Quoted(input.name()),
           Quoted(input.datatype()), DatatypeOf(port->dtype));
    }
  }
  const Feeds feeds = FeedsOf(request);
  RequireAllInputs(signature.inputs(), feeds);
  std::vector<Tensor> inputs = InOrder(signature.inputs(), feeds);
  const SymbolValues sizes = OrThrow(signature.Bind(inputs));
  double bytes = 0;
  for (const Port& output : signature.outputs()) {
    if (std::ranges::any_of(output.shape, DependsOnData)) continue;
    bytes += static_cast<double>(ByteCount(output.dtype, OutputDims(output, sizes)));
  }
  RequireAnswerFits(bytes);
  return inputs;
}

// As places among `outputs`.
std::vector<size_t> WantedOutputs(const ModelInferRequest& request,
                                  const std::vector<Port>& outputs) {
  std::vector<size_t> wanted;
  for (const ModelInferRequest::Output& output : request.outputs()) {
    RefuseExtensions(output.parameters());
    const Port* port = FindPort(outputs, output.name());
    if (port == nullptr) {
      Fail("the model has no output %s; its outputs are: %s", Quoted(output.name()),
           Describe(outputs));
    }
    const auto place = static_cast<size_t>(port - outputs.data());
    if (std::ranges::count(wanted, place) > 0) {
      Fail("output %s is asked for twice", Quoted(output.name()));
    }
    wanted.push_back(place);
  }
  while (request.outputs().empty() && wanted.size() < outputs.size())
    wanted.push_back(wanted.size());
  return wanted;
}

inference::ModelInferResponse ResponseOf(const Deployment& model, const std::string& id,
                                         const std::vector<size_t>& wanted, const Answer& answer) {
  double bytes = 0;
  for (const Tensor& output : answer.outputs) bytes += static_cast<double>(output.bytes().size());
  RequireAnswerFits(bytes);
  inference::ModelInferResponse response;
  response.set_model_name(model.release().version.name());
  response.set_model_version(std::to_string(model.number()));
  response.set_id(id);
  Parameters& parameters = *response.mutable_parameters();
  parameters["device"].set_string_param(answer.device);
  parameters["queue_time_ns"].set_int64_param(absl::ToInt64Nanoseconds(answer.queue_time));
  parameters["device_time_ns"].set_int64_param(absl::ToInt64Nanoseconds(answer.device_time));
  parameters["batch_requests"].set_int64_param(answer.batch_requests);
  for (const size_t place : wanted) {
    const Tensor& tensor = answer.outputs.at(place);
    Describe(model.release().signature.outputs()[place].name, tensor, *response.add_outputs());
    response.add_raw_output_contents()->assign(tensor.bytes().view());
  }
  return response;
}

}  // namespace

void Infer(Hub& hub, const std::shared_ptr<const ModelInferRequest>& request, const Asker& asker,
           const std::function<void(Inferred)>& done) {
  const auto still_wanted = [&access = hub.access, asker] {
    return asker.has_gone && *asker.has_gone ? absl::CancelledError("the client has gone")
                                             : access.Recheck(asker.caller);
  };
  std::shared_ptr<Deployment> model;
  const absl::Status status = Catch([&] {
    if (hub.lifecycle.phase != Lifecycle::Phase::kServing) OrThrow(HubShuttingDown());
    model = hub.models.Find(request->model_name(), request->model_version());
    const Signature& signature = model->release().signature;
    // A deployment outlives its requests.
    auto respond = [done, &served = *model, id = request->id(),
                    wanted = WantedOutputs(*request, signature.outputs())](
                       const absl::StatusOr<Answer>& answer) {
      if (!answer.ok()) return done(answer.status());
      done(Catch([&] { return ResponseOf(served, id, wanted, *answer); }));
    };
    model->Submit(InputsOf(request, signature), std::min(asker.timeout, TimeoutOf(*request)),
                  still_wanted, std::move(respond));
  });
  if (status.ok()) return;
  if (model) model->CountRefusal();
  done(status);
}

std::future<Inferred> Infer(Hub& hub, const std::shared_ptr<const ModelInferRequest>& request,
                            const Asker& asker) {
  const auto promise = std::make_shared<std::promise<Inferred>>();
  std::future<Inferred> future = promise->get_future();
  Infer(hub, request, asker,
        [promise](Inferred response) { promise->set_value(std::move(response)); });
  return future;
}

}  // namespace ferry::serving
