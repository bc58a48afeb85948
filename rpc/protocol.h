// What both ends of the device service agree on: limits, versions, and how values become messages.
// Functions here throw Error.

#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "common/tensor.h"
#include "device_agents/runtime/device.h"
#include "proto/device_service.pb.h"

namespace ferry {

// The size of a chunk, and the most tensor data that one message carries inline.
inline constexpr int64_t kChunkBytes = 1 << 20;
// Only a manifest can come near this.
inline constexpr int kMaxMessageBytes = 64 << 20;

// Each end pings the other while a call is open, and gives up on one that does not answer.
inline constexpr absl::Duration kPingInterval = absl::Seconds(1);
inline constexpr absl::Duration kPingTimeout = absl::Seconds(10);

// How often a thread that waits looks for a reason to stop.
inline constexpr absl::Duration kCheckInterval = absl::Milliseconds(50);
// Called that often by whatever waits. It throws to end the wait.
using WaitCheck = std::function<void()>;
// Throws kCancelled once `cancelled`, which may be empty, is true.
WaitCheck CheckFor(std::function<bool()> cancelled);

// The first protocols that have state; queues, jobs, tokens, hubs and uploads that resume;
// profiles.
inline constexpr uint32_t kProtocolOfState = 2;
inline constexpr uint32_t kProtocolOfHubs = 3;
inline constexpr uint32_t kProtocolOfProfiles = 4;

// The keys of metadata.
inline constexpr const char* kTokenKey = "authorization";
inline constexpr const char* kUserKey = "ferry-user-bin";
inline constexpr const char* kTicketKey = "ferry-ticket";
// In the trailers of a call that failed: the status is the server's own, and not gRPC's or a
// proxy's.
inline constexpr const char* kAnsweredKey = "ferry-answered";
// Before the token, in its value.
inline constexpr std::string_view kBearer = "Bearer ";

proto::Versions OwnVersions();
// The errors name both versions, and the side to upgrade.
void CheckProtocols(const proto::Versions& client, const proto::Versions& server);
void CheckModuleFormat(uint32_t format, const proto::Versions& server);
// `feature` is what needs that protocol: "state".
void CheckServerSpeaks(uint32_t protocol, const char* feature, const proto::Versions& server);

// The time of day as messages give it, and as people read it: "2026-03-01T09:30:00Z".
int64_t NowMilliseconds();
std::string FormatTime(int64_t milliseconds);

// "ada's bench of resnet50.onnx".
std::string Describe(const proto::Job& job);

// The error of a call whose queue timeout has passed.
absl::Status StillBusy(const std::string& device, absl::Duration queue_timeout);

// The error of a call for a device of this agent.
absl::Status Offline(const proto::AgentInfo& agent);

proto::SessionReply FailureReply(const absl::Status& status, bool ends_session = false);
absl::Status ToStatus(const proto::Failure& failure);
proto::SessionReply LoadedReply(const LoadReport& report);

// Functions do not travel, and are left empty.
proto::CallLimits ToLimits(const CallOptions& options);
CallOptions ToCallOptions(const proto::CallLimits& limits);
proto::BenchRequest ToRequest(const BenchOptions& options);
BenchOptions ToBenchOptions(const proto::BenchRequest& request);
proto::ProfileReply ToReply(const ProfileResult& result);
ProfileResult ToProfileResult(const proto::ProfileReply& reply);

using TensorMessages = google::protobuf::RepeatedPtrField<proto::TensorData>;

// Adds `tensors` to `messages`, and returns the bytes that did not fit and must follow.
std::vector<Bytes> PackTensors(std::span<const Tensor> tensors, TensorMessages& messages);
// The bytes that the tensor declares, checked against any that it carries.
int64_t DeclaredBytes(const proto::TensorData& message);
// The sizes of what PackTensors() returned.
std::vector<int64_t> FollowingSizes(const TensorMessages& messages);
// `following` has those sizes.
std::vector<Tensor> UnpackTensors(const TensorMessages& messages, std::span<const Bytes> following);

// Checks a chunk that arrives while `awaited` bytes of a blob or a tensor are still to come.
void CheckChunk(std::string_view chunk, int64_t awaited);

}  // namespace ferry
