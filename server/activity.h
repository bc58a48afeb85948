// What passes through a hub, as its dashboard and its metrics show it.

#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <list>
#include <mutex>
#include <string>
#include <vector>

#include "proto/device_service.pb.h"

namespace ferry {

// Safe to use from several threads.
class Activity {
 public:
  static constexpr size_t kRecentSamples = 600;

  // The samples of a session's benchmarks.
  struct Benchmark {
    std::string device;
    std::string user;
    std::string model;
    int64_t count = 0;
    // The last of them.
    std::deque<double> recent_ms;
    // The last batch that had readings of the device, without its times.
    proto::Samples latest;
  };

  // Shows a benchmark while it lives.
  class Feed {
   public:
    Feed(Activity& activity, Benchmark benchmark);
    Feed(const Feed&) = delete;
    Feed& operator=(const Feed&) = delete;
    ~Feed();

    void Add(const proto::Samples& samples);

   private:
    Activity& activity_;
    std::list<Benchmark>::iterator benchmark_;
  };

  std::vector<Benchmark> Benchmarks();

  // Since the hub started.
  struct Counts {
    std::atomic<int64_t> loads, runs, benches;
    // Of those three.
    std::atomic<int64_t> failures;
    // Of code and weights.
    std::atomic<int64_t> bytes_from_clients, bytes_to_agents;
    // Of the runs and benchmarks that succeeded.
    std::atomic<int64_t> queue_time_ns;
    // These also fall.
    std::atomic<int64_t> open_sessions, http_inferences;
  } counts;

 private:
  std::mutex mutex_;
  std::list<Benchmark> benchmarks_;
};

}  // namespace ferry
