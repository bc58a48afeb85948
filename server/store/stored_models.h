// The catalogue of served models, which all the hubs of a database follow. Functions here throw
// Error.

#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "common/module.h"
#include "proto/model_service.pb.h"
#include "server/store/database.h"

namespace ferry {

class StoredModels {
 public:
  // For each model, the newest of them.
  static constexpr int kVersionsKept = 5;

  explicit StoredModels(Database& database) : database_(database) {}

  // It rises with each change below.
  int64_t Generation();

  // Stores a version and serves it. Returns its number.
  int64_t Add(proto::ModelVersion version, const Module& module);
  void Serve(const std::string& name, int64_t version);
  void Remove(const std::string& name);
  void SetDrained(const std::string& agent, bool drained);

  // In the order of their names.
  std::vector<proto::ModelVersion> Served();
  // With 0, the one that the served one replaced.
  proto::ModelVersion Read(const std::string& name, int64_t version);
  // The oldest first.
  std::vector<int64_t> Versions(const std::string& name);
  std::set<std::string> Drained();

  // How far hubs have come. A hub has seen a generation once it has read it, and has followed it
  // once it serves accordingly.
  struct Progress {
    int64_t seen = 0;
    int64_t followed = 0;
    friend bool operator==(const Progress&, const Progress&) = default;
  };
  void Report(const std::string& hub, Progress progress);
  // The least of each, over all hubs.
  Progress Slowest();
  // Forgets a hub, or all that are behind. One that is alive comes back with its next report.
  void ForgetHub(const std::string& hub);
  void ForgetHubsBehind(Progress progress);

 private:
  void Change(const std::function<void()>& body);
  int64_t RequireServed(const std::string& name);
  void Drop(const std::string& name, int64_t version);

  Database& database_;
};

}  // namespace ferry
