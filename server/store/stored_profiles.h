// The latest profile of each model on each device. Functions here throw Error.

#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "proto/profile.pb.h"
#include "server/store/database.h"

namespace ferry {

// The oldest beyond this many are dropped.
inline constexpr int64_t kProfilesKept = 200;

void StoreProfile(Database& database, proto::Profile profile);

struct ProfileEntry {
  // No two profiles have had the same.
  int64_t sequence;
  std::string model, device;
  int64_t threads;
};
// The newest first.
std::vector<ProfileEntry> ListProfiles(Database& database);
proto::Profile ReadProfile(Database& database, int64_t sequence);

}  // namespace ferry
