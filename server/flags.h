// The command line of ferry-server.

#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <variant>
#include <vector>

#include "rpc/access.h"
#include "rpc/tls.h"

namespace ferry {

struct HubFlags {
  enum class Command : uint8_t { kServe, kInit, kRenew, kCert, kBackUp, kProbe };
  Command command = Command::kServe;
  std::filesystem::path data_dir;
  // A URL, or empty for the SQLite file in the data folder.
  std::string database;

  std::string listen;
  std::string http;
  int64_t max_disk_bytes = 0;
  // Each is a thread.
  int max_sessions = 4096;
  int max_rate = kDefaultMaxRate;
  bool insecure = false;
  std::string token_file;
  TlsFiles tls;

  std::vector<std::string> hosts;
  int port = 7070;
  int days = 730;
  // Of a client's certificate, or of a backup's file.
  std::string name;
  // A probe asks only whether the hub is alive.
  bool live = false;
};

// The flags with their defaults filled in, or the status to exit with, after printing the help, the
// version or an error.
std::variant<HubFlags, int> ParseHubFlags(int argc, char** argv);

}  // namespace ferry
