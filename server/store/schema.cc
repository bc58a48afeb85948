#include "server/store/schema.h"

#include <string>
#include <vector>

#include "common/status.h"
#include "common/version.h"
#include "rpc/secrets.h"

namespace ferry {
namespace {

// The statements that lead to each version from the one before. A released one never changes.
// Times are in milliseconds since 1970, and columns have the names of the fields in proto/.
std::vector<std::vector<std::string>> Migrations() {
  const std::vector<std::string> lab = {
      R"(CREATE TABLE tokens (
           id TEXT PRIMARY KEY, hash TEXT NOT NULL UNIQUE, role TEXT NOT NULL, owner TEXT NOT NULL,
           created_ms BIGINT NOT NULL, expires_ms BIGINT NOT NULL, revoked_ms BIGINT NOT NULL))",
      // `info` is an AgentInfo.
      R"(CREATE TABLE agents (
           name TEXT PRIMARY KEY, key_hash TEXT NOT NULL, last_seen_ms BIGINT NOT NULL,
           info BLOB NOT NULL))",
      R"(CREATE TABLE benchmarks (
           sequence BIGINT PRIMARY KEY, id TEXT NOT NULL UNIQUE, time_ms BIGINT NOT NULL,
           user_name TEXT NOT NULL, label TEXT NOT NULL, model TEXT NOT NULL, device TEXT NOT NULL,
           shapes TEXT NOT NULL, threads BIGINT NOT NULL, precision TEXT NOT NULL,
           module_hash TEXT NOT NULL, compiler_version TEXT NOT NULL, agent_version TEXT NOT NULL,
           median_ms DOUBLE PRECISION NOT NULL, ci95_low_ms DOUBLE PRECISION NOT NULL,
           ci95_high_ms DOUBLE PRECISION NOT NULL, module_kept BIGINT NOT NULL,
           report_json TEXT NOT NULL))",
      "CREATE INDEX benchmarks_by_model ON benchmarks (model, device, sequence)",
      "CREATE INDEX benchmarks_by_label ON benchmarks (label, sequence)",
      // Each holder keeps one module, and a module or a blob goes when nothing holds it.
      "CREATE TABLE holders (holder TEXT PRIMARY KEY, module_hash TEXT NOT NULL)",
      R"(CREATE TABLE modules (
           hash TEXT PRIMARY KEY, format BIGINT NOT NULL, manifest BLOB NOT NULL))",
      R"(CREATE TABLE module_blobs (
           module_hash TEXT NOT NULL, blob_hash TEXT NOT NULL, PRIMARY KEY (module_hash, blob_hash)))",
      R"(CREATE TABLE blob_pieces (
           hash TEXT NOT NULL, piece BIGINT NOT NULL, data BLOB NOT NULL, PRIMARY KEY (hash, piece)))",
  };
  const std::vector<std::string> serving = {
      // `served` is 0 once it is unpublished. The row stays, so that no number is used twice.
      "CREATE TABLE models (name TEXT PRIMARY KEY, served BIGINT NOT NULL, last BIGINT NOT NULL)",
      // `info` is a ModelVersion.
      R"(CREATE TABLE model_versions (
           name TEXT NOT NULL, version BIGINT NOT NULL, info BLOB NOT NULL,
           PRIMARY KEY (name, version)))",
      "CREATE TABLE drained_agents (name TEXT PRIMARY KEY)",
      // It rises with each change to those three. Each hub says which it has seen, and followed.
      "CREATE TABLE catalogue (generation BIGINT NOT NULL)",
      "INSERT INTO catalogue VALUES (0)",
      "CREATE TABLE hubs (id TEXT PRIMARY KEY, seen BIGINT NOT NULL, followed BIGINT NOT NULL)",
  };
  const std::vector<std::string> profiling = {
      // `info` is a Profile.
      R"(CREATE TABLE profiles (
           sequence BIGINT PRIMARY KEY, model TEXT NOT NULL, device TEXT NOT NULL,
           threads BIGINT NOT NULL, info BLOB NOT NULL))",
  };
  return {lab, serving, profiling};
}

}  // namespace

void Migrate(Database& database) {
  const std::vector<std::vector<std::string>> migrations = Migrations();
  database.Transaction([&] {
    database.Run(
        "CREATE TABLE IF NOT EXISTS schema_version (version BIGINT NOT NULL, release TEXT NOT "
        "NULL)");
    int64_t version = 0;
    std::string release;
    database.Run("SELECT version, release FROM schema_version", {}, [&](const Row& row) {
      version = row.Integer(0);
      release = row.String(1);
    });
    if (version == std::ssize(migrations)) return;
    if (version < 0 || version > std::ssize(migrations)) {
      throw Error(
          absl::StatusCode::kFailedPrecondition,
          absl::StrFormat("the database has schema %d, from TensorFerry %s, but TensorFerry "
                          "%s reads schemas up to %d; upgrade this program",
                          version, release, Version(), migrations.size()));
    }
    for (; version < std::ssize(migrations); ++version) {
      for (const std::string& statement : migrations[version]) database.Run(statement);
    }
    database.Run("DELETE FROM schema_version");
    database.Run("INSERT INTO schema_version VALUES ($1, $2)", {version, Version()});
  });
}

std::filesystem::path DatabaseFile(const std::filesystem::path& data_dir) {
  return data_dir / "ferry.db";
}

std::unique_ptr<Database> OpenDataFolder(const std::filesystem::path& data_dir) {
  MakePrivateFolder(data_dir, "--data-dir or FERRY_DATA_DIR");
  std::unique_ptr<Database> database = OpenSqlite(DatabaseFile(data_dir));
  Migrate(*database);
  return database;
}

}  // namespace ferry
