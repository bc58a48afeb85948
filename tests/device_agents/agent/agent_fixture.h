// A real ferry-agent on loopback, and a client connected to it.

#pragma once

#include <gmock/gmock.h>

#include <atomic>
#include <climits>
#include <future>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "common/status.h"
#include "common/temporary_folder.h"
#include "rpc/remote.h"
#include "tests/common/errors.h"
#include "tests/device_agents/agent/process.h"
#include "tests/device_agents/test_modules.h"

namespace ferry {

inline std::vector<Tensor> Floats(const std::vector<double>& values) {
  return {Tensor::FromDoubles(DType::kFloat32, {std::ssize(values)}, values)};
}

// A call on another thread, which is cancelled if it has not ended by the time this is destroyed.
class BackgroundCall {
 public:
  explicit BackgroundCall(const std::function<absl::Status(const CallOptions&)>& call)
      : status_(std::async(std::launch::async, call,
                           CallOptions{.cancelled = [this] { return cancelled_.load(); }})) {}
  ~BackgroundCall() { Cancel(); }

  void Cancel() { cancelled_ = true; }
  absl::Status Wait() { return status_.get(); }

 private:
  std::atomic<bool> cancelled_ = false;
  std::future<absl::Status> status_;
};

class AgentTest : public testing::Test {
 protected:
  void SetUp() override { Start(); }

  // Kills any earlier agent, and takes over its port and its cache.
  void Start(std::vector<std::string> flags = {}, const std::string& token = "") {
    flags.insert(flags.begin(), {FERRY_AGENT, "--listen", address_, "--name", "board",
                                 "--cache-dir", cache_.path()});
    const std::string ready = "listening on ";
    agent_.emplace(flags);
    const std::string line = LineAfterWarnings();
    if (!line.starts_with(ready)) Bug("the agent did not start: %s", line);
    address_ = line.substr(ready.size());
    server_ = OrThrow(Connect({.address = address_, .credentials = {token}}));
    device_ = server_->Open(OrThrow(server_->ListDevices()).devices.at(0));
  }

  std::string LineAfterWarnings() {
    std::string line = agent_->ReadLine();
    for (; line.find("warning: ") != std::string::npos; line = agent_->ReadLine())
      warnings_.push_back(line);
    return line;
  }

  // The same, but the agent joins a hub, which the client calls.
  void StartBehindHub() {
    const std::string line =
        hub_.emplace(std::vector<std::string>{FERRY_HUB, "--listen", "127.0.0.1:0", "--data-dir",
                                              cache_ / "hub"})
            .ReadLine();
    address_ = line.substr(line.rfind(' ') + 1);
    agent_.emplace(std::vector<std::string>{FERRY_AGENT, "--join", address_, "--name", "board",
                                            "--cache-dir", cache_.path()});
    const std::string joined = LineAfterWarnings();
    if (!joined.starts_with("joined ")) Bug("the agent did not join: %s", joined);
    server_ = OrThrow(Connect({address_}));
    device_ = server_->Open(OrThrow(server_->ListDevices()).devices.at(0));
  }

  std::unique_ptr<Executable> Load(const Module& module) {
    return OrThrow(device_->Load(module, {.threads = 1}));
  }

  bool Busy() { return OrThrow(server_->ListDevices()).devices.at(0).busy(); }
  pid_t Helper() const { return ChildrenOf(agent_->pid()).at(0); }
  std::vector<pid_t> Workers() const { return ChildrenOf(Helper()); }

  // Returns once the run has the device.
  std::unique_ptr<BackgroundCall> StartRun(Executable& executable, int elements = 1) {
    auto call = std::make_unique<BackgroundCall>([&executable, elements](const auto& options) {
      return executable.Run(Floats(std::vector<double>(elements)), options).status();
    });
    EXPECT_TRUE(Eventually([&] { return Busy(); }));
    return call;
  }

  static void ExpectCopies(Executable& executable, const CallOptions& options = {}) {
    EXPECT_TRUE(OrThrow(executable.Run(Floats({1, 2, 3}), options)).outputs == Floats({1, 2, 3}));
  }
  void ExpectServing() { ExpectCopies(*Load(CopyModule()), {.queue_timeout = absl::Seconds(15)}); }

  TemporaryFolder cache_;
  std::string address_ = "127.0.0.1:0";
  std::optional<Process> hub_;
  std::optional<Process> agent_;
  std::vector<std::string> warnings_;
  std::unique_ptr<Server> server_;
  std::unique_ptr<Device> device_;
};

}  // namespace ferry
