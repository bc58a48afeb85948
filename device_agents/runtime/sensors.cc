#include "device_agents/runtime/sensors.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <ctime>
#include <filesystem>
#include <initializer_list>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "common/system_file.h"
#include "device_agents/runtime/watchdog.h"

namespace ferry {
namespace {

using Words = std::initializer_list<const char*>;

// A sensor that is switched off may give any number.
constexpr double kColdest = -60;
constexpr double kHottest = 200;

// /proc/stat counts in hundredths of a second, so a shorter time says too little.
constexpr double kLeastLoadSeconds = 0.05;

bool Mentions(const std::string& text, Words words) {
  const std::string lower = absl::AsciiStrToLower(text);
  return std::ranges::any_of(words, [&](const char* w) { return absl::StrContains(lower, w); });
}

// The folders in `parent` whose `file`, or with none whose own name, mentions one of the words.
std::vector<std::string> Find(const std::string& parent, const std::string& file, Words words) {
  std::vector<std::string> found;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(parent, error), end; entry != end;
       entry.increment(error)) {
    const std::filesystem::path& folder = entry->path();
    const std::string name =
        file.empty() ? folder.filename().string() : SystemFile(folder / file).Word();
    if (Mentions(name, words)) found.push_back(folder);
  }
  return found;
}

std::optional<double> Scaled(const std::string& file, double unit) {
  const std::optional<int64_t> number = SystemFile(file).Number();
  if (!number || *number == 0) return std::nullopt;
  return static_cast<double>(*number) / unit;
}

}  // namespace

ProcessTimes OwnTimes() {
  timespec cpu{};
  clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &cpu);
  return {absl::ToDoubleSeconds(MonotonicTime()),
          absl::ToDoubleSeconds(absl::DurationFromTimespec(cpu))};
}

Sensors::Sensors(const proto::DeviceInfo& device, std::string root,
                 std::function<ProcessTimes()> times)
    : root_(std::move(root)),
      times_(std::move(times)),
      cores_(device.cpu().core_ids().begin(), device.cpu().core_ids().end()) {
  if (device.has_cpu()) {
    FindCpuSensors();
  } else if (!device.gpu().software()) {
    FindGpuSensors(device.name());
  }
}

void Sensors::FindCpuSensors() {
  for (const std::string& zone :
       Find(root_ + "/sys/class/thermal", "type", {"cpu", "soc", "core", "x86_pkg_temp"})) {
    thermometers_.push_back(zone + "/temp");
  }
  if (!thermometers_.empty()) return;
  for (const std::string& chip :
       Find(root_ + "/sys/class/hwmon", "name", {"cpu", "coretemp", "k10temp", "zenpower"})) {
    thermometers_.push_back(chip + "/temp1_input");
  }
}

// The system does not say which of several GPUs is this one, and no reading beats a wrong one.
void Sensors::FindGpuSensors(const std::string& name) {
  if (Mentions(name, {"amd", "radeon", "gfx"})) {
    const std::vector<std::string> chips = Find(root_ + "/sys/class/hwmon", "name", {"amdgpu"});
    if (chips.size() != 1) return;
    thermometers_ = {chips[0] + "/temp1_input"};
    gpu_clock_ = chips[0] + "/freq1_input";
    return;
  }
  for (const std::string& zone : Find(root_ + "/sys/class/thermal", "type", {"gpu"})) {
    thermometers_.push_back(zone + "/temp");
  }
  // The last three are Jetsons'.
  const std::vector<std::string> clocks =
      Find(root_ + "/sys/class/devfreq", "", {"gpu", "mali", "kgsl-3d", "gp10b", "gv11b", "ga10b"});
  if (clocks.size() == 1) gpu_clock_ = clocks[0] + "/cur_freq";
}

Conditions Sensors::Read() {
  // The clock first, as it follows the load.
  Conditions read = {.clock_mhz = ClockMhz()};
  for (const std::string& file : thermometers_) {
    const std::optional<double> degrees = Scaled(file, 1e3);
    if (degrees > kColdest && degrees < kHottest)
      read.temperature_c = std::max(read.temperature_c, degrees);
  }
  const std::optional<Usage> now = ReadUsage();
  if (now && last_) {
    const double seconds = now->own.wall - last_->own.wall;
    if (seconds < kLeastLoadSeconds) return read;
    const double others = (now->busy - last_->busy) - (now->own.cpu - last_->own.cpu);
    read.other_load = std::max(others / seconds, 0.0);
  }
  last_ = now;
  return read;
}

// A CPU's is that of the core which has just done the work. Idle ones may have slowed down.
std::optional<double> Sensors::ClockMhz() const {
  if (cores_.empty()) return gpu_clock_.empty() ? std::nullopt : Scaled(gpu_clock_, 1e6);
  const int current = sched_getcpu();
  const int core = std::ranges::count(cores_, current) != 0 ? current : cores_.front();
  return Scaled(
      absl::StrFormat("%s/sys/devices/system/cpu/cpu%d/cpufreq/scaling_cur_freq", root_, core),
      1e3);
}

std::optional<Sensors::Usage> Sensors::ReadUsage() const {
  if (cores_.empty()) return std::nullopt;
  const SystemFile stat(root_ + "/proc/stat");
  std::optional<double> ticks;
  for (const absl::string_view line : absl::StrSplit(stat.text(), '\n')) {
    if (!absl::StartsWith(line, "cpu")) break;
    const std::vector<absl::string_view> words = absl::StrSplit(line, ' ', absl::SkipEmpty());
    int core = 0;
    if (words.size() < 9 || !absl::SimpleAtoi(words[0].substr(3), &core) ||
        std::ranges::count(cores_, core) == 0) {
      continue;
    }
    // User, nice, system, both kinds of interrupt, and what a hypervisor took.
    for (const int column : {1, 2, 3, 6, 7, 8}) {
      if (int64_t count = 0; absl::SimpleAtoi(words[column], &count))
        ticks = ticks.value_or(0) + static_cast<double>(count);
    }
  }
  if (!ticks) return std::nullopt;
  return Usage{times_(), *ticks / static_cast<double>(sysconf(_SC_CLK_TCK))};
}

}  // namespace ferry
