// Modules that are kept in the database, so that a backup has them. Equal blobs are stored once.
// Functions here throw Error.

#pragma once

#include <cstdint>
#include <string>

#include "common/module.h"
#include "server/store/database.h"

namespace ferry {

// Each of these two needs a transaction. A holder is any name, and holds one module at a time.
void HoldModule(Database& database, const std::string& holder, const Module& module);
void ReleaseModule(Database& database, const std::string& holder);

// These throw kNotFound for what nothing holds.
proto::Manifest ReadManifest(Database& database, const std::string& module_hash);
std::string ReadBlobPiece(Database& database, const std::string& hash, int64_t piece);
Module ReadModule(Database& database, const std::string& module_hash);

}  // namespace ferry
