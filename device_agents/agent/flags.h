// The command line of ferry-agent.

#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <variant>
#include <vector>

#include "device_agents/agent/confine/confine.h"
#include "device_agents/cpu/cpu_device.h"
#include "rpc/access.h"
#include "rpc/tls.h"

namespace ferry {

struct AgentFlags {
  std::string listen;
  std::vector<std::string> join;
  std::vector<std::string> join_all;
  bool insecure = false;
  std::string token_file;
  TlsFiles tls;
  std::string name;
  std::map<std::string, std::string> labels;
  std::string data_dir;
  std::string cache_dir;
  int64_t cache_bytes = 0;
  int64_t input_limit_bytes = 0;
  // Each is a process.
  int max_sessions = 256;
  int max_rate = kDefaultMaxRate;
  CpuOptions cpu;
  Confinement confinement;
  bool tunnelled = false;
};

// Of `ferry-agent run`.
struct RunFlags {
  std::string module;
  std::vector<std::string> inputs;
  std::vector<std::string> dims;
  std::string output;
  std::string device = "cpu";
  CpuOptions cpu;
  int threads = 0;
  int runs = 0;
};

// The flags with their defaults filled in, or the status to exit with, after printing the help, the
// version or an error.
std::variant<AgentFlags, RunFlags, int> ParseFlags(int argc, char** argv);

}  // namespace ferry
