// One variant of a manifest, parsed and validated, in the terms that all back ends share. Every
// index in it is in range. proto/module.proto says what the fields mean.

#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "common/size.h"
#include "device_agents/runtime/arena.h"
#include "device_agents/runtime/device.h"
#include "device_agents/runtime/signature.h"
#include "proto/module.pb.h"

namespace ferry {

struct Program {
  // An index in `sizes`. A program repeats a few sizes many times, and each is evaluated once.
  using SizeId = uint32_t;

  struct Buffer {
    enum class Kind : uint8_t { kInput, kOutput, kConstant, kTemporary };
    Kind kind = Kind::kTemporary;
    SizeId bytes = 0;
    uint32_t index = 0;                // Of the input, the output or the constant's blob.
    uint64_t offset = 0;               // Of the constant in its blob, which holds the whole of it.
    std::optional<Lifetime> lifetime;  // None if no launch names it.
    std::optional<size_t> link;  // In `state`, of an input or output that stays on the device.
  };

  struct Kernel {
    std::string name;
    // A part of the code blob.
    uint64_t code_offset = 0;
    uint64_t code_bytes = 0;
    // In each of its workgroups, on a GPU.
    uint32_t threads = 0;
  };

  struct Window {
    uint64_t offset = 0;
    uint64_t bytes = 0;
  };

  struct Launch {
    uint32_t kernel = 0;
    std::vector<uint32_t> buffers;
    // One of each for each of `buffers`.
    std::vector<bool> writes;
    std::vector<std::optional<Window>> windows;
    std::vector<SizeId> scalars;
    SizeId tasks = 0;
    SizeId scratch_bytes = 0;
    SizeId flops = 0;
    SizeId bytes = 0;
    std::vector<std::string> nodes;
    std::vector<std::string> errors;

    // How a message about it starts: `node "conv1": `.
    std::string Where() const;
    // Throws the Error that a kernel's non-zero error word stands for.
    [[noreturn]] void Report(uint32_t error_word) const;
  };

  Signature signature;
  uint32_t code_blob = 0;
  std::vector<Kernel> kernels;
  std::vector<Size> sizes;
  std::vector<Buffer> buffers;
  std::vector<Launch> launches;
  std::vector<StateLink> state;

  // A program with a control is only ever loaded whole. What runs is its segments, whose buffers
  // and launches are also its own, in order.
  std::optional<proto::Control> control;
  std::vector<Program> segments;
  // Where a segment's begin among those of the whole.
  uint32_t first_buffer = 0;
  uint32_t first_launch = 0;
};

// Throws Error if the variant or the signature breaks a rule of the format.
Program ReadProgram(const proto::Manifest& manifest, const proto::Variant& variant);

}  // namespace ferry
