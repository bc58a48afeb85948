// The tables of a hub's database, which a client's own history shares. Functions here throw Error.

#pragma once

#include <filesystem>
#include <memory>

#include "server/store/database.h"

namespace ferry {

// Brings a database that is empty or older up to this release's schema. Refuses a newer one.
void Migrate(Database& database);

std::filesystem::path DatabaseFile(const std::filesystem::path& data_dir);
// Makes the folder and the file if need be, and migrates.
std::unique_ptr<Database> OpenDataFolder(const std::filesystem::path& data_dir);

}  // namespace ferry
