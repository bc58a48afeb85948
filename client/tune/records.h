// What tuning has found on each kind of device, and the files that keep it. docs/profiling.md gives
// their format. Functions here throw Error.

#pragma once

#include <filesystem>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "compiler/schedule/config.h"
#include "compiler/target/target.h"
#include "proto/device.pb.h"

namespace ferry {

// Of one contraction.
struct TuningRecord {
  // What compiles use: it has been checked and timed in a whole model.
  Config config;
  // The fastest so far, and the default's time over its own.
  Config best;
  double speed = 1;
  std::set<Config> tried;
};

struct TuningRecords {
  // The same for all devices of one kind; and what people call such a device, and its target.
  std::string kind, device, target;
  // That they were timed with; 0 for a GPU, or if there are none.
  int threads = 0;
  // By Contraction::key.
  std::map<std::string, TuningRecord> contractions;

  // As Target::tuning.
  std::map<std::string, std::string> Configs() const;
};

std::string KindOf(const proto::DeviceInfo& device);

std::string TuningJson(const TuningRecords& records);
TuningRecords ReadTuningFile(const std::filesystem::path& file);

// Those in the host's cache, which may be none.
TuningRecords LoadTuning(const proto::DeviceInfo& device);
// Replaces the cache's records of the contractions that `records` has, and keeps the others.
void SaveTuning(const TuningRecords& records);
void ForgetTuning(const proto::DeviceInfo& device);

// TargetFor() and ParseTarget(), with the cache's records; those that cannot be read count as none.
// A name that stands for one kind of core or GPU gets the records that were last made for it.
Target TunedTarget(const proto::DeviceInfo& device);
Target TunedTarget(const std::string& name);

}  // namespace ferry
