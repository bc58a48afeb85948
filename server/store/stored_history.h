// The history of benchmarks in a database.

#pragma once

#include <string>
#include <vector>

#include "rpc/history.h"
#include "server/store/database.h"
#include "server/store/stored_profiles.h"

namespace ferry {

class StoredHistory : public History {
 public:
  explicit StoredHistory(Database& database) : database_(database) {}

  void Add(const proto::BenchRecord& record, const Module* module) override;
  std::vector<proto::BenchRecord> Find(const proto::RecordQuery& query) override;
  Module Fetch(const std::string& module_hash) override;
  void AddProfile(const proto::Profile& profile) override { StoreProfile(database_, profile); }

  // Every model that has a record, in order.
  std::vector<std::string> Models();
  int64_t Count();

 private:
  Database& database_;
};

}  // namespace ferry
