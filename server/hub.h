// What every part of a hub uses.

#pragma once

#include "rpc/access.h"
#include "rpc/blob_cache.h"
#include "rpc/daemon.h"
#include "server/activity.h"
#include "server/fleet.h"
#include "server/serving/catalogue.h"
#include "server/store/stored_history.h"

namespace ferry {

// Each member is safe to use from several threads.
struct Hub {
  Database& database;
  Access& access;
  BlobCache& cache;
  Lifecycle lifecycle;

  Fleet fleet{database};
  StoredHistory history{database};
  serving::Catalogue models{database, fleet, cache};
  Activity activity;
};

}  // namespace ferry
