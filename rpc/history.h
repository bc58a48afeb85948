// The history of benchmarks, wherever it is kept. Functions here throw Error.

#pragma once

#include <string>
#include <vector>

#include "common/hash.h"
#include "common/module.h"
#include "proto/hub_service.pb.h"

namespace ferry {

// The limits on BenchRecord.report_json, and on each of its other strings.
inline constexpr size_t kMaxReportBytes = 4 << 20;
inline constexpr size_t kMaxRecordFieldBytes = 64 << 10;

inline std::string ModuleHash(const proto::Manifest& manifest) {
  return Sha256(manifest.SerializeAsString());
}

// Safe to use from several threads.
class History {
 public:
  virtual ~History() = default;

  // Returns once the record is on a disk; one whose id is there already is ignored. `module`,
  // unless it is null, is the one that was timed, and is kept until the next that comes with a
  // record of the same label, model, device, shapes, threads and precision.
  virtual void Add(const proto::BenchRecord& record, const Module* module) = 0;
  // The newest first. To have more, ask again for those `before` the last.
  virtual std::vector<proto::BenchRecord> Find(const proto::RecordQuery& query) = 0;
  // The module of a record that has `module_kept`, with its blobs verified.
  virtual Module Fetch(const std::string& module_hash) = 0;
  // It replaces any of the same model, device and threads.
  virtual void AddProfile(const proto::Profile& profile) = 0;
};

}  // namespace ferry
