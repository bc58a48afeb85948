// Finding, on this machine, the agent to copy to a board.

#pragma once

#include <string>

namespace ferry {

// What a board's shell says of it. Any of these may be empty.
struct BoardFacts {
  std::string system;     // uname -s: "Linux"
  std::string machine;    // uname -m: "aarch64"
  std::string long_bits;  // getconf LONG_BIT: "32" for a 32-bit system, even on a 64-bit kernel
  std::string libc;       // getconf GNU_LIBC_VERSION: "glibc 2.36"
};

// "aarch64", "armv7" or "x86-64". Throws Error, in terms of `board`, if no agent could run there.
std::string AgentArchitecture(const std::string& board, const BoardFacts& facts);

// The path of the agent for that architecture. Throws Error if it has not been built.
std::string FindAgent(const std::string& architecture);

}  // namespace ferry
