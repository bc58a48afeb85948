// A device's temperature and clock, and the other load on it, as Linux gives them under /sys and
// /proc. docs/benchmarking.md lists the files.

#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "device_agents/runtime/device.h"

namespace ferry {

// Seconds, each from any fixed moment: of the clock, and of the cores' time spent on this process.
struct ProcessTimes {
  double wall = 0;
  double cpu = 0;
};
ProcessTimes OwnTimes();

class Sensors {
 public:
  // `root` is as in common/host_limits.h.
  Sensors(const proto::DeviceInfo& device, std::string root,
          std::function<ProcessTimes()> times = OwnTimes);

  // The first reading has no load.
  Conditions Read();

 private:
  struct Usage {
    ProcessTimes own;
    // The seconds for which the cores were busy, with this process too.
    double busy = 0;
  };

  void FindCpuSensors();
  void FindGpuSensors(const std::string& name);
  std::optional<double> ClockMhz() const;
  std::optional<Usage> ReadUsage() const;

  std::string root_;
  std::function<ProcessTimes()> times_;
  // Empty for a GPU.
  std::vector<int> cores_;
  // Files of thousandths of a degree, and one of hertz.
  std::vector<std::string> thermometers_;
  std::string gpu_clock_;
  std::optional<Usage> last_;
};

}  // namespace ferry
