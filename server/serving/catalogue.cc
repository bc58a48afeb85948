#include "server/serving/catalogue.h"

#include <algorithm>
#include <utility>

#include "absl/time/clock.h"
#include "common/status.h"
#include "device_agents/runtime/selector.h"
#include "device_agents/runtime/watchdog.h"
#include "rpc/daemon.h"
#include "rpc/model_version.h"
#include "rpc/secrets.h"
#include "server/store/modules.h"

namespace ferry::serving {
namespace {

constexpr absl::Duration kFollowInterval = absl::Milliseconds(200);
// For agents to come back to a hub that has started.
constexpr absl::Duration kStartTime = absl::Seconds(10);
// Before reading again a model that could not be read.
constexpr absl::Duration kRetryTime = absl::Seconds(5);
// For other hubs to see a change, and to follow it. One that does not is taken to be gone.
constexpr absl::Duration kSeeTime = absl::Seconds(3);
constexpr absl::Duration kFollowTime = absl::Seconds(60);

bool CanTakeOver(const Catalogue::Entry& entry) {
  if (!entry.active || entry.active->Count().ready == 0) return true;
  const Deployment::Census census = entry.incoming->Count();
  return census.ready > 0 && census.settled();
}

}  // namespace

Catalogue::Catalogue(Database& database, Fleet& fleet, BlobCache& cache)
    : database_(database),
      fleet_(fleet),
      cache_(cache),
      id_(RandomHex(8)),
      start_(MonotonicTime()) {
  Follow(nullptr);
  Tend();
  follower_ = std::jthread([this](const std::stop_token& stop) {
    for (absl::Status logged; Sleep(kFollowInterval, stop);) {
      const std::scoped_lock lock(follow_mutex_);
      const absl::Status status = Catch([&] { Follow(nullptr); });
      if (std::exchange(logged, status) != status && !status.ok()) {
        Log(absl::StrFormat("warning: %s (the hub serves the models that it has)",
                            status.message()));
      }
    }
  });
  tender_ = std::jthread([this](const std::stop_token& stop) {
    while (Sleep(kCheckInterval, stop)) Catch([&] { Tend(); }).IgnoreError();
  });
}

void Catalogue::Stop() {
  if (stopped_.exchange(true)) return;
  tender_ = {};
  follower_ = {};
  std::unique_lock lock(mutex_);
  const std::vector<std::shared_ptr<Deployment>> all = deployments_;
  lock.unlock();
  for (const auto& deployment : all) deployment->Stop();
  Catch([&] { stored_.ForgetHub(id_); }).IgnoreError();
}

std::shared_ptr<Deployment> Catalogue::Find(const std::string& name, const std::string& version) {
  const std::scoped_lock lock(mutex_);
  const auto found = entries_.find(name);
  if (found == entries_.end()) OrThrow(NoSuchModel(name));
  const Entry& entry = found->second;
  if (!entry.active) {
    throw Error(absl::StatusCode::kUnavailable,
                absl::StrFormat("the hub cannot serve model %s: %s", name, entry.trouble));
  }
  for (const auto* deployment : {&entry.active, &entry.incoming}) {
    if (*deployment && (version.empty() || version == std::to_string((*deployment)->number()))) {
      return *deployment;
    }
  }
  throw Error(absl::StatusCode::kNotFound,
              absl::StrFormat("model %s is served in version %d only; ask for that, or for none",
                              name, entry.active->number()));
}

std::vector<Catalogue::Entry> Catalogue::Entries() {
  const std::scoped_lock lock(mutex_);
  std::vector<Entry> entries;
  for (const auto& [name, entry] : entries_) entries.push_back(entry);
  return entries;
}

std::set<std::string> Catalogue::Drained() {
  const std::scoped_lock lock(mutex_);
  return drained_;
}

std::shared_ptr<Deployment> Catalogue::Prepare(Release release) {
  auto deployment = std::make_shared<Deployment>(std::move(release), fleet_);
  const std::scoped_lock lock(mutex_);
  if (stopped_) OrThrow(HubShuttingDown());
  deployments_.push_back(deployment);
  PlaceAll();
  return deployment;
}

// By way of the cache, so that the weights are files that the system may page out.
Module Catalogue::ReadModule(const std::string& module_hash) {
  const proto::Manifest manifest = ReadManifest(database_, module_hash);
  const std::vector<proto::BlobInfo> blobs(manifest.blobs().begin(), manifest.blobs().end());
  const WaitCheck check = CheckFor([this] { return stopped_.load(); });
  const auto lease = cache_.Reserve(blobs, check);
  for (const uint32_t index : lease->missing()) {
    std::string data;
    int64_t piece = 0;
    lease->Store(blobs[index], [&]() -> std::string_view {
      check();
      return data = ReadBlobPiece(database_, blobs[index].hash(), piece++);
    });
  }
  return lease->Map(manifest);
}

void Catalogue::Change(const std::function<void(StoredModels&)>& change,
                       const std::shared_ptr<Deployment>& prepared) {
  std::unique_lock lock(follow_mutex_);
  change(stored_);
  // The change stands, even if the database is lost now.
  Catch([&] {
    Follow(prepared);
    const int64_t generation = progress_.seen;
    lock.unlock();
    AwaitHubs(generation);
  }).IgnoreError();
}

void Catalogue::AwaitHubs(int64_t generation) {
  const absl::Duration start = MonotonicTime();
  while (!stopped_ && stored_.Slowest().followed < generation) {
    const absl::Duration waited = MonotonicTime() - start;
    if (waited > kFollowTime) return stored_.ForgetHubsBehind({generation, generation});
    if (waited > kSeeTime) stored_.ForgetHubsBehind({generation, -1});
    absl::SleepFor(kCheckInterval);
  }
}

void Catalogue::Follow(const std::shared_ptr<Deployment>& prepared) {
  const int64_t generation = stored_.Generation();
  if (generation != progress_.seen || MonotonicTime() > retry_at_) {
    // Until this has succeeded.
    retry_at_ = MonotonicTime();
    progress_.seen = generation;
    Report();
    std::vector<proto::ModelVersion> served = stored_.Served();
    std::set<std::string> drained = stored_.Drained();
    retry_at_ = absl::InfiniteDuration();

    std::unique_lock lock(mutex_);
    std::erase_if(entries_, [&](const auto& entry) {
      return std::ranges::count(served, entry.first, &proto::ModelVersion::name) == 0;
    });
    drained_ = std::move(drained);
    PlaceAll();
    lock.unlock();
    for (proto::ModelVersion& version : served) Take(std::move(version), prepared);
  }
  if (const std::scoped_lock lock(mutex_); Settled()) progress_.followed = generation;
  Report();
}

void Catalogue::Report() {
  if (reported_ != progress_) stored_.Report(id_, progress_);
  reported_ = progress_;
}

void Catalogue::Take(proto::ModelVersion version, const std::shared_ptr<Deployment>& prepared) {
  const auto is_it = [&](const std::shared_ptr<Deployment>& deployment) {
    return deployment && deployment->number() == version.version() &&
           deployment->release().version.name() == version.name();
  };
  std::unique_lock lock(mutex_);
  const auto known = entries_.find(version.name());
  const Entry old = known == entries_.end() ? Entry() : known->second;
  lock.unlock();

  absl::StatusOr<std::shared_ptr<Deployment>> deployment;
  for (const auto& candidate : {prepared, old.incoming, old.active}) {
    if (is_it(candidate)) deployment = candidate;
  }
  if (!deployment.ok()) {
    deployment = Catch([&] { return Prepare({version, ReadModule(version.module_hash())}); });
  }
  if (!deployment.ok()) retry_at_ = MonotonicTime() + kRetryTime;

  version.clear_sample();
  lock.lock();
  Entry& entry = entries_[version.name()];
  entry.wanted = version;
  entry.trouble = std::string(deployment.status().message());
  entry.incoming = deployment.value_or(nullptr);
  if (entry.incoming && (entry.incoming == entry.active || CanTakeOver(entry))) {
    entry.active = std::exchange(entry.incoming, nullptr);
  }
}

void Catalogue::PlaceAll() {
  fleet_changes_ = fleet_.changes();
  if (deployments_.empty()) return;
  std::vector<Fleet::OnlineDevice> devices = fleet_.OnlineDevices();
  std::erase_if(devices, [&](const auto& d) { return drained_.contains(AgentOf(d.info.id())); });
  for (const auto& deployment : deployments_) deployment->Place(devices);
}

bool Catalogue::Settled() const {
  return std::ranges::all_of(entries_, [](const auto& named) {
    const Entry& entry = named.second;
    if (entry.incoming) return entry.incoming->Count().settled() && !CanTakeOver(entry);
    if (!entry.active) return true;
    const Deployment::Census census = entry.active->Count();
    return census.leaving == 0 && (census.ready > 0 || census.loading == 0);
  });
}

void Catalogue::Tend() {
  std::unique_lock lock(mutex_);
  if (fleet_changes_ != fleet_.changes()) PlaceAll();
  bool all_ready = true;
  for (auto& [name, entry] : entries_) {
    if (entry.incoming && CanTakeOver(entry)) entry.active = std::exchange(entry.incoming, nullptr);
    all_ready = all_ready && entry.active && entry.active->Count().ready > 0;
  }
  if (all_ready || MonotonicTime() - start_ > kStartTime) has_started_ = true;

  // Nothing can find one that only this list holds. It ends with `all`, outside the lock.
  const std::vector<std::shared_ptr<Deployment>> all = deployments_;
  std::erase_if(deployments_, [](const auto& d) { return d.use_count() == 2 && d->idle(); });
  lock.unlock();
  for (const auto& deployment : all) deployment->Tend(/*agents_expected=*/!has_started_);
}

}  // namespace ferry::serving
