#include "client/history.h"

#include "client/fleet.h"
#include "common/cache_root.h"
#include "common/status.h"
#include "rpc/remote_history.h"
#include "server/store/schema.h"
#include "server/store/stored_history.h"

namespace ferry {
namespace {

class OwnHistory : public History {
 public:
  explicit OwnHistory(const std::filesystem::path& folder) : database_(OpenDataFolder(folder)) {}

  void Add(const proto::BenchRecord& record, const Module* module) override {
    proto::BenchRecord own = record;
    own.set_user(UserName());
    stored_.Add(own, module);
  }
  std::vector<proto::BenchRecord> Find(const proto::RecordQuery& query) override {
    return stored_.Find(query);
  }
  Module Fetch(const std::string& module_hash) override { return stored_.Fetch(module_hash); }
  void AddProfile(const proto::Profile& profile) override { stored_.AddProfile(profile); }

 private:
  const std::unique_ptr<Database> database_;
  StoredHistory stored_{*database_};
};

}  // namespace

std::unique_ptr<History> OpenHistory(Server& fleet, const std::function<bool()>& cancelled) {
  if (fleet.is_hub()) return OpenRemoteHistory(fleet.connection(), CheckFor(cancelled));
  const std::filesystem::path root = DataRoot();
  if (root.empty()) Fail("there is no home folder to keep a history in; set FERRY_DATA_DIR");
  return std::make_unique<OwnHistory>(root / "history");
}

}  // namespace ferry
