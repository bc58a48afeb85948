#include "rpc/protocol.h"

#include <string>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/time/clock.h"
#include "common/module.h"
#include "common/status.h"
#include "common/version.h"

namespace ferry {
namespace {

// Raise kProtocol with every request or field that a peer must not ignore. Raising kOldestProtocol
// cuts off the peers that have not been upgraded.
constexpr uint32_t kProtocol = 4;
constexpr uint32_t kOldestProtocol = 1;

DType ParseType(const proto::TensorData& message) {
  const std::optional<DType> dtype = ParseDType(message.dtype());
  if (!dtype) {
    Fail("a tensor has the unknown type \"%s\"", absl::CHexEscape(message.dtype().substr(0, 40)));
  }
  return *dtype;
}

Dims DimsOf(const proto::TensorData& message) {
  return {message.dims().begin(), message.dims().end()};
}

bool Follows(const proto::TensorData& message) {
  return DeclaredBytes(message) > 0 && message.data().empty();
}

}  // namespace

WaitCheck CheckFor(std::function<bool()> cancelled) {
  return [cancelled = std::move(cancelled)] {
    if (cancelled && cancelled())
      throw Error(absl::StatusCode::kCancelled, "the call was cancelled");
  };
}

proto::Versions OwnVersions() {
  proto::Versions versions;
  versions.set_release(Version());
  versions.set_protocol(kProtocol);
  versions.set_oldest_protocol(kOldestProtocol);
  versions.set_module_format(kModuleFormatVersion);
  return versions;
}

void CheckProtocols(const proto::Versions& client, const proto::Versions& server) {
  const bool server_is_old = server.protocol() < client.oldest_protocol();
  if (!server_is_old && client.protocol() >= server.oldest_protocol()) return;
  throw Error(absl::StatusCode::kFailedPrecondition,
              absl::StrFormat("the client (TensorFerry %s, protocol %d) and the server "
                              "(TensorFerry %s, protocol %d) cannot talk; upgrade the %s",
                              client.release(), client.protocol(), server.release(),
                              server.protocol(), server_is_old ? "server" : "client"));
}

void CheckModuleFormat(uint32_t format, const proto::Versions& server) {
  if (format <= server.module_format()) return;
  throw Error(absl::StatusCode::kFailedPrecondition,
              absl::StrFormat("the module has format %d, but the server (TensorFerry %s) reads "
                              "formats up to %d; upgrade the server",
                              format, server.release(), server.module_format()));
}

void CheckServerSpeaks(uint32_t protocol, const char* feature, const proto::Versions& server) {
  if (server.protocol() >= protocol) return;
  throw Error(absl::StatusCode::kFailedPrecondition,
              absl::StrFormat("%s needs protocol %d, but the server (TensorFerry %s) has protocol "
                              "%d; upgrade the server",
                              feature, protocol, server.release(), server.protocol()));
}

int64_t NowMilliseconds() { return absl::ToUnixMillis(absl::Now()); }

std::string FormatTime(int64_t milliseconds) {
  return absl::FormatTime("%Y-%m-%dT%H:%M:%SZ", absl::FromUnixMillis(milliseconds),
                          absl::UTCTimeZone());
}

std::string Describe(const proto::Job& job) {
  return job.user() + "'s " + job.kind() + (job.model().empty() ? "" : " of " + job.model());
}

absl::Status StillBusy(const std::string& device, absl::Duration queue_timeout) {
  return absl::UnavailableError(
      absl::StrFormat("%s was still busy after %s; try again, or wait longer with --queue-timeout",
                      device, absl::FormatDuration(queue_timeout)));
}

absl::Status Offline(const proto::AgentInfo& agent) {
  return absl::UnavailableError(absl::StrFormat(
      "agent %s is offline, and was last seen at %s; check it, and its link to the hub",
      agent.name(), FormatTime(agent.last_seen_ms())));
}

proto::SessionReply FailureReply(const absl::Status& status, bool ends_session) {
  proto::SessionReply reply;
  proto::Failure& failure = *reply.mutable_failure();
  failure.set_code(status.raw_code());
  failure.set_message(std::string(status.message()));
  failure.set_ends_session(ends_session);
  return reply;
}

absl::Status ToStatus(const proto::Failure& failure) {
  const auto code = static_cast<absl::StatusCode>(failure.code());
  return {code == absl::StatusCode::kOk ? absl::StatusCode::kUnknown : code, failure.message()};
}

proto::SessionReply LoadedReply(const LoadReport& report) {
  proto::SessionReply reply;
  reply.mutable_loaded()->set_target(report.target);
  reply.mutable_loaded()->set_threads(report.threads);
  reply.mutable_loaded()->set_load_time_ns(absl::ToInt64Nanoseconds(report.load_time));
  return reply;
}

proto::CallLimits ToLimits(const CallOptions& options) {
  proto::CallLimits limits;
  if (options.timeout != absl::InfiniteDuration()) {
    limits.set_timeout_ns(absl::ToInt64Nanoseconds(options.timeout));
  }
  if (options.queue_timeout != absl::InfiniteDuration()) {
    limits.set_queue_timeout_ns(absl::ToInt64Nanoseconds(options.queue_timeout));
  }
  return limits;
}

CallOptions ToCallOptions(const proto::CallLimits& limits) {
  CallOptions options;
  if (limits.has_timeout_ns()) options.timeout = absl::Nanoseconds(limits.timeout_ns());
  if (limits.has_queue_timeout_ns()) {
    options.queue_timeout = absl::Nanoseconds(limits.queue_timeout_ns());
  }
  return options;
}

proto::BenchRequest ToRequest(const BenchOptions& options) {
  proto::BenchRequest request;
  request.set_runs(options.runs);
  request.set_precision(options.precision);
  request.set_max_time_ns(absl::ToInt64Nanoseconds(options.max_time));
  request.set_warm_up_ns(absl::ToInt64Nanoseconds(options.warm_up));
  request.set_rate_hz(options.rate_hz);
  request.set_duration_ns(absl::ToInt64Nanoseconds(options.duration));
  return request;
}

BenchOptions ToBenchOptions(const proto::BenchRequest& request) {
  return {.runs = request.runs(),
          .precision = request.precision(),
          .max_time = absl::Nanoseconds(request.max_time_ns()),
          .warm_up = absl::Nanoseconds(request.warm_up_ns()),
          .rate_hz = request.rate_hz(),
          .duration = absl::Nanoseconds(request.duration_ns())};
}

proto::ProfileReply ToReply(const ProfileResult& result) {
  proto::ProfileReply reply;
  for (const auto& [time, calls, flops, bytes] : result.steps) {
    proto::ProfileReply::Step& step = *reply.add_steps();
    step.set_time_ns(absl::ToDoubleNanoseconds(time));
    step.set_calls(calls);
    step.set_flops(flops);
    step.set_bytes(bytes);
  }
  reply.set_control_time_ns(absl::ToDoubleNanoseconds(result.control_time));
  reply.set_total_time_ns(absl::ToDoubleNanoseconds(result.total_time));
  reply.set_runs(result.runs);
  return reply;
}

ProfileResult ToProfileResult(const proto::ProfileReply& reply) {
  ProfileResult result = {.control_time = absl::Nanoseconds(reply.control_time_ns()),
                          .total_time = absl::Nanoseconds(reply.total_time_ns()),
                          .runs = reply.runs()};
  for (const proto::ProfileReply::Step& step : reply.steps())
    result.steps.push_back(
        {absl::Nanoseconds(step.time_ns()), step.calls(), step.flops(), step.bytes()});
  return result;
}

std::vector<Bytes> PackTensors(std::span<const Tensor> tensors, TensorMessages& messages) {
  std::vector<Bytes> following;
  size_t room = kChunkBytes;
  for (const Tensor& tensor : tensors) {
    proto::TensorData& message = *messages.Add();
    message.set_dtype(Name(tensor.dtype()));
    message.mutable_dims()->Add(tensor.dims().begin(), tensor.dims().end());
    if (tensor.bytes().size() > room) {
      following.push_back(tensor.bytes());
    } else {
      message.mutable_data()->assign(tensor.bytes().view());
      room -= tensor.bytes().size();
    }
  }
  return following;
}

int64_t DeclaredBytes(const proto::TensorData& message) {
  const Dims dims = DimsOf(message);
  const int64_t bytes = ByteCount(ParseType(message), dims);
  if (!message.data().empty() && std::cmp_not_equal(message.data().size(), bytes)) {
    Fail("a %s%s tensor takes %d bytes, but %d were sent", message.dtype(), ToString(dims), bytes,
         message.data().size());
  }
  return bytes;
}

std::vector<int64_t> FollowingSizes(const TensorMessages& messages) {
  std::vector<int64_t> sizes;
  for (const proto::TensorData& message : messages) {
    if (Follows(message)) sizes.push_back(DeclaredBytes(message));
  }
  return sizes;
}

std::vector<Tensor> UnpackTensors(const TensorMessages& messages,
                                  std::span<const Bytes> following) {
  std::vector<Tensor> tensors;
  size_t next = 0;
  for (const proto::TensorData& message : messages) {
    tensors.emplace_back(ParseType(message), DimsOf(message),
                         Follows(message) ? following[next++] : Bytes::CopyOf(message.data()));
  }
  return tensors;
}

void CheckChunk(std::string_view chunk, int64_t awaited) {
  if (chunk.empty() || std::cmp_greater(chunk.size(), awaited)) {
    Fail("protocol error: expected a chunk of 1 to %d bytes, but got %d", awaited, chunk.size());
  }
}

}  // namespace ferry
