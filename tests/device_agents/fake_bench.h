// Stand-ins for the machine that a benchmark runs on.

#pragma once

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <functional>
#include <string>
#include <vector>

#include "common/temporary_folder.h"
#include "device_agents/runtime/bench.h"

namespace ferry {

// The benchmark loop, on a clock that only its runs and its waits move.
struct FakeBench {
  BenchResult Run(BenchOptions options, const std::function<double(int run)>& milliseconds) {
    options.on_samples = [&](std::span<const double> batch) {
      ++batches;
      streamed.insert(streamed.end(), batch.begin(), batch.end());
    };
    const auto run = [&] {
      starts_ms.push_back(absl::ToDoubleMilliseconds(now));
      const absl::Duration time = absl::Milliseconds(milliseconds(runs++));
      now += time;
      return time;
    };
    return RunBench(options, run,
                    {.clock = [&] { return now; },
                     .wait_until = [&](absl::Duration time) { now = std::max(now, time); },
                     .sense = sense});
  }

  std::function<Conditions()> sense = [] { return Conditions(); };
  absl::Duration now;
  int runs = 0;
  int batches = 0;
  std::vector<double> streamed;
  std::vector<double> starts_ms;
};

// A folder that stands for the root of /sys and /proc.
class MockSystem {
 public:
  std::string root() const { return folder_.path(); }

  void Write(const std::string& file, const std::string& text) const {
    const std::filesystem::path path = root() + file;
    std::filesystem::create_directories(path.parent_path());
    std::ofstream(path) << text << "\n";
  }

  void SetZone(int zone, const std::string& type, int celsius) const {
    const std::string folder = "/sys/class/thermal/thermal_zone" + std::to_string(zone);
    Write(folder + "/type", type);
    Write(folder + "/temp", std::to_string(celsius * 1000));
  }

  void SetClock(int core, int mhz) const {
    Write("/sys/devices/system/cpu/cpu" + std::to_string(core) + "/cpufreq/scaling_cur_freq",
          std::to_string(mhz * 1000));
  }

 private:
  TemporaryFolder folder_;
};

inline proto::DeviceInfo CpuWithCores(const std::vector<int>& ids) {
  proto::DeviceInfo device;
  device.mutable_cpu()->mutable_core_ids()->Add(ids.begin(), ids.end());
  return device;
}

}  // namespace ferry
