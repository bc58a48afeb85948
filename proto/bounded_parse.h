// Has gRPC refuse a message that would take far more memory than its length: an empty part takes
// two bytes on the wire and a hundred once decoded, and gRPC decodes before anyone is admitted.
// gRPC also inflates without a bound, so servers turn that off, and it is done here. Each generated
// service includes this.

#pragma once

#include <grpcpp/impl/codegen/proto_utils.h>

namespace grpc::health::v1 {
class HealthCheckRequest;
}  // namespace grpc::health::v1

namespace grpc::reflection::v1 {
class ServerReflectionRequest;
}  // namespace grpc::reflection::v1

namespace inference {
class ModelInferRequest;
}  // namespace inference

namespace ferry::proto {

class AgentMessage;
class SessionReply;
class SessionRequest;

struct BoundedTraits {
  using Message = google::protobuf::MessageLite;

  static constexpr size_t kMaxInflatedBytes = 64 << 20;

  static grpc::Status Serialize(const Message& message, grpc::ByteBuffer* buffer, bool* is_own) {
    return grpc::GenericSerialize<grpc::ProtoBufferWriter, Message>(message, buffer, is_own);
  }
  static grpc::Status Deserialize(grpc::ByteBuffer* buffer, Message* message);

  // What Deserialize() last returned on this thread, once. gRPC's streams drop that status.
  static grpc::Status TakeLastStatus();
};

}  // namespace ferry::proto

namespace grpc {

// The first stands for the request of every single call that is served on a thread. The request of
// any other call must be listed.
template <>
class SerializationTraits<google::protobuf::MessageLite> : public ferry::proto::BoundedTraits {};
template <>
class SerializationTraits<health::v1::HealthCheckRequest> : public ferry::proto::BoundedTraits {};
template <>
class SerializationTraits<reflection::v1::ServerReflectionRequest>
    : public ferry::proto::BoundedTraits {};
template <>
class SerializationTraits<inference::ModelInferRequest> : public ferry::proto::BoundedTraits {};
template <>
class SerializationTraits<ferry::proto::AgentMessage> : public ferry::proto::BoundedTraits {};
template <>
class SerializationTraits<ferry::proto::SessionReply> : public ferry::proto::BoundedTraits {};
template <>
class SerializationTraits<ferry::proto::SessionRequest> : public ferry::proto::BoundedTraits {};

}  // namespace grpc
