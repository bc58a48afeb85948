// The models that this hub serves. It follows the database, which other hubs may change too, and
// the fleet. A request needs neither, so serving goes on while the database is out of reach.

#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <thread>
#include <vector>

#include "rpc/blob_cache.h"
#include "server/serving/deployment.h"
#include "server/store/stored_models.h"

namespace ferry::serving {

// Safe to use from several threads. Functions here throw Error.
class Catalogue {
 public:
  struct Entry {
    // The version that the database names, with no sample.
    proto::ModelVersion wanted;
    // Answers requests. It is null, or of another version, until that one can take over.
    std::shared_ptr<Deployment> active;
    std::shared_ptr<Deployment> incoming;
    // Why there is no deployment of that version.
    std::string trouble;
  };

  Catalogue(Database& database, Fleet& fleet, BlobCache& cache);
  ~Catalogue() { Stop(); }

  // Fails every request, from now on.
  void Stop();

  // The version is empty for the one that is served. Throws kNotFound or kUnavailable.
  std::shared_ptr<Deployment> Find(const std::string& name, const std::string& version = "");
  std::vector<Entry> Entries();
  std::set<std::string> Drained();
  // False for a hub's first moments, while agents may yet come for models that have no replica.
  bool has_started() const { return has_started_; }

  // Starts replicas that no request can find. They go when the result does, unless it is adopted.
  std::shared_ptr<Deployment> Prepare(Release release);
  Module ReadModule(const std::string& module_hash);
  // Has `change` write to the database, and follows that. If it then names the version of
  // `prepared`, which may be null, that takes over. Returns once the other hubs have followed too.
  void Change(const std::function<void(StoredModels&)>& change,
              const std::shared_ptr<Deployment>& prepared = nullptr);

 private:
  // These need follow_mutex_.
  void Follow(const std::shared_ptr<Deployment>& prepared);
  void Take(proto::ModelVersion version, const std::shared_ptr<Deployment>& prepared);
  void Report();

  void AwaitHubs(int64_t generation);
  void Tend();
  // These need mutex_.
  void PlaceAll();
  bool Settled() const;

  Database& database_;
  StoredModels stored_{database_};
  Fleet& fleet_;
  BlobCache& cache_;
  const std::string id_;
  const absl::Duration start_;
  std::atomic<bool> has_started_ = false;
  std::atomic<bool> stopped_ = false;

  // Taken before mutex_, which is never held while the database is slow.
  std::mutex follow_mutex_;
  StoredModels::Progress progress_ = {-1, -1};
  StoredModels::Progress reported_ = progress_;
  absl::Duration retry_at_ = absl::InfiniteDuration();

  std::mutex mutex_;
  std::map<std::string, Entry> entries_;
  // Those of the entries, those that are prepared, and those that have requests left to answer.
  std::vector<std::shared_ptr<Deployment>> deployments_;
  std::set<std::string> drained_;
  // When replicas were last placed.
  int64_t fleet_changes_ = -1;

  std::jthread follower_;
  std::jthread tender_;
};

}  // namespace ferry::serving
