// The agents that have joined: whose each name is, and what it offered. Functions here throw Error.

#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "proto/hub_service.pb.h"
#include "server/store/database.h"

namespace ferry {

class StoredAgents {
 public:
  using List = std::vector<proto::AgentInfo>;

  explicit StoredAgents(Database& database) : database_(database) {}

  // False, and changes nothing, if the name came with another key before. While the database is out
  // of reach, a claim that has succeeded before does so again.
  bool Claim(const proto::AgentHello& hello);
  // By their names.
  void MarkSeen(const std::map<std::string, int64_t>& times_ms);
  // False if there is none of that name.
  bool Forget(const std::string& name);
  // Each as if it were offline, in the order of their names. While the database is out of reach, as
  // they were last read.
  std::shared_ptr<const List> All();

 private:
  bool StoreClaim(const proto::AgentHello& hello);
  List ReadAll();

  Database& database_;
  std::mutex mutex_;
  std::map<std::string, std::string> key_hashes_;
  std::shared_ptr<const List> last_read_ = std::make_shared<List>();
};

}  // namespace ferry
