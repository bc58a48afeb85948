// The exchanges of one session, as a client or a hub leads them. Functions here throw Error.

#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <utility>

#include "device_agents/runtime/device.h"
#include "rpc/stream.h"

namespace ferry {

class ClientSession {
 public:
  // Exchanges hellos. Every wait calls `check`, which must outlive this object.
  ClientSession(std::unique_ptr<ClientStream> stream, const WaitCheck& check);

  // Whether the last exchange ran to its end, so that another can start.
  bool usable() const { return usable_; }
  // Whether the last error was the server's answer, and not the link's loss.
  bool was_refused() const { return was_refused_; }
  // Between exchanges: throws if the stream has closed. It does not wait.
  void RequireOpen();
  // Told on the calling thread of each job that a call is said to wait behind.
  void OnJobAhead(std::function<void(const proto::Job&)> tell) { on_job_ahead_ = std::move(tell); }

  LoadReport Load(const std::string& device, const Module& module, const LoadOptions& options);
  RunResult Run(std::span<const Tensor> inputs, const CallOptions& options);
  // Writes the one value, or with none reads it.
  RunResult State(size_t link, std::span<const Tensor> values, const CallOptions& options);
  // Adds to `result` as the samples come.
  void Bench(std::span<const Tensor> inputs, const BenchOptions& bench, const CallOptions& options,
             BenchResult& result);
  ProfileResult Profile(std::span<const Tensor> inputs, int runs, const CallOptions& options);
  void Stash(const Module& module, const LoadOptions& options = {});
  void Unload();

  // For a hub, which passes calls on without unpacking them. A failure is returned like any reply.
  void Send(const proto::SessionRequest& request);
  proto::SessionReply Receive() { return stream_->Read(check_); }

 private:
  // Returns the count of bytes sent.
  int64_t Upload(const Module& module, const LoadOptions& options);
  void StartCall(const proto::SessionRequest& request, std::span<const Bytes> following);
  RunResult ReceiveOutputs(const CallOptions& options);
  // The first reply to a call that is not about its place in the queue.
  proto::SessionReply AwaitTurn(const CallOptions& options);
  void SendBytes(std::string_view bytes, const std::function<void(int64_t)>& on_chunk);
  Bytes ReceiveBytes(int64_t size);
  proto::SessionReply Receive(proto::SessionReply::KindCase kind);
  void Expect(const proto::SessionReply& reply, proto::SessionReply::KindCase kind);

  const WaitCheck& check_;
  std::unique_ptr<ClientStream> stream_;
  proto::Versions server_;
  std::function<void(const proto::Job&)> on_job_ahead_;
  bool usable_ = false;
  bool was_refused_ = false;
};

}  // namespace ferry
