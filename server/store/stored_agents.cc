#include "server/store/stored_agents.h"

#include "common/hash.h"
#include "common/status.h"
#include "rpc/protocol.h"

namespace ferry {

bool StoredAgents::Claim(const proto::AgentHello& hello) {
  const absl::StatusOr<bool> claimed = Catch([&] { return StoreClaim(hello); });
  const std::scoped_lock lock(mutex_);
  const auto known = key_hashes_.find(hello.name());
  const bool is_known = known != key_hashes_.end() && known->second == Sha256(hello.key());
  if (absl::IsUnavailable(claimed.status()) && is_known) return true;
  if (OrThrow(claimed)) key_hashes_[hello.name()] = Sha256(hello.key());
  return *claimed;
}

bool StoredAgents::StoreClaim(const proto::AgentHello& hello) {
  proto::AgentInfo info;
  *info.mutable_versions() = hello.offer().versions();
  *info.mutable_last_devices() = hello.offer().devices();
  for (proto::DeviceInfo& device : *info.mutable_last_devices()) device.clear_busy();
  return database_.Integer(
             "INSERT INTO agents VALUES ($1, $2, $3, $4) ON CONFLICT (name) DO UPDATE "
             "SET last_seen_ms = $3, info = $4 WHERE agents.key_hash = $2 RETURNING 1",
             {hello.name(), Sha256(hello.key()), NowMilliseconds(),
              Binary{info.SerializeAsString()}}) == 1;
}

void StoredAgents::MarkSeen(const std::map<std::string, int64_t>& times_ms) {
  if (times_ms.empty()) return;
  database_.Transaction([&] {
    for (const auto& [name, time_ms] : times_ms) {
      database_.Run("UPDATE agents SET last_seen_ms = $1 WHERE name = $2", {time_ms, name});
    }
  });
}

bool StoredAgents::Forget(const std::string& name) {
  if (const std::scoped_lock lock(mutex_); key_hashes_.contains(name)) key_hashes_.erase(name);
  return database_.Integer("DELETE FROM agents WHERE name = $1 RETURNING 1", {name}) == 1;
}

std::shared_ptr<const StoredAgents::List> StoredAgents::All() {
  const auto agents = Catch([&] { return std::make_shared<const List>(ReadAll()); });
  const std::scoped_lock lock(mutex_);
  if (!absl::IsUnavailable(agents.status())) last_read_ = OrThrow(agents);
  return last_read_;
}

StoredAgents::List StoredAgents::ReadAll() {
  List agents;
  database_.Run("SELECT name, last_seen_ms, info FROM agents ORDER BY name", {},
                [&](const Row& row) {
                  proto::AgentInfo& agent = agents.emplace_back();
                  if (!agent.ParseFromString(row.String(2))) agent.Clear();
                  agent.set_name(row.String(0));
                  agent.set_last_seen_ms(row.Integer(1));
                });
  return agents;
}

}  // namespace ferry
