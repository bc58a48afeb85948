// What every gRPC handler does first and last: admit its caller, and turn errors into a status.

#pragma once

#include <grpcpp/server_context.h>

#include <string>

#include "common/status.h"
#include "proto/bounded_parse.h"
#include "rpc/access.h"
#include "rpc/protocol.h"

namespace ferry {

static_assert(proto::BoundedTraits::kMaxInflatedBytes == kMaxMessageBytes);

inline grpc::Status ToGrpc(const absl::Status& status) {
  // It travels in a header, and those are limited to 8 KB, after escaping.
  constexpr size_t kMaxBytes = 2000;
  return {static_cast<grpc::StatusCode>(status.code()),
          std::string(status.message().substr(0, kMaxBytes))};
}

inline absl::Status FromGrpc(const grpc::Status& status) {
  return {static_cast<absl::StatusCode>(status.error_code()), status.error_message()};
}

// False at the end of a synchronous stream. Its own Read() also gives that for a message that
// cannot be decoded, and the call would then end as if all were well.
template <typename Stream, typename Message>
absl::StatusOr<bool> ReadMessage(Stream& stream, Message& message) {
  proto::BoundedTraits::TakeLastStatus();
  if (stream.Read(&message)) return true;
  absl::Status refusal = FromGrpc(proto::BoundedTraits::TakeLastStatus());
  if (!refusal.ok()) return refusal;
  return false;
}

// The status to finish a call with.
inline grpc::Status Verdict(grpc::ServerContextBase& context, const absl::Status& status) {
  if (!status.ok()) context.AddTrailingMetadata(kAnsweredKey, "1");
  return ToGrpc(status);
}

// Empty if the client did not send it.
inline std::string MetadataOf(const grpc::ServerContextBase& context, const char* key) {
  const auto found = context.client_metadata().find(key);
  if (found == context.client_metadata().end()) return "";
  return {found->second.data(), found->second.size()};
}

// Throws Error.
inline Caller Admit(Access& access, const grpc::ServerContextBase& context, Need need) {
  return access.Admit(TokenOfHeader(MetadataOf(context, kTokenKey)), MetadataOf(context, kUserKey),
                      need);
}

// Calls `handle` with the caller, if there is one who may.
template <typename Handler>
grpc::Status Guarded(Access& access, grpc::ServerContextBase& context, Need need,
                     const Handler& handle) {
  return Verdict(context, Catch([&] { handle(Admit(access, context, need)); }));
}

}  // namespace ferry
