#include "server/store/stored_profiles.h"

#include "common/status.h"
#include "rpc/history.h"
#include "rpc/protocol.h"

namespace ferry {

void StoreProfile(Database& database, proto::Profile profile) {
  for (const std::string& name : {profile.model(), profile.device()}) {
    if (name.empty() || name.size() > kMaxRecordFieldBytes || name.find('\0') != std::string::npos)
      Fail("a profile needs a model and a device, as text of at most %d bytes",
           kMaxRecordFieldBytes);
  }
  if (profile.ByteSizeLong() > kMaxReportBytes)
    Fail("a profile has %d bytes, but the limit is %d", profile.ByteSizeLong(), kMaxReportBytes);
  profile.set_time_ms(NowMilliseconds());
  database.Transaction([&] {
    const int64_t sequence = database.Integer("SELECT MAX(sequence) FROM profiles") + 1;
    const int64_t threads = profile.threads();
    database.Run("DELETE FROM profiles WHERE model = $1 AND device = $2 AND threads = $3",
                 {profile.model(), profile.device(), threads});
    database.Run("INSERT INTO profiles VALUES ($1, $2, $3, $4, $5)",
                 {sequence, profile.model(), profile.device(), threads,
                  Binary{profile.SerializeAsString()}});
    database.Run(
        "DELETE FROM profiles WHERE sequence NOT IN "
        "(SELECT sequence FROM profiles ORDER BY sequence DESC LIMIT $1)",
        {kProfilesKept});
  });
}

std::vector<ProfileEntry> ListProfiles(Database& database) {
  std::vector<ProfileEntry> entries;
  database.Run("SELECT sequence, model, device, threads FROM profiles ORDER BY sequence DESC", {},
               [&](const Row& row) {
                 entries.push_back({row.Integer(0), row.String(1), row.String(2), row.Integer(3)});
               });
  return entries;
}

proto::Profile ReadProfile(Database& database, int64_t sequence) {
  proto::Profile profile;
  bool found = false;
  database.Run("SELECT info FROM profiles WHERE sequence = $1", {sequence},
               [&](const Row& row) { found = profile.ParseFromString(row.String(0)); });
  if (found) return profile;
  throw Error(absl::StatusCode::kNotFound,
              "there is no such profile; a newer one may have replaced it");
}

}  // namespace ferry
