#include "rpc/client_session.h"

#include <algorithm>
#include <cstring>
#include <utility>
#include <vector>

#include "common/status.h"
#include "device_agents/runtime/watchdog.h"

namespace ferry {

using proto::SessionReply;
using proto::SessionRequest;

namespace {

Conditions ConditionsOf(const proto::Samples& batch, int64_t samples) {
  Conditions conditions = {.samples = samples, .elapsed = absl::Nanoseconds(batch.elapsed_ns())};
  if (batch.has_temperature_c()) conditions.temperature_c = batch.temperature_c();
  if (batch.has_clock_mhz()) conditions.clock_mhz = batch.clock_mhz();
  if (batch.has_other_load()) conditions.other_load = batch.other_load();
  return conditions;
}

}  // namespace

ClientSession::ClientSession(std::unique_ptr<ClientStream> stream, const WaitCheck& check)
    : check_(check), stream_(std::move(stream)) {
  SessionRequest request;
  *request.mutable_hello() = OwnVersions();
  Send(request);
  server_ = Receive(SessionReply::kHello).hello();
  CheckProtocols(request.hello(), server_);
}

LoadReport ClientSession::Load(const std::string& device, const Module& module,
                               const LoadOptions& options) {
  CheckModuleFormat(kModuleFormatVersion, server_);
  if (!options.state.empty()) CheckServerSpeaks(kProtocolOfState, "state", server_);
  SessionRequest request;
  proto::LoadRequest& load = *request.mutable_load();
  load.set_device(device);
  load.set_module_format(kModuleFormatVersion);
  *load.mutable_manifest() = module.manifest;
  load.set_threads(options.threads);
  load.set_title(options.title);
  for (const auto& [input, output] : options.state) {
    proto::StateLink& link = *load.add_state();
    link.set_input(input);
    link.set_output(output);
  }
  const absl::Duration start = MonotonicTime();
  Send(request);
  const int64_t uploaded = Upload(module, options);

  const proto::LoadReply loaded = Receive(SessionReply::kLoaded).loaded();
  usable_ = true;
  const absl::Duration load_time = absl::Nanoseconds(loaded.load_time_ns());
  return {.target = loaded.target(),
          .threads = loaded.threads(),
          .uploaded_bytes = uploaded,
          .upload_time = std::max(MonotonicTime() - start - load_time, absl::ZeroDuration()),
          .load_time = load_time};
}

RunResult ClientSession::Run(std::span<const Tensor> inputs, const CallOptions& options) {
  SessionRequest request;
  *request.mutable_run()->mutable_limits() = ToLimits(options);
  StartCall(request, PackTensors(inputs, *request.mutable_run()->mutable_inputs()));
  return ReceiveOutputs(options);
}

RunResult ClientSession::State(size_t link, std::span<const Tensor> values,
                               const CallOptions& options) {
  SessionRequest request;
  proto::StateRequest& state = *request.mutable_state();
  state.set_link(link);
  *state.mutable_limits() = ToLimits(options);
  StartCall(request, PackTensors(values, *state.mutable_inputs()));
  return ReceiveOutputs(options);
}

void ClientSession::Bench(std::span<const Tensor> inputs, const BenchOptions& bench,
                          const CallOptions& options, BenchResult& result) {
  if (bench.rate_hz != 0 || bench.duration != absl::ZeroDuration()) {
    CheckServerSpeaks(kProtocolOfHubs, "a paced or sustained benchmark", server_);
  }
  SessionRequest request;
  *request.mutable_bench() = ToRequest(bench);
  *request.mutable_bench()->mutable_limits() = ToLimits(options);
  StartCall(request, PackTensors(inputs, *request.mutable_bench()->mutable_inputs()));

  SessionReply reply = AwaitTurn(options);
  for (; reply.has_samples(); reply = Receive()) {
    const std::span<const double> samples(reply.samples().ms().data(), reply.samples().ms_size());
    result.samples_ms.insert(result.samples_ms.end(), samples.begin(), samples.end());
    if (reply.samples().has_elapsed_ns()) {
      result.conditions.push_back(ConditionsOf(reply.samples(), std::ssize(result.samples_ms)));
      if (bench.on_conditions) bench.on_conditions(result.conditions.back());
    }
    if (bench.on_samples) bench.on_samples(samples);
  }
  Expect(reply, SessionReply::kBenched);
  usable_ = true;
  result.first_run = absl::Nanoseconds(reply.benched().first_run_ns());
  result.peak_memory_bytes = reply.benched().peak_memory_bytes();
  result.queue_time = absl::Nanoseconds(reply.benched().queue_time_ns());
}

ProfileResult ClientSession::Profile(std::span<const Tensor> inputs, int runs,
                                     const CallOptions& options) {
  CheckServerSpeaks(kProtocolOfProfiles, "a profile", server_);
  SessionRequest request;
  proto::ProfileRequest& profile = *request.mutable_profile();
  profile.set_runs(runs);
  *profile.mutable_limits() = ToLimits(options);
  StartCall(request, PackTensors(inputs, *profile.mutable_inputs()));
  const SessionReply reply = AwaitTurn(options);
  Expect(reply, SessionReply::kProfiled);
  usable_ = true;
  return ToProfileResult(reply.profiled());
}

void ClientSession::Stash(const Module& module, const LoadOptions& options) {
  SessionRequest request;
  *request.mutable_stash() = module.manifest;
  Send(request);
  Upload(module, options);
  Receive(SessionReply::kStashed);
  usable_ = true;
}

void ClientSession::Unload() {
  SessionRequest request;
  request.mutable_unload();
  Send(request);
  Receive(SessionReply::kUnloaded);
}

void ClientSession::RequireOpen() {
  if (const auto reply = stream_->Poll(absl::ZeroDuration()))
    Expect(*reply, SessionReply::kFailure);
}

int64_t ClientSession::Upload(const Module& module, const LoadOptions& options) {
  const proto::MissingBlobs missing = Receive(SessionReply::kMissingBlobs).missing_blobs();
  std::vector<std::string_view> parts;
  int64_t total = 0;
  for (int i = 0; i < missing.blobs_size(); ++i) {
    const uint64_t offset = i < missing.offsets_size() ? missing.offsets(i) : 0;
    if (missing.blobs(i) >= module.blobs.size() || offset > module.blobs[missing.blobs(i)].size()) {
      Bug("the server asks for a blob that does not exist");
    }
    total += std::ssize(parts.emplace_back(module.blobs[missing.blobs(i)].view().substr(offset)));
  }
  int64_t sent = 0;
  for (const std::string_view part : parts) {
    SendBytes(part, [&](int64_t bytes) {
      sent += bytes;
      if (options.on_upload) options.on_upload(sent, total);
    });
  }
  return total;
}

void ClientSession::StartCall(const SessionRequest& request, std::span<const Bytes> following) {
  Send(request);
  if (!following.empty()) Receive(SessionReply::kProceed);
  for (const Bytes& bytes : following) SendBytes(bytes.view(), [](int64_t) {});
}

RunResult ClientSession::ReceiveOutputs(const CallOptions& options) {
  const SessionReply reply = AwaitTurn(options);
  Expect(reply, SessionReply::kRan);
  std::vector<Bytes> following;
  for (const int64_t size : FollowingSizes(reply.ran().outputs())) {
    following.push_back(ReceiveBytes(size));
  }
  usable_ = true;
  return {.outputs = UnpackTensors(reply.ran().outputs(), following),
          .device_time = absl::Nanoseconds(reply.ran().device_time_ns()),
          .queue_time = absl::Nanoseconds(reply.ran().queue_time_ns())};
}

SessionReply ClientSession::AwaitTurn(const CallOptions& options) {
  SessionReply reply = Receive();
  for (; reply.has_queued(); reply = Receive()) {
    QueuePlace place = {.job = reply.queued().job(), .place = reply.queued().place()};
    for (const proto::Job& job : reply.queued().ahead()) place.ahead.push_back(Describe(job));
    if (options.on_queue) options.on_queue(place);
    if (on_job_ahead_) std::ranges::for_each(reply.queued().ahead(), on_job_ahead_);
  }
  return reply;
}

void ClientSession::SendBytes(std::string_view bytes,
                              const std::function<void(int64_t)>& on_chunk) {
  SessionRequest request;
  for (size_t at = 0; at < bytes.size(); at += kChunkBytes) {
    request.mutable_chunk()->assign(bytes.substr(at, kChunkBytes));
    Send(request);
    on_chunk(std::ssize(request.chunk()));
  }
}

Bytes ClientSession::ReceiveBytes(int64_t size) {
  Bytes bytes = Bytes::Allocate(size);
  for (int64_t at = 0; at < size;) {
    const SessionReply reply = Receive(SessionReply::kChunk);
    CheckChunk(reply.chunk(), size - at);
    std::memcpy(bytes.mutable_data() + at, reply.chunk().data(), reply.chunk().size());
    at += std::ssize(reply.chunk());
  }
  return bytes;
}

void ClientSession::Send(const SessionRequest& request) {
  usable_ = was_refused_ = false;
  // If the stream has closed, the reason is waiting to be read.
  if (!stream_->Write(request, check_)) Receive(SessionReply::kFailure);
}

SessionReply ClientSession::Receive(SessionReply::KindCase kind) {
  SessionReply reply = Receive();
  Expect(reply, kind);
  return reply;
}

void ClientSession::Expect(const SessionReply& reply, SessionReply::KindCase kind) {
  if (reply.has_failure()) {
    usable_ = !reply.failure().ends_session();
    was_refused_ = true;
    OrThrow(ToStatus(reply.failure()));
  }
  if (reply.kind_case() != kind) {
    Bug("the server sent a reply of kind %d in place of %d", reply.kind_case(), kind);
  }
}

}  // namespace ferry
