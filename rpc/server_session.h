// The server's end of one session: what an agent and a hub do alike.

#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "common/status.h"
#include "rpc/blob_cache.h"
#include "rpc/daemon.h"
#include "rpc/listener.h"

namespace ferry {

class ServerSession {
 public:
  virtual ~ServerSession() = default;

  // Returns when the session has ended.
  void Serve();

 protected:
  // An error that leaves the session as it was. Any other ends it.
  class Refusal : public Error {
   public:
    explicit Refusal(const absl::Status& status)
        : Error(status.code(), std::string(status.message())) {}
  };

  ServerSession(Lifecycle& lifecycle, ServerStream& stream)
      : lifecycle_(lifecycle), stream_(stream) {}

  // Each leads its exchange to the end. These, and those below, throw Error.
  virtual void Load(proto::LoadRequest& request) = 0;
  virtual void Call(proto::SessionRequest& run_bench_or_state) = 0;
  virtual void Stash(const proto::Manifest& manifest);
  // Frees what the session holds. It does not throw.
  virtual void Unload() = 0;

  const Caller& caller() const { return stream_.caller(); }
  bool ClientSpeaks(uint32_t protocol) const { return protocol_ >= protocol; }

  // Throws if the work in progress must stop. The second also does if new work must not start.
  virtual void Check();
  void CheckServing();

  // Has the client send those that the cache lacks.
  std::unique_ptr<BlobCache::Lease> ReceiveBlobs(BlobCache& cache, const proto::Manifest& manifest);
  // Valid until the next call, and checked against the bytes that are `awaited`.
  const proto::SessionRequest& ReadChunk(int64_t awaited);
  void Write(const proto::SessionReply& reply);

 private:
  void Exchange(proto::SessionRequest& request);
  void Greet(const proto::Versions& client);
  [[noreturn]] void ShuttingDown() const;

  Lifecycle& lifecycle_;
  ServerStream& stream_;
  // 0 until the hellos.
  uint32_t protocol_ = 0;
  proto::SessionRequest chunk_;
};

// The inputs of a run, a benchmark or a write of state.
const TensorMessages& InputsOf(const proto::SessionRequest& call);

}  // namespace ferry
