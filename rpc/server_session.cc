#include "rpc/server_session.h"

#include <algorithm>
#include <vector>

#include "absl/cleanup/cleanup.h"

namespace ferry {
namespace {

using proto::SessionReply;
using proto::SessionRequest;

[[noreturn]] void ClientGone() { throw Error(absl::StatusCode::kCancelled, "the client has gone"); }

}  // namespace

void ServerSession::Serve() {
  const absl::Cleanup leave = [this] { --lifecycle_.sessions; };
  if (++lifecycle_.sessions > lifecycle_.max_sessions) {
    const std::string why = absl::StrFormat(
        "the %s is at its limit of %d sessions; close some, or raise its --max-sessions",
        lifecycle_.noun, lifecycle_.max_sessions);
    stream_.Write(FailureReply(absl::ResourceExhaustedError(why), /*ends_session=*/true));
    return;
  }
  SessionRequest request;
  for (bool open = true; open && stream_.Read(request);) {
    const auto exchange = lifecycle_.BeginExchange();
    if (const absl::Status status = Catch([&] { Exchange(request); }); !status.ok()) {
      // First, so that the client can count on the worker having gone.
      Unload();
      stream_.Write(FailureReply(status, /*ends_session=*/true));
      open = false;
    }
  }
}

void ServerSession::Exchange(SessionRequest& request) {
  if (lifecycle_.phase != Lifecycle::Phase::kServing) ShuttingDown();
  if ((protocol_ != 0) == request.has_hello())
    Fail("protocol error: a session starts with one hello");
  try {
    switch (request.kind_case()) {
      case SessionRequest::kHello: return Greet(request.hello());
      case SessionRequest::kLoad:
        Unload();
        CheckModuleFormat(request.load().module_format(), OwnVersions());
        return Load(*request.mutable_load());
      case SessionRequest::kRun:
      case SessionRequest::kBench:
      case SessionRequest::kProfile:
      case SessionRequest::kState: return Call(request);
      case SessionRequest::kStash: return Stash(request.stash());
      case SessionRequest::kUnload: {
        Unload();
        SessionReply reply;
        reply.mutable_unloaded();
        return Write(reply);
      }
      case SessionRequest::kChunk: Fail("protocol error: a chunk that nothing awaits");
      case SessionRequest::KIND_NOT_SET:
        Unsupported("the server (TensorFerry %s) does not know this request; upgrade the server",
                    OwnVersions().release());
    }
  } catch (const Refusal& refusal) {
    Write(FailureReply({refusal.code(), refusal.what()}));
  }
}

void ServerSession::Greet(const proto::Versions& client) {
  SessionReply reply;
  *reply.mutable_hello() = OwnVersions();
  CheckProtocols(client, reply.hello());
  protocol_ = std::min(client.protocol(), reply.hello().protocol());
  Write(reply);
}

void ServerSession::Stash(const proto::Manifest& /*manifest*/) {
  Unsupported("only a hub holds modules that are not loaded");
}

void ServerSession::Check() {
  if (stream_.Abandoned()) ClientGone();
  if (lifecycle_.phase >= Lifecycle::Phase::kStopping) ShuttingDown();
}

void ServerSession::CheckServing() {
  if (lifecycle_.phase != Lifecycle::Phase::kServing) ShuttingDown();
  Check();
}

void ServerSession::ShuttingDown() const {
  throw Error(
      absl::StatusCode::kUnavailable,
      absl::StrFormat("the %s is shutting down; try again when it is back", lifecycle_.noun));
}

std::unique_ptr<BlobCache::Lease> ServerSession::ReceiveBlobs(BlobCache& cache,
                                                              const proto::Manifest& manifest) {
  const std::vector<proto::BlobInfo> blobs(manifest.blobs().begin(), manifest.blobs().end());
  std::unique_ptr<BlobCache::Lease> lease = cache.Reserve(blobs, [this] { Check(); });
  const bool resumes = ClientSpeaks(kProtocolOfHubs);
  std::vector<int64_t> offsets;
  SessionReply reply;
  proto::MissingBlobs& missing = *reply.mutable_missing_blobs();
  for (const uint32_t index : lease->missing()) {
    offsets.push_back(resumes ? lease->Kept(blobs[index]) : 0);
    if (blobs[index].bytes() == 0) continue;
    missing.add_blobs(index);
    if (resumes) missing.add_offsets(offsets.back());
  }
  Write(reply);
  const auto next_chunk = [this]() -> std::string_view { return ReadChunk(INT64_MAX).chunk(); };
  for (size_t next = 0; const uint32_t index : lease->missing()) {
    lease->Store(blobs[index], next_chunk, offsets[next++]);
  }
  return lease;
}

const SessionRequest& ServerSession::ReadChunk(int64_t awaited) {
  Check();
  if (!stream_.Read(chunk_)) ClientGone();
  CheckChunk(chunk_.chunk(), awaited);
  return chunk_;
}

void ServerSession::Write(const SessionReply& reply) {
  if (!stream_.Write(reply)) ClientGone();
}

const TensorMessages& InputsOf(const SessionRequest& call) {
  if (call.has_run()) return call.run().inputs();
  if (call.has_profile()) return call.profile().inputs();
  return call.has_bench() ? call.bench().inputs() : call.state().inputs();
}

}  // namespace ferry
