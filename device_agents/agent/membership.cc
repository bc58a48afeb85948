#include "device_agents/agent/membership.h"

#include <algorithm>
#include <optional>
#include <random>
#include <utility>

#include "common/status.h"
#include "device_agents/runtime/watchdog.h"
#include "rpc/secrets.h"

namespace ferry {
namespace {

// The wait between attempts doubles from the first to the last, and is spread over its upper half
// so that a fleet does not come back all at once.
constexpr absl::Duration kFirstBackOff = absl::Milliseconds(250);
constexpr absl::Duration kLastBackOff = absl::Seconds(4);
// A hub takes an agent for online until its pings have failed, even if it has just been restarted.
constexpr absl::Duration kStaleJoinTime = absl::Seconds(15);
// How far a hub's list of jobs may lag. Telling it at once would slow every small call.
constexpr absl::Duration kReportInterval = absl::Milliseconds(100);
// For a hub to read a session's last reply.
constexpr absl::Duration kLinger = absl::Seconds(1);

class DialledSession : public ServerStream {
 public:
  DialledSession(std::unique_ptr<AttachStream> stream, std::string user, WaitCheck check)
      : stream_(std::move(stream)), caller_{.user = std::move(user)}, check_(std::move(check)) {}

  bool Read(proto::SessionRequest& request) override {
    while (!next_ && Catch(check_).ok() && Poll(kReportInterval)) {
    }
    if (!next_) return false;
    request = *std::exchange(next_, std::nullopt);
    return true;
  }

  bool Write(const proto::SessionReply& reply) override {
    closed_ = closed_ || !Catch([&] { return stream_->Write(reply, check_); }).value_or(false);
    return !closed_;
  }

  bool Abandoned() override { return !Poll(absl::ZeroDuration()); }
  const Caller& caller() const override { return caller_; }

  // Cancelling the call could overtake its last reply, so it is left to the hub to end it.
  void AwaitClose() {
    do {
      next_.reset();
    } while (Poll(kLinger) && next_);
  }

 private:
  // False once the stream has closed.
  bool Poll(absl::Duration wait) {
    if (!closed_ && !next_) closed_ = !Catch([&] { next_ = stream_->Poll(wait); }).ok();
    return !closed_;
  }

  const std::unique_ptr<AttachStream> stream_;
  const Caller caller_;
  const WaitCheck check_;
  std::optional<proto::SessionRequest> next_;
  bool closed_ = false;
};

WaitCheck CheckBefore(Lifecycle::Phase end, const Lifecycle& lifecycle) {
  return CheckFor([end, &lifecycle] { return lifecycle.phase >= end; });
}

}  // namespace

Membership::Membership(Agent& agent, Options options)
    : agent_(agent),
      options_(std::move(options)),
      instance_(RandomHex(8)),
      thread_([this](const std::stop_token& stop) {
        StayJoined(stop);
        sessions_.clear();
        has_ended_ = true;
      }) {}

void Membership::StayJoined(const std::stop_token& stop) {
  std::minstd_rand random(std::random_device{}());
  const absl::Duration start = MonotonicTime();
  absl::Duration back_off = kFirstBackOff;
  std::atomic<bool>& has_joined = *options_.has_joined;
  absl::Status logged;
  const auto on_joined = [&] {
    has_joined = true;
    back_off = kFirstBackOff;
    logged = absl::OkStatus();
    Announce("joined " + options_.address);
  };
  do {
    const absl::Status status = Catch([&] { Attend(on_joined); });
    if (agent_.lifecycle().phase != Lifecycle::Phase::kServing) return;
    const bool may_pass =
        absl::IsUnavailable(status) || absl::IsResourceExhausted(status) ||
        (absl::IsAlreadyExists(status) && MonotonicTime() - start < kStaleJoinTime);
    if (!has_joined && !may_pass) return options_.on_refusal(status);
    if (std::exchange(logged, status) != status) {
      Log(absl::StrFormat("warning: %s (the agent keeps trying)", status.message()));
    }
    back_off = std::min(2 * back_off, kLastBackOff);
  } while (Sleep(back_off * std::uniform_real_distribution(0.5, 1.0)(random), stop));
}

void Membership::Attend(const std::function<void()>& on_joined) {
  const WaitCheck check = CheckBefore(Lifecycle::Phase::kDraining, agent_.lifecycle());
  const std::shared_ptr<Connection> hub = MakeConnection({.address = options_.address,
                                                          .credentials = options_.credentials(),
                                                          .tls_name = options_.tls_name});
  const std::unique_ptr<JoinStream> stream = hub->Join(check);
  proto::AgentMessage message;
  proto::AgentHello& hello = *message.mutable_hello();
  hello.set_name(options_.name);
  hello.set_key(options_.key);
  hello.set_instance(instance_);
  *hello.mutable_offer() = agent_.ListDevices({});
  // If a write fails, the next read says why.
  stream->Write(message, check);
  CheckProtocols(OwnVersions(), stream->Read(check).welcome());
  on_joined();

  for (std::optional<uint64_t> reported;;) {
    check();
    if (const uint64_t version = agent_.queue().version(); reported != version) {
      reported = version;
      *message.mutable_jobs() = agent_.ListJobs();
      stream->Write(message, check);
    }
    if (const std::optional<proto::HubMessage> order = stream->Poll(kReportInterval)) {
      if (order->has_dial()) StartSession(hub, order->dial());
      if (order->has_cancel()) agent_.queue().Cancel(order->cancel().job(), order->cancel().user());
    }
    sessions_.remove_if([](const SessionThread& session) { return session.ended.load(); });
  }
}

void Membership::StartSession(const std::shared_ptr<Connection>& hub,
                              const proto::HubMessage::Dial& dial) {
  SessionThread& session = sessions_.emplace_back();
  session.thread = std::jthread([this, hub, dial, &session] {
    // The hub tells its client of a session that never comes.
    Catch([&] {
      const WaitCheck check = CheckBefore(Lifecycle::Phase::kStopped, agent_.lifecycle());
      DialledSession stream(hub->Attach(dial.ticket(), check), dial.user(), check);
      agent_.Serve(stream);
      stream.AwaitClose();
    }).IgnoreError();
    session.ended = true;
  });
}

}  // namespace ferry
