#include "proto/bounded_parse.h"

#include <google/protobuf/arena.h>
#include <zlib.h>

#include <algorithm>
#include <memory>
#include <type_traits>
#include <utility>
#include <vector>

namespace ferry::proto {
namespace {

constexpr size_t kMaxDecodedBytes = 256 << 20;
// No message up to this length can pass that. A chunk is one, and so is decoded only once.
constexpr size_t kSafeLength = 1100 << 10;
constexpr int kPieceBytes = 1 << 16;

grpc::Status& LastStatus() {
  thread_local grpc::Status status;
  return status;
}

// Ends early once the arena that it is decoded into is too large.
class WatchedReader : public grpc::ProtoBufferReader {
 public:
  WatchedReader(grpc::ByteBuffer* buffer, const google::protobuf::Arena& arena)
      : ProtoBufferReader(buffer), arena_(arena) {}

  bool is_over() const { return arena_.SpaceAllocated() > kMaxDecodedBytes; }

  bool Next(const void** data, int* size) override {
    if (is_over() || !ProtoBufferReader::Next(data, size)) return false;
    if (*size > kPieceBytes) BackUp(*size - kPieceBytes);
    *size = std::min(*size, kPieceBytes);
    return true;
  }

 private:
  const google::protobuf::Arena& arena_;
};

bool DecodesToTooMuch(grpc::ByteBuffer* buffer, const BoundedTraits::Message& kind) {
  if (buffer == nullptr || buffer->Length() <= kSafeLength) return false;
  // In blocks so large, it all goes back to the system afterwards.
  google::protobuf::ArenaOptions options;
  options.max_block_size = 32 << 20;
  google::protobuf::Arena arena(options);
  WatchedReader reader(buffer, arena);
  kind.New(&arena)->ParseFromZeroCopyStream(&reader);
  return reader.is_over();
}

bool IsCompressed(const grpc::ByteBuffer* buffer) {
  // Only the C API tells. gRPC asserts that its class is a pointer to that one's struct.
  static_assert(std::is_standard_layout_v<grpc::ByteBuffer> && sizeof(*buffer) == sizeof(void*));
  if (buffer == nullptr) return false;
  const auto* inner = *reinterpret_cast<grpc_byte_buffer* const*>(buffer);
  return inner != nullptr && inner->data.raw.compression != GRPC_COMPRESS_NONE;
}

grpc::Status Inflate(grpc::ByteBuffer& buffer, std::vector<grpc::Slice>& pieces) {
  constexpr int kGzipOrDeflate = 32;
  z_stream stream{};
  int state = inflateInit2(&stream, MAX_WBITS + kGzipOrDeflate);
  const std::unique_ptr<z_stream, decltype(&inflateEnd)> owner(&stream, &inflateEnd);
  grpc::ProtoBufferReader reader(&buffer);
  std::vector<Bytef> piece(kPieceBytes);
  while (state == Z_OK) {
    const void* data = nullptr;
    int size = 0;
    while (stream.avail_in == 0 && reader.Next(&data, &size)) {
      stream.next_in = static_cast<Bytef*>(const_cast<void*>(data));
      stream.avail_in = size;
    }
    stream.next_out = piece.data();
    stream.avail_out = piece.size();
    state = inflate(&stream, Z_NO_FLUSH);
    if (stream.total_out > BoundedTraits::kMaxInflatedBytes) {
      return {grpc::StatusCode::RESOURCE_EXHAUSTED,
              "the message is over the limit of 64 MiB once inflated; send less at a time"};
    }
    pieces.emplace_back(piece.data(), piece.size() - stream.avail_out);
  }
  if (state == Z_STREAM_END) return grpc::Status::OK;
  return {grpc::StatusCode::INTERNAL, "the message cannot be inflated; send it uncompressed"};
}

grpc::Status Decode(grpc::ByteBuffer* buffer, BoundedTraits::Message* message) {
  if (IsCompressed(buffer)) {
    std::vector<grpc::Slice> pieces;
    grpc::Status inflated = Inflate(*buffer, pieces);
    buffer->Clear();
    if (!inflated.ok()) return inflated;
    *buffer = grpc::ByteBuffer(pieces.data(), pieces.size());
  }
  if (DecodesToTooMuch(buffer, *message)) {
    buffer->Clear();
    return {grpc::StatusCode::RESOURCE_EXHAUSTED,
            "the message is over the limit of 256 MiB once decoded; send fewer parts"};
  }
  if (grpc::GenericDeserialize<grpc::ProtoBufferReader, BoundedTraits::Message>(buffer, message)
          .ok()) {
    return grpc::Status::OK;
  }
  return {grpc::StatusCode::INTERNAL, "the message is not a valid " + message->GetTypeName() +
                                          "; check the client's .proto files"};
}

}  // namespace

grpc::Status BoundedTraits::Deserialize(grpc::ByteBuffer* buffer, Message* message) {
  return LastStatus() = Decode(buffer, message);
}

grpc::Status BoundedTraits::TakeLastStatus() { return std::exchange(LastStatus(), {}); }

}  // namespace ferry::proto
