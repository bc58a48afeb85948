// The command line of ferry-agent.

#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <variant>

namespace ferry {

inline constexpr int kExitFailed = 1;
inline constexpr int kExitBadUsage = 2;

struct AgentFlags {
  std::string listen;
  bool insecure = false;
  std::string name;
  std::map<std::string, std::string> labels;
  std::string cache_dir;
  int64_t cache_bytes = 0;
  int64_t input_limit_bytes = 0;
};

// The flags with their defaults filled in, or the status to exit with, after printing the help, the
// version or an error.
std::variant<AgentFlags, int> ParseFlags(int argc, char** argv);

}  // namespace ferry
