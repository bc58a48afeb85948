// The commands of ferry-server that work on its data folder. Each returns what to print, or throws
// Error.

#pragma once

#include <memory>
#include <string>

#include "server/flags.h"
#include "server/store/database.h"

namespace ferry {

std::string InitHub(const HubFlags& flags);
std::string RenewCertificate(const HubFlags& flags);
std::string IssueClientCertificate(const HubFlags& flags);
std::string BackUpHub(const HubFlags& flags);

// The flags' files, with the certificate from InitHub() if they name none and there is one.
TlsFiles TlsFilesOf(const HubFlags& flags);

// Makes the data folder if need be, and migrates.
std::unique_ptr<Database> OpenDatabase(const HubFlags& flags);

}  // namespace ferry
