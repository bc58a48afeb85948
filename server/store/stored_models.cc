#include "server/store/stored_models.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "common/status.h"
#include "rpc/model_version.h"
#include "server/store/modules.h"

namespace ferry {
namespace {

std::string HolderOf(const std::string& name, int64_t version) {
  return absl::StrFormat("model %s %d", name, version);
}

proto::ModelVersion VersionOf(const Row& row) {
  proto::ModelVersion version;
  if (version.ParseFromString(row.String(0))) return version;
  throw Error(absl::StatusCode::kDataLoss, "a stored model is damaged; restore a backup");
}

}  // namespace

int64_t StoredModels::Generation() { return database_.Integer("SELECT generation FROM catalogue"); }

void StoredModels::Change(const std::function<void()>& body) {
  database_.Transaction([&] {
    body();
    database_.Run("UPDATE catalogue SET generation = generation + 1");
  });
}

int64_t StoredModels::Add(proto::ModelVersion version, const Module& module) {
  const std::string& name = version.name();
  Change([&] {
    version.set_replaced(database_.Integer("SELECT served FROM models WHERE name = $1", {name}));
    version.set_version(
        database_.Integer("INSERT INTO models VALUES ($1, 1, 1) ON CONFLICT (name) DO UPDATE "
                          "SET served = models.last + 1, last = models.last + 1 RETURNING last",
                          {name}));
    database_.Run("INSERT INTO model_versions VALUES ($1, $2, $3)",
                  {name, version.version(), Binary{version.SerializeAsString()}});
    HoldModule(database_, HolderOf(name, version.version()), module);
    std::vector<int64_t> others = Versions(name);
    const size_t kept = kVersionsKept - std::erase(others, version.replaced());
    for (size_t i = 0; i + kept < others.size(); ++i) Drop(name, others[i]);
  });
  return version.version();
}

void StoredModels::Serve(const std::string& name, int64_t version) {
  Change([&] {
    Read(name, version);
    database_.Run("UPDATE models SET served = $2 WHERE name = $1", {name, version});
  });
}

void StoredModels::Remove(const std::string& name) {
  Change([&] {
    RequireServed(name);
    database_.Run("UPDATE models SET served = 0 WHERE name = $1", {name});
    for (const int64_t version : Versions(name)) Drop(name, version);
  });
}

void StoredModels::Drop(const std::string& name, int64_t version) {
  database_.Run("DELETE FROM model_versions WHERE name = $1 AND version = $2", {name, version});
  ReleaseModule(database_, HolderOf(name, version));
}

void StoredModels::SetDrained(const std::string& agent, bool drained) {
  Change([&] {
    database_.Run(drained ? "INSERT INTO drained_agents VALUES ($1) ON CONFLICT DO NOTHING"
                          : "DELETE FROM drained_agents WHERE name = $1",
                  {agent});
  });
}

std::vector<proto::ModelVersion> StoredModels::Served() {
  std::vector<proto::ModelVersion> served;
  database_.Run(
      "SELECT info FROM models JOIN model_versions USING (name) WHERE version = served "
      "ORDER BY name",
      {}, [&](const Row& row) { served.push_back(VersionOf(row)); });
  return served;
}

int64_t StoredModels::RequireServed(const std::string& name) {
  const int64_t served = database_.Integer("SELECT served FROM models WHERE name = $1", {name});
  if (served == 0) OrThrow(NoSuchModel(name));
  return served;
}

proto::ModelVersion StoredModels::Read(const std::string& name, int64_t version) {
  const int64_t served = RequireServed(name);
  const int64_t wanted = version != 0 ? version : Read(name, served).replaced();
  proto::ModelVersion found;
  database_.Run("SELECT info FROM model_versions WHERE name = $1 AND version = $2", {name, wanted},
                [&](const Row& row) { found = VersionOf(row); });
  if (found.version() != 0) return found;
  throw Error(absl::StatusCode::kNotFound,
              absl::StrFormat("model %s has no version %s%d; those that are stored are %s", name,
                              version == 0 ? "before " : "", version == 0 ? served : version,
                              absl::StrJoin(Versions(name), ", ")));
}

std::vector<int64_t> StoredModels::Versions(const std::string& name) {
  std::vector<int64_t> versions;
  database_.Run("SELECT version FROM model_versions WHERE name = $1 ORDER BY version", {name},
                [&](const Row& row) { versions.push_back(row.Integer(0)); });
  return versions;
}

std::set<std::string> StoredModels::Drained() {
  std::set<std::string> agents;
  database_.Run("SELECT name FROM drained_agents", {},
                [&](const Row& row) { agents.insert(row.String(0)); });
  return agents;
}

void StoredModels::Report(const std::string& hub, Progress progress) {
  database_.Run(
      "INSERT INTO hubs VALUES ($1, $2, $3) ON CONFLICT (id) DO UPDATE SET seen = $2, followed = "
      "$3",
      {hub, progress.seen, progress.followed});
}

StoredModels::Progress StoredModels::Slowest() {
  Progress slowest;
  database_.Run("SELECT MIN(seen), MIN(followed) FROM hubs", {},
                [&](const Row& row) { slowest = {row.Integer(0), row.Integer(1)}; });
  return slowest;
}

void StoredModels::ForgetHub(const std::string& hub) {
  database_.Run("DELETE FROM hubs WHERE id = $1", {hub});
}

void StoredModels::ForgetHubsBehind(Progress progress) {
  database_.Run("DELETE FROM hubs WHERE seen < $1 OR followed < $2",
                {progress.seen, progress.followed});
}

}  // namespace ferry
