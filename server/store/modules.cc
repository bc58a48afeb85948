#include "server/store/modules.h"

#include <optional>

#include "common/status.h"
#include "rpc/blob_transfer.h"
#include "rpc/history.h"
#include "rpc/protocol.h"

namespace ferry {
namespace {

void StoreBlob(Database& database, const std::string& hash, std::string_view contents) {
  if (database.Integer("SELECT COUNT(*) FROM blob_pieces WHERE hash = $1", {hash}) > 0) return;
  for (int64_t piece = 0; piece * kChunkBytes < std::ssize(contents); ++piece) {
    database.Run("INSERT INTO blob_pieces VALUES ($1, $2, $3)",
                 {hash, piece, Binary{contents.substr(piece * kChunkBytes, kChunkBytes)}});
  }
}

void RemoveUnheld(Database& database) {
  database.Run("DELETE FROM modules WHERE hash NOT IN (SELECT module_hash FROM holders)");
  database.Run("DELETE FROM module_blobs WHERE module_hash NOT IN (SELECT hash FROM modules)");
  database.Run("DELETE FROM blob_pieces WHERE hash NOT IN (SELECT blob_hash FROM module_blobs)");
}

std::string ReadOne(Database& database, const std::string& sql, const Parameters& parameters) {
  std::optional<std::string> value;
  database.Run(sql, parameters, [&](const Row& row) { value = row.String(0); });
  if (value) return *std::move(value);
  throw Error(absl::StatusCode::kNotFound,
              "the module is no longer kept, as a newer one has taken its place; try again");
}

}  // namespace

void HoldModule(Database& database, const std::string& holder, const Module& module) {
  const std::string hash = ModuleHash(module.manifest);
  database.Run("INSERT INTO modules VALUES ($1, $2, $3) ON CONFLICT DO NOTHING",
               {hash, int64_t{kModuleFormatVersion}, Binary{module.manifest.SerializeAsString()}});
  for (size_t next = 0; const proto::BlobInfo& blob : module.manifest.blobs()) {
    StoreBlob(database, blob.hash(), module.blobs.at(next++).view());
    database.Run("INSERT INTO module_blobs VALUES ($1, $2) ON CONFLICT DO NOTHING",
                 {hash, blob.hash()});
  }
  database.Run(
      "INSERT INTO holders VALUES ($1, $2) ON CONFLICT (holder) DO UPDATE SET module_hash = $2",
      {holder, hash});
  RemoveUnheld(database);
}

void ReleaseModule(Database& database, const std::string& holder) {
  database.Run("DELETE FROM holders WHERE holder = $1", {holder});
  RemoveUnheld(database);
}

proto::Manifest ReadManifest(Database& database, const std::string& module_hash) {
  const std::string bytes =
      ReadOne(database, "SELECT manifest FROM modules WHERE hash = $1", {module_hash});
  proto::Manifest manifest;
  if (Sha256(bytes) != module_hash || !manifest.ParseFromString(bytes)) {
    throw Error(absl::StatusCode::kDataLoss, "a kept module is damaged; restore a backup");
  }
  return manifest;
}

std::string ReadBlobPiece(Database& database, const std::string& hash, int64_t piece) {
  return ReadOne(database, "SELECT data FROM blob_pieces WHERE hash = $1 AND piece = $2",
                 {hash, piece});
}

Module ReadModule(Database& database, const std::string& module_hash) {
  return AssembleModule(
      ReadManifest(database, module_hash),
      [&](const std::string& hash, int64_t piece) { return ReadBlobPiece(database, hash, piece); });
}

}  // namespace ferry
