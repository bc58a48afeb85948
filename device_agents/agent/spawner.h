// Starts worker processes, by way of a helper process that is forked while the agent still has one
// thread. Forking the agent itself would copy gRPC's locks in whatever state they were, and
// executing its file again is slow, and impossible for a foreign program under qemu-user.
//
// No worker outlives its WorkerProcess, the helper or the agent, however they end. Functions here
// throw Error.

#pragma once

#include <sys/types.h>

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "common/file.h"
#include "common/status.h"
#include "device_agents/agent/channel.h"

namespace ferry {

class WorkerProcess {
 public:
  // How a worker ended.
  struct Fate {
    // If not 0, there never was a process, and this is the errno of fork().
    int fork_error = 0;
    // As waitpid() gives it.
    int wait_status = 0;
  };

  WorkerProcess(FileDescriptor lifeline, Channel channel)
      : lifeline_(std::move(lifeline)), channel_(std::move(channel)) {}
  WorkerProcess(const WorkerProcess&) = delete;
  WorkerProcess& operator=(const WorkerProcess&) = delete;
  ~WorkerProcess() { End(); }

  Channel& channel() { return channel_; }

  // Does not block.
  bool Ended() const;
  // Kills the process if it still runs, and waits until it has gone.
  void End();
  // What to tell the user of a worker on `device` whose channel has closed. Calls End().
  Error Explain(const std::string& device);

 private:
  // To the helper. Closing it asks for the kill, and the fate comes back on it.
  FileDescriptor lifeline_;
  Channel channel_;
  // Empty until End(), and afterwards if the helper did not say.
  std::optional<Fate> fate_;
};

class Spawner {
 public:
  // The whole life of a worker, given its end of the socket to the agent.
  using WorkerMain = std::function<void(FileDescriptor socket)>;

  // Forks the helper. Call it before any thread starts, and before opening or reading anything that
  // workers must not have. They inherit the signal mask too.
  explicit Spawner(const WorkerMain& worker_main);
  Spawner(const Spawner&) = delete;
  Spawner& operator=(const Spawner&) = delete;
  ~Spawner();

  // Safe to call from several threads. `check` is for the worker's channel.
  std::unique_ptr<WorkerProcess> Spawn(WaitCheck check);

  // Whether the helper still runs. Once it does not, no worker does or can.
  bool Alive() const;

 private:
  std::optional<Channel> requests_;
  pid_t helper_ = 0;
};

}  // namespace ferry
