// PTX, read into the form that machine.h runs. With operations.h, these make an interpreter that
// follows the PTX ISA and shares no code with the compiler. It takes only the part of PTX that the
// compiler has a use for, and throws std::runtime_error at anything else.

#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "tests/compiler/codegen/ptx/operations.h"

namespace ferry::ptx {

// Every operand is a register: a number or an address gets one that never changes.
struct Register {
  int bits = 64;
  std::optional<uint64_t> constant;
};
inline constexpr int kThreadRegister = 0;  // %tid.x
inline constexpr int kBlockRegister = 1;   // %ctaid.x

// kReadOnly is global memory, through the cache that sees no stores.
enum class Space : uint8_t { kParameter, kGlobal, kReadOnly, kShared };

struct Instruction {
  enum Kind : uint8_t { kCompute, kUnpack, kLoad, kStore, kBranch, kReturn, kBarrier, kShuffle };

  Kind kind = kCompute;
  // It is skipped unless register `guard`, if there is one, has this truth.
  bool guard_truth = true;
  Space space = Space::kGlobal;
  int guard = -1;
  // Of each element in memory, or each part that is unpacked.
  Type type;
  // Registers. A load's or store's first source is the address.
  std::vector<int> results, sources;
  // Added to the address; for a branch, the place of its target.
  int64_t offset = 0;
  Operation operation;
  std::string text;
};

struct Kernel {
  // Parameter i has the address 8 * i.
  std::vector<int> parameter_bytes;
  // From .reqntid.
  int threads = 0;
  // The shared arrays have addresses with gaps between them, which nothing may touch.
  struct Array {
    uint64_t address, bytes;
  };
  std::vector<Array> shared;
  std::vector<Register> registers;
  std::vector<Instruction> code;
};

// By name.
std::map<std::string, Kernel> Parse(std::string_view text);

}  // namespace ferry::ptx
